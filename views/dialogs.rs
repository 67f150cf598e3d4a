//! Renders the open dialog over the current screen.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Position, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph, Widget};
use tui_input::Input;

use super::widgets::table::{Column, draw_table};
use super::widgets::{
    RenderContext, build_headed_line, build_line, build_span, join_with_dots, measure_wrapped_height, theme,
};
use crate::audit::format_change;
use crate::domain::precondition::{CheckStatus, PreconditionCheck};
use crate::i18n::{self, screen as messages};
use crate::ui::Severity;
use crate::ui::dialogs::{
    ConfirmationDialog, ConfirmationFieldKind, Dialog, FormDialog, MessageDialog, PaletteDialog, PromptDialog,
};
use crate::ui::key_bindings::{self, Binding};

/// Maximum number of paragraphs to lay out. More than this never fit on a screen.
const MAX_VISIBLE_PARAGRAPHS: usize = 100;

pub fn draw(context: &mut RenderContext<'_>, screen_area: Rect) {
    match &context.model.dialog {
        None => {}
        Some(Dialog::Help) => draw_help(context, screen_area),
        Some(Dialog::Palette(palette)) => draw_palette(context, screen_area, palette),
        Some(Dialog::Message(message)) => draw_message_dialog(context, screen_area, message),
        Some(Dialog::Prompt(prompt)) => draw_prompt(context, screen_area, prompt),
        Some(Dialog::Form(form)) => draw_form(context, screen_area, form),
        Some(Dialog::Confirmation(confirmation)) => draw_confirmation(context, screen_area, confirmation),
        Some(Dialog::Filter(input)) => {
            let last_row = Rect { y: screen_area.bottom() - 1, height: 1, ..screen_area };
            draw_input(context, last_row, build_span(" /", theme::ACCENT), input, true);
        }
    }
}

/// Returns the width inside a dialog's border and padding.
fn compute_content_width(screen_area: Rect) -> u16 {
    (screen_area.width - 4).min(100) - 4
}

/// Draws a centered, empty dialog with `key_hints` on its last line. Returns the content area, which has
/// `content_height` rows if the screen is tall enough.
fn draw_frame(
    context: &mut RenderContext<'_>,
    screen_area: Rect,
    title: &str,
    content_height: u16,
    key_hints: String,
) -> Rect {
    let width = compute_content_width(screen_area) + 4;
    let height = content_height.saturating_add(3).min(screen_area.height - 2);
    let area = screen_area.centered(Length(width), Length(height));
    // Clears one more cell on each side, so that the border does not split a double-width character.
    Clear.render(Rect { x: area.x - 1, width: area.width + 2, ..area }, context.buffer);
    let inner_area = context.draw_panel(area, title, Span::default());
    let [content_area, hints_area] = Layout::vertical([Fill(1), Length(1)]).areas(inner_area);
    context.draw_lines(hints_area, vec![build_line(key_hints, Severity::Muted).right_aligned()]);
    content_area
}

/// Draws a dialog that contains `lines`, with a scroll hint if they do not fit. Returns an area of `reserved_height`
/// rows below them.
fn draw_scrollable_frame(
    context: &mut RenderContext<'_>,
    screen_area: Rect,
    title: &str,
    lines: Vec<Line<'static>>,
    reserved_height: u16,
    key_hints: String,
) -> Rect {
    let height = measure_wrapped_height(&lines, compute_content_width(screen_area)).saturating_add(reserved_height);
    let overflows = height > screen_area.height - 5;
    let key_hints = if overflows { join_with_dots([messages::more_below(), key_hints]) } else { key_hints };
    let content_area = draw_frame(context, screen_area, title, height, key_hints);
    let [text_area, reserved_area] = Layout::vertical([Fill(1), Length(reserved_height)]).areas(content_area);
    context.draw_paragraph(text_area, lines);
    reserved_area
}

/// Draws `label` and `input` on one row, scrolled horizontally to the input's cursor.
fn draw_input(context: &mut RenderContext<'_>, area: Rect, label: Span<'static>, input: &Input, has_focus: bool) {
    let [label_area, value_area] = Layout::horizontal([Length(label.width() as u16), Fill(1)]).areas(area);
    context.draw_lines(label_area, vec![label.into()]);
    let scroll_offset = input.visual_scroll(usize::from(value_area.width).saturating_sub(1));
    Paragraph::new(build_line(input.value(), Severity::Normal))
        .scroll((0, scroll_offset as u16))
        .render(value_area, context.buffer);
    if has_focus {
        let x = value_area.x + (input.visual_cursor() - scroll_offset) as u16;
        context.cursor = Some(Position::new(x, value_area.y));
    }
}

