//! The two header rows: the status of each source with the clock, and the screen tabs.

use std::time::Duration;

use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use strum::VariantArray;

use super::widgets::{RenderContext, build_line, build_span, format_stale_age, measure_width, theme};
use crate::i18n::{self, label, screen as messages};
use crate::monitor::{Freshness, SourceStatus};
use crate::ui::{Model, Screen, Severity};

/// The width reserved for the number of sources that do not fit, as in "  +3".
const OVERFLOW_COUNT_WIDTH: usize = 4;

pub fn draw(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let width = usize::from(area.width);
    let clock = format!("{} ", i18n::format_time_of_day(model.now, model.time_zone()));
    let status_line = build_status_line(model, width.saturating_sub(i18n::display_width(&clock)));
    context.draw_lines(area, vec![status_line, build_tab_line(model, width)]);
    build_line(clock, Severity::Normal).right_aligned().render(Rect { height: 1, ..area }, context.buffer);
}

/// Returns the program name, the mode badges, and as many sources as fit in `available_width`.
fn build_status_line(model: &Model, available_width: usize) -> Line<'static> {
    let mut spans = vec![" flashops".bold()];
    if model.monitor.config.production {
        spans.push(" ".into());
        spans.push(build_span(format!(" {} ", messages::production()), Severity::Error).bold().reversed());
    }
    if model.monitor.config.read_only {
        spans.push(build_span(format!(" {}", messages::read_only()), Severity::Warning));
    }
    let has_space = |spans: &[Span<'_>], extra_width: usize| measure_width(spans) + extra_width < available_width;
    let mut sources = model.monitor.list_sources(model.now);
    // If some sources must be omitted, Redis and the database come first, then the sources that are not fresh.
    if !has_space(&spans, sources.iter().map(|source| measure_width(&build_source_spans(source))).sum()) {
        sources.sort_by_key(|source| {
            let is_store = ["redis", model.monitor.dialect.name()].contains(&&*source.name);
            (!is_store).then_some(source.state == Freshness::Fresh)
        });
    }
    for (index, source) in sources.iter().enumerate() {
        let source_spans = build_source_spans(source);
        let reserved_width = if index + 1 < sources.len() { OVERFLOW_COUNT_WIDTH } else { 0 };
        if !has_space(&spans, measure_width(&source_spans) + reserved_width) {
            spans.push(build_span(format!("  +{}", sources.len() - index), Severity::Muted));
            break;
        }
        spans.extend(source_spans);
    }
    spans.into()
}

/// Returns the name and the status of `source`.
fn build_source_spans(source: &SourceStatus) -> [Span<'static>; 2] {
    let age = source.age_ms.map(Duration::from_millis).map(format_stale_age);
    let status = match source.state {
        Freshness::Fresh => {
            let latency =
                source.latency.map_or("●".into(), |latency| format!("● {:<5}", i18n::format_duration(latency)));
            build_span(latency, Severity::Success)
        }
        Freshness::Stale => build_span(format!("◌ {}", age.unwrap_or_else(label::stale)), Severity::Warning),
        Freshness::Failed => build_span(format!("✕ {}", age.unwrap_or_else(label::failed)), Severity::Error),
        freshness => build_span(format!("◌ {}", freshness.label()), Severity::Muted),
    };
    [build_span(format!("  {} ", i18n::truncate_to_width(&source.name, 16)), Severity::Normal), status]
}

fn build_tab_line(model: &Model, width: usize) -> Line<'static> {
    let gap = if width >= 100 { "   " } else { " " };
    let build_tab = |screen: &Screen| {
        let title = format!("{} {}", *screen as usize + 1, screen.title());
        if *screen == model.screen {
            build_span(format!("{gap}[{title}]"), theme::ACCENT).bold()
        } else {
            build_span(format!("{gap}{title}"), Severity::Normal)
        }
    };
    Screen::VARIANTS.iter().map(build_tab).collect()
}
