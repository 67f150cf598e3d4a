//! The drawing primitives that screens share. Text from a store must pass through [`build_span`], which escapes
//! control characters.

pub mod bars;
pub mod campaign;
pub mod chart;
pub mod table;
pub mod theme;

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Widget, Wrap};

use crate::domain::Timestamp;
use crate::i18n::{self, screen as messages};
use crate::monitor::Reading;
use crate::ui::{Model, Severity};

/// The model to render, and the buffer to render it into.
pub struct RenderContext<'a> {
    pub buffer: &'a mut Buffer,
    pub model: &'a Model,
    /// The position of the text cursor. `None` hides it.
    pub cursor: Option<Position>,
}

/// Returns `content` in `style`, with control characters escaped.
pub fn build_span(content: impl AsRef<str>, style: impl Into<Style>) -> Span<'static> {
    Span::styled(i18n::escape_control_characters(content.as_ref()).into_owned(), style)
}

pub fn build_line(content: impl AsRef<str>, severity: Severity) -> Line<'static> {
    build_span(content, severity).into()
}

/// Returns `heading` in bold, followed by `body`. `severity` styles the heading, or the body if the heading is empty.
pub fn build_headed_line(severity: Severity, heading: &str, body: &str) -> Line<'static> {
    if heading.is_empty() {
        build_line(body, severity)
    } else {
        vec![build_span(heading, severity).bold(), " ".into(), build_span(body, Severity::Normal)].into()
    }
}

/// Joins the non-empty `parts` with middle dots.
pub fn join_with_dots(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

/// Formats the age of a stale value, as in "stale 12s".
pub fn format_stale_age(age: Duration) -> String {
    messages::stale(i18n::format_whole_seconds(age))
}

/// Formats the age of `reading`, or returns `None` if it is not stale.
pub fn format_staleness<T>(reading: &Reading<T>, now: Timestamp) -> Option<String> {
    reading.get_stale_age(now).map(format_stale_age)
}

/// Returns a panel note with the age of `reading`. The note is empty if `reading` is not stale.
pub fn build_staleness_note<T>(reading: &Reading<T>, now: Timestamp) -> Span<'static> {
    build_span(format_staleness(reading, now).unwrap_or_default(), Severity::Warning)
}

/// Formats the time from `timestamp` to `now`, as in "12s ago".
pub fn format_time_since(timestamp: Timestamp, now: Timestamp) -> String {
    messages::ago(i18n::format_whole_seconds(now.duration_since(timestamp)))
}

/// Formats the filter, the number of marked rows and the cursor position of the current screen's list.
pub fn format_list_status(model: &Model, selected_index: usize, row_count: usize, marked_count: usize) -> String {
    let filter = &model.list_state().filter;
    let parts = [
        (!filter.is_empty()).then(|| messages::filtered(i18n::truncate_to_width(filter, 20))),
        (marked_count > 0).then(|| messages::marked(i18n::format_number(marked_count))),
        (row_count > 1)
            .then(|| messages::place(i18n::format_number(selected_index + 1), i18n::format_number(row_count))),
    ];
    join_with_dots(parts.into_iter().flatten())
}

/// Explains why there is no queue to show.
pub fn describe_missing_queues(model: &Model) -> String {
    if model.monitor.config.shop.synchronous { messages::synchronous() } else { messages::no_queues() }
}

/// Returns the total width of `spans` in terminal cells.
pub fn measure_width(spans: &[Span<'_>]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// Returns the number of rows that `lines` occupy when wrapped to `width`, saturating at `u16::MAX`.
pub fn measure_wrapped_height(lines: &[Line<'static>], width: u16) -> u16 {
    Paragraph::new(lines.to_vec()).wrap(Wrap { trim: false }).line_count(width).try_into().unwrap_or(u16::MAX)
}

impl RenderContext<'_> {
    /// Draws a border with `title` at its top left and `note` at its top right, and returns the inner area.
    pub fn draw_panel(&mut self, area: Rect, title: &str, note: Span<'static>) -> Rect {
        let available_width = usize::from(area.width).saturating_sub(4);
        let title = i18n::escape_control_characters(title);
        // The title identifies the panel, so the note is dropped before the title loses half of the width.
        let note_width = note.width() + 3;
        let has_note =
            note.width() > 0 && i18n::display_width(&title).min(available_width / 2) + note_width <= available_width;
        let title =
            i18n::truncate_to_width(&title, if has_note { available_width - note_width } else { available_width });
        let pad_span = |span: Span<'static>| Line::from(vec![" ".into(), span, " ".into()]);
        let mut block = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(Severity::Muted)
            .padding(Padding::horizontal(1))
            .title_style(Style::new().not_dim())
            .title(pad_span(build_span(title, Severity::Normal).bold()));
        if has_note {
            block = block.title(pad_span(note).right_aligned());
        }
        let inner_area = block.inner(area);
        block.render(area, self.buffer);
        inner_area
    }

    /// Draws one of `lines` per row. A truncated line ends in an ellipsis, so that a truncated number is not misread.
    pub fn draw_lines(&mut self, area: Rect, lines: Vec<Line<'static>>) {
        for (row, line) in area.rows().zip(lines) {
            let is_truncated = line.width() > row.width.into();
            line.render(Rect { width: row.width.saturating_sub(is_truncated.into()), ..row }, self.buffer);
            if is_truncated {
                self.buffer.set_string(row.right().saturating_sub(1), row.y, "…", Style::new());
            }
        }
    }

    /// Draws `lines` with word wrapping.
    pub fn draw_paragraph(&mut self, area: Rect, lines: Vec<Line<'static>>) {
        Paragraph::new(lines).wrap(Wrap { trim: false }).render(area, self.buffer);
    }

    /// Draws `message` with word wrapping, in the normal style.
    pub fn draw_message(&mut self, area: Rect, message: String) {
        self.draw_paragraph(area, vec![build_line(message, Severity::Normal)]);
    }

    /// Draws `message` in place of an empty list, or a no-match message if the list has a filter.
    pub fn draw_empty_list(&mut self, area: Rect, message: String) {
        self.draw_message(area, if self.model.list_state().filter.is_empty() { message } else { messages::no_match() });
    }

    /// Draws the placeholder for a screen that has no campaign to show, with the errors of all sources.
    pub fn draw_no_campaigns(&mut self, area: Rect) {
        let monitor = &self.model.monitor;
        let mut lines = Vec::new();
        for source in monitor.list_sources(self.model.now) {
            if let Some(error) = &source.error {
                lines.extend([build_headed_line(Severity::Error, &source.name, error), Line::default()]);
            }
        }
        lines.push(match &monitor.catalog.value {
            _ if !lines.is_empty() => build_line(messages::retrying(), Severity::Normal),
            Some(()) => build_line(i18n::finding::no_campaigns(), Severity::Normal),
            None => build_line(messages::connecting(), Severity::Muted),
        });
        let inner_area = self.draw_panel(area, &self.model.screen.title(), Span::default());
        self.draw_paragraph(inner_area, lines);
    }
}
