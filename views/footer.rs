//! The footer: the most severe alert, a status line, and the key hints.

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::widgets::bars::format_bar;
use super::widgets::{build_line, build_span, measure_width, theme};
use crate::i18n::{self, screen as messages};
use crate::ui::dialogs::Dialog;
use crate::ui::key_bindings::{self, Binding};
use crate::ui::{Job, Model, Severity, demo_hints};

/// Returns the footer for a terminal of `width` cells. The number of lines varies with the content.
pub fn build_lines(model: &Model, width: usize) -> Vec<Line<'static>> {
    let mut lines = build_alert_lines(model, width);
    if let Some(message) = &model.status_message {
        for part in wrap_to_two_lines(message, width - 2) {
            lines.push(build_line(format!(" {part}"), Severity::Warning));
        }
    } else if let Some(job) = &model.job {
        lines.push(build_job_line(job, width));
    } else if let Some(hint) = demo_hints::suggest_next_step(model) {
        lines.push(build_line(format!(" {}", messages::guide(hint)), Severity::Success));
    }
    // The filter input is drawn over the last line.
    let is_editing_filter = matches!(model.dialog, Some(Dialog::Filter(_)));
    lines.push(if is_editing_filter { Line::default() } else { build_hint_line(model, width) });
    lines
}

/// Wraps `message` to at most two lines of `width` cells, breaking after a space or a double-width character. The
/// second line is truncated.
fn wrap_to_two_lines(message: &str, width: usize) -> Vec<String> {
    let truncated = i18n::truncate_to_width(message, width);
    let Some(prefix) = truncated.strip_suffix('…').filter(|_| truncated != message) else {
        return vec![truncated.into_owned()];
    };
    let is_double_width = |character: char| i18n::display_width(character.encode_utf8(&mut [0; 4])) > 1;
    let break_index = prefix
        .char_indices()
        .rfind(|(_, character)| *character == ' ' || is_double_width(*character))
        .map_or(prefix.len(), |(index, character)| index + character.len_utf8());
    let (first_line, remainder) = message.split_at(break_index);
    vec![first_line.trim_end().into(), i18n::truncate_to_width(remainder, width).into_owned()]
}

/// Returns the most severe firing alert, prefixed with the numbers of other firing and muted alerts.
fn build_alert_lines(model: &Model, width: usize) -> Vec<Line<'static>> {
    let mut firing_alerts = model.alerts.iter_firing();
    let worst_alert = firing_alerts.next();
    let other_count = firing_alerts.count();
    let muted_count = model.alerts.muted_count();
    let mut notes = Vec::new();
    if other_count > 0 {
        notes.push(messages::more_alerts(other_count));
    } else if worst_alert.is_some_and(|alert| i18n::display_width(&alert.message) > 2 * (width - 12)) {
        notes.push(messages::whole_alert());
    }
    if muted_count > 0 {
        notes.push(messages::muted(muted_count));
    }
    let prefix = if notes.is_empty() { String::new() } else { format!("({}) ", i18n::format_list(notes)) };
    let message = format!("{prefix}{}", worst_alert.map_or("", |alert| &alert.message));
    let severity = if worst_alert.is_some() { Severity::Error } else { Severity::Muted };
    wrap_to_two_lines(&message, width - 4)
        .into_iter()
        .zip([" ! ", "   "])
        .filter(|(part, _)| !part.is_empty())
        .map(|(part, indent)| vec![build_span(indent, severity).bold(), build_span(part, severity)].into())
        .collect()
}

fn build_job_line(job: &Job, width: usize) -> Line<'static> {
    let description = if job.is_cancelling { i18n::op::stopping() } else { job.stage.to_string() };
    let description = i18n::truncate_to_width(&description, width - 32);
    let progress_bar = match job.stage.total_steps {
        Some(total) => format!("{} ", format_bar(job.stage.completed_steps as f64 / total.max(1) as f64, 12)),
        None => String::new(),
    };
    Line::from(vec![
        build_span(format!(" {progress_bar}{description}… "), theme::ACCENT),
        build_span(messages::esc_cancels(), Severity::Muted),
    ])
}

/// Returns the first key and the label of `binding`.
fn build_hint_spans(binding: &Binding) -> [Span<'static>; 2] {
    [
        build_span(format!(" {}", binding.format_keys().next().unwrap_or_default()), theme::ACCENT).bold(),
        build_span(format!(" {} ", binding.label()), Severity::Normal),
    ]
}

fn build_hint_line(model: &Model, width: usize) -> Line<'static> {
    let global_spans: Vec<_> = key_bindings::list_global_hints().flat_map(build_hint_spans).collect();
    // In a narrow terminal, the screen's own hints take priority over the palette hint (the first two spans). The help
    // dialog still lists the palette.
    let required_spans = if width < 100 { &global_spans[2..] } else { &global_spans[..] };
    let mut spans = Vec::new();
    for hint_spans in key_bindings::list_screen_hints(model).map(build_hint_spans) {
        if measure_width(&spans) + measure_width(&hint_spans) + measure_width(required_spans) > width {
            break;
        }
        spans.extend(hint_spans);
    }
    let has_space_for_all = measure_width(&spans) + measure_width(&global_spans) <= width;
    spans.extend_from_slice(if has_space_for_all { &global_spans } else { required_spans });
    spans.into()
}
