//! Text styles. They keep the terminal's default foreground and background colors.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

use crate::ui::{DisplayOptions, Severity};

pub const ACCENT: Style = Style::new().fg(Color::Cyan);

impl From<Severity> for Style {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Normal => Self::new(),
            Severity::Muted => Self::new().dim(),
            Severity::Success => Self::new().fg(Color::Green),
            Severity::Warning => Self::new().fg(Color::Yellow),
            Severity::Error => Self::new().fg(Color::Red),
        }
    }
}

/// Returns the ASCII replacement for a `glyph` that the views draw and that a CJK terminal may render two cells wide.
fn find_ascii_replacement(glyph: char) -> Option<char> {
    Some(match glyph {
        '╭' | '╮' | '╰' | '╯' | '└' => '+',
        '─' | '·' | '▂' | '▃' => '-',
        '│' => '|',
        '█' | '▆' | '▇' => '#',
        '▓' | '▄' | '▅' => '=',
        '▒' | '…' => '~',
        '░' | '∙' => '.',
        '▁' => '_',
        '●' | '\u{2801}'..='\u{28FF}' => '*',
        '\u{2800}' => ' ',
        '◌' => 'o',
        '✕' => 'x',
        '→' | '▸' => '>',
        '←' | '◂' => '<',
        '↑' | '▲' => '^',
        '↓' => 'v',
        _ => return None,
    })
}

/// Applies `NO_COLOR` and `--ascii` to a rendered frame, so that individual views need not handle them.
pub fn apply_display_options(buffer: &mut Buffer, options: DisplayOptions) {
    if options.no_color {
        for cell in &mut buffer.content {
            cell.set_fg(Color::Reset);
        }
    }
    if options.ascii {
        for cell in &mut buffer.content {
            if let Some(replacement) = cell.symbol().chars().next().and_then(find_ascii_replacement) {
                cell.set_char(replacement);
            }
        }
    }
}