fn build_error_lines(error: Option<&str>) -> Vec<Line<'static>> {
    error.into_iter().map(|error| build_line(error, Severity::Error)).collect()
}

fn build_keys_cell(binding: &Binding) -> Span<'static> {
    build_span(binding.format_keys().collect::<Vec<_>>().join(" "), theme::ACCENT).bold()
}

/// Returns the label of `binding`, with an asterisk if the action writes.
fn build_label_cell(binding: &Binding) -> Span<'static> {
    build_span(format!("{}{}", binding.label(), if binding.is_write { " *" } else { "" }), Severity::Normal)
}

fn draw_help(context: &mut RenderContext<'_>, screen_area: Rect) {
    let bindings: Vec<_> = key_bindings::list_help_bindings(context.model).collect();
    let row_count = bindings.len().div_ceil(2);
    let title = join_with_dots([messages::help_title(), context.model.screen.title()]);
    let content_area = draw_frame(context, screen_area, &title, row_count as u16, messages::help_footer());
    let table_areas: [Rect; 2] = Layout::horizontal([Fill(1), Fill(1)]).areas(content_area);
    let columns = [Column::text(String::new()), Column::flexible(String::new(), 20)];
    for (table_area, bindings) in table_areas.into_iter().zip(bindings.chunks(row_count)) {
        draw_table(context, table_area, &columns, bindings, None, |binding| {
            vec![build_keys_cell(binding), build_label_cell(binding)]
        });
    }
}

fn draw_palette(context: &mut RenderContext<'_>, screen_area: Rect, palette: &PaletteDialog) {
    let commands = key_bindings::search_commands(context.model, palette.input.value());
    let content_area = draw_frame(context, screen_area, &messages::palette_title(), 13, messages::prompt_keys());
    let [input_area, list_area] = Layout::vertical([Length(1), Fill(1)]).areas(content_area);
    draw_input(context, input_area, build_span(": ", theme::ACCENT), &palette.input, true);
    if commands.is_empty() {
        return context.draw_message(list_area, messages::palette_empty());
    }
    let columns = [Column::text(String::new()), Column::text(String::new())];
    draw_table(context, list_area, &columns, &commands, Some(palette.selected_index), |binding| {
        vec![build_label_cell(binding), build_keys_cell(binding)]
    });
}

fn draw_message_dialog(context: &mut RenderContext<'_>, screen_area: Rect, dialog: &MessageDialog) {
    let paragraphs = dialog.paragraphs.iter().skip(dialog.scroll_offset).take(MAX_VISIBLE_PARAGRAPHS);
    let lines = paragraphs.map(|paragraph| build_headed_line(paragraph.severity, &paragraph.heading, &paragraph.body));
    draw_scrollable_frame(context, screen_area, &dialog.title, lines.collect(), 0, messages::notice_keys());
}

fn draw_prompt(context: &mut RenderContext<'_>, screen_area: Rect, prompt: &PromptDialog) {
    let content_area = draw_frame(context, screen_area, &prompt.title(), 3, messages::prompt_keys());
    let [input_area, error_area] = Layout::vertical([Length(1), Fill(1)]).areas(content_area);
    draw_input(context, input_area, build_span("▸ ", theme::ACCENT), &prompt.input, true);
    context.draw_paragraph(error_area, build_error_lines(prompt.error.as_deref()));
}

fn draw_form(context: &mut RenderContext<'_>, screen_area: Rect, form: &FormDialog) {
    let field_count = form.fields.len() as u16;
    let content_area = draw_frame(context, screen_area, &form.title(), field_count + 2, messages::form_keys());
    let [fields_area, error_area] = Layout::vertical([Length(field_count), Fill(1)]).areas(content_area);
    let label_width = form.fields.iter().map(|field| i18n::display_width(&field.label)).max().unwrap_or(0);
    for (index, (field, row_area)) in form.fields.iter().zip(fields_area.rows()).enumerate() {
        let has_focus = index == form.focus_index;
        let padding = " ".repeat(label_width - i18n::display_width(&field.label));
        let label = if has_focus {
            build_span(format!("{}{padding} ▸ ", field.label), theme::ACCENT)
        } else {
            build_span(format!("{}{padding}   ", field.label), Severity::Muted)
        };
        draw_input(context, row_area, label, &field.input, has_focus);
    }
    context.draw_paragraph(error_area, build_error_lines(form.error.as_deref()));
}

