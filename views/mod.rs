//! The renderers, one file per screen. Each is a pure function from the model to the frame.

mod audit;
mod campaigns;
mod dialogs;
mod footer;
mod header;
mod live;
mod pools;
mod queues;
mod reconcile;
mod rollback;
mod setup;
mod widgets;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use widgets::{RenderContext, theme};

use crate::i18n::screen as messages;
use crate::ui::{Model, Screen};

const MIN_TERMINAL_WIDTH: u16 = 80;
const MIN_TERMINAL_HEIGHT: u16 = 24;

/// Renders `model` into `frame`, or a message if the terminal is too small.
pub fn draw(frame: &mut Frame<'_>, model: &Model) {
    let area = frame.area();
    let mut context = RenderContext { buffer: frame.buffer_mut(), model, cursor: None };
    if area.width < MIN_TERMINAL_WIDTH || area.height < MIN_TERMINAL_HEIGHT {
        context.draw_paragraph(area, vec![messages::too_small(area.width, area.height).into()]);
    } else {
        draw_console(&mut context, area);
    }
    if let Some(position) = context.cursor {
        frame.set_cursor_position(position);
    }
    theme::apply_display_options(frame.buffer_mut(), model.options);
}

fn draw_console(context: &mut RenderContext<'_>, area: Rect) {
    let footer_lines = footer::build_lines(context.model, area.width.into());
    let [header_area, body_area, footer_area] =
        Layout::vertical([Length(2), Fill(1), Length(footer_lines.len() as u16)]).areas(area);
    header::draw(context, header_area);
    let draw_screen = match context.model.screen {
        Screen::Campaigns => campaigns::draw,
        Screen::Live => live::draw,
        Screen::Setup => setup::draw,
        Screen::Queues => queues::draw,
        Screen::Pools => pools::draw,
        Screen::Reconcile => reconcile::draw,
        Screen::Rollback => rollback::draw,
        Screen::Audit => audit::draw,
    };
    draw_screen(context, body_area);
    context.draw_lines(footer_area, footer_lines);
    dialogs::draw(context, area);
}