fn draw_confirmation(context: &mut RenderContext<'_>, screen_area: Rect, dialog: &ConfirmationDialog) {
    let mut title = dialog.proposal.preview.title.clone();
    if context.model.monitor.config.production {
        title = join_with_dots([messages::production(), title]);
    }
    let field_count = dialog.fields.len() as u16;
    let key_hints = if field_count > 1 { messages::confirm_keys_with_fields() } else { messages::confirm_keys() };
    let controls_area =
        draw_scrollable_frame(context, screen_area, &title, build_preview_lines(dialog), 3 + field_count, key_hints);
    let [_, fields_area, error_area, buttons_area] =
        Layout::vertical([1, field_count, 1, 1].map(Length)).areas(controls_area);
    for (index, (field, row_area)) in dialog.fields.iter().zip(fields_area.rows()).enumerate() {
        draw_input(context, row_area, build_field_label(dialog, field.kind), &field.input, index == dialog.focus_index);
    }
    context.draw_lines(error_area, build_error_lines(dialog.error.as_deref()));
    let buttons = Line::from(vec![
        build_button(messages::cancel(), !dialog.is_confirm_selected),
        "   ".into(),
        build_button(messages::go_ahead(), dialog.is_confirm_selected),
    ]);
    context.draw_lines(buttons_area, vec![buttons.centered()]);
}

/// Returns the lines of the preview from the dialog's scroll offset on.
fn build_preview_lines(dialog: &ConfirmationDialog) -> Vec<Line<'static>> {
    let preview = &dialog.proposal.preview;
    let changes = preview.changes.iter().map(|change| {
        let campaign_id = change.campaign.as_ref().map_or("", |id| id.as_str());
        let mut lines = vec![build_headed_line(Severity::Normal, campaign_id, &change.description)];
        if let Some(values) = format_change(&change.before, &change.after) {
            lines.push(build_span(format!("  {values}"), theme::ACCENT).into());
        }
        lines
    });
    let notes = preview.notes.iter().map(|note| vec![build_line(note, Severity::Warning)]);
    let skipped_steps = dialog
        .proposal
        .skipped_steps
        .iter()
        .map(|step| vec![build_headed_line(step.outcome.into(), &step.format_heading(), &step.detail)]);
    let (checks, summary) = preview.summarize_preconditions();
    let (satisfied_checks, unsatisfied_checks): (Vec<_>, Vec<_>) =
        checks.into_iter().partition(|check| check.status == CheckStatus::Holds);
    // Preconditions that can block the write come before the notes, and those that hold come last.
    changes
        .chain(unsatisfied_checks.into_iter().map(build_precondition_lines))
        .chain(notes)
        .chain(skipped_steps)
        .chain(satisfied_checks.into_iter().map(build_precondition_lines))
        .chain(summary.map(|summary| vec![build_line(summary, Severity::Success)]))
        .skip(dialog.scroll_offset)
        .take(MAX_VISIBLE_PARAGRAPHS)
        .flatten()
        .collect()
}

fn build_precondition_lines(check: &PreconditionCheck) -> Vec<Line<'static>> {
    let severity = match check.status {
        CheckStatus::Holds => Severity::Success,
        CheckStatus::Assumed | CheckStatus::Unreadable => Severity::Warning,
        CheckStatus::Failed => Severity::Error,
    };
    let status = i18n::precondition::describe_status(check.status);
    let heading = format!("{} {} {} {status}", i18n::label::campaign(), check.campaign, check.precondition);
    vec![build_headed_line(severity, &heading, &check.evidence)]
}

fn build_field_label(dialog: &ConfirmationDialog, kind: ConfirmationFieldKind) -> Span<'static> {
    let preview = &dialog.proposal.preview;
    match kind {
        ConfirmationFieldKind::Names => {
            let names = i18n::format_truncated_list(preview.subjects.iter(), preview.subjects.len());
            build_span(format!("{}: ", messages::type_names(i18n::truncate_to_width(&names, 36))), Severity::Error)
                .bold()
        }
        ConfirmationFieldKind::Assumptions => {
            let names = i18n::format_list(preview.list_unreadable_preconditions());
            build_span(format!("{}: ", i18n::precondition::assume_field(names)), Severity::Warning)
        }
        ConfirmationFieldKind::Reason => build_span(format!("{}: ", messages::reason()), Severity::Muted),
    }
}

fn build_button(label: String, is_selected: bool) -> Span<'static> {
    if is_selected {
        build_span(format!("[▸ {label} ◂]"), Severity::Normal).bold().reversed()
    } else {
        build_span(format!("[  {label}  ]"), Severity::Normal)
    }
}
