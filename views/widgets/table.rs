//! A table that formats only the visible rows, and drops optional columns to fit its width.

use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::{RenderContext, build_span, theme};
use crate::i18n;
use crate::ui::Severity;

/// Cell content never widens a column beyond this, unless the column is flexible.
const MAX_CONTENT_WIDTH: usize = 36;
/// The width of the cursor and mark indicators.
const GUTTER_WIDTH: usize = 2;

#[derive(Clone)]
pub struct Column {
    heading: String,
    min_width: usize,
    is_right_aligned: bool,
    is_flexible: bool,
    drop_priority: u8,
}

impl Column {
    /// A left-aligned column as wide as its widest visible cell.
    pub fn text(heading: String) -> Self {
        Self {
            min_width: i18n::display_width(&heading),
            heading,
            is_right_aligned: false,
            is_flexible: false,
            drop_priority: 0,
        }
    }

    /// A right-aligned column of at least `min_width` cells, so that a changing number does not shift other columns.
    pub fn numeric(heading: String, min_width: usize) -> Self {
        let column = Self::text(heading);
        Self { is_right_aligned: true, min_width: min_width.max(column.min_width), ..column }
    }

    /// A column that takes the remaining width. Its cells are truncated to fit, down to `min_width`.
    pub fn flexible(heading: String, min_width: usize) -> Self {
        Self { is_flexible: true, min_width, ..Self::text(heading) }
    }

    /// Makes the column optional. The highest `drop_priority` is dropped first, and 0 is never dropped.
    pub fn with_drop_priority(self, drop_priority: u8) -> Self {
        Self { drop_priority, ..self }
    }
}

pub struct Row {
    /// One cell per column.
    pub cells: Vec<Span<'static>>,
    pub is_marked: bool,
}

impl From<Vec<Span<'static>>> for Row {
    fn from(cells: Vec<Span<'static>>) -> Self {
        Self { cells, is_marked: false }
    }
}

struct ColumnLayout {
    /// One width per column; 0 for a dropped column.
    widths: Vec<usize>,
    gap: usize,
}

fn compute_total_width(widths: &[usize], gap: usize) -> usize {
    widths.iter().filter(|width| **width > 0).map(|width| width + gap).sum::<usize>().saturating_sub(gap)
}

fn compute_layout(columns: &[Column], rows: &[Row], available_width: usize) -> ColumnLayout {
    let measure_content = |index: usize| rows.iter().map(|row| row.cells[index].width()).max().unwrap_or(0);
    let mut widths = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        widths.push(if column.is_flexible {
            column.min_width.min(measure_content(index).max(i18n::display_width(&column.heading)))
        } else {
            column.min_width.max(measure_content(index).min(MAX_CONTENT_WIDTH))
        });
    }
    // Drop optional columns first, then narrow the widest column one cell at a time.
    while compute_total_width(&widths, 1) > available_width {
        let droppable = (0..columns.len()).filter(|index| widths[*index] > 0 && columns[*index].drop_priority > 0);
        if let Some(index) = droppable.max_by_key(|index| columns[*index].drop_priority) {
            widths[index] = 0;
        } else if let Some(max_width) = widths.iter_mut().max() {
            *max_width -= 1;
        }
    }
    let gap = if compute_total_width(&widths, 2) <= available_width { 2 } else { 1 };
    for (index, column) in columns.iter().enumerate() {
        if column.is_flexible && widths[index] > 0 {
            let unused_width = available_width - compute_total_width(&widths, gap);
            widths[index] += measure_content(index).saturating_sub(widths[index]).min(unused_width);
        }
    }
    ColumnLayout { widths, gap }
}

/// Draws the visible part of `items`, calling `build_row` for each.
///
/// If `selected_index` is set, the table scrolls to center that row and has a gutter for the cursor and marks. The
/// heading row is omitted if every heading is empty.
pub fn draw_table<T, R: Into<Row>>(
    context: &mut RenderContext<'_>,
    area: Rect,
    columns: &[Column],
    items: &[T],
    selected_index: Option<usize>,
    build_row: impl Fn(&T) -> R,
) {
    let has_headings = columns.iter().any(|column| !column.heading.is_empty());
    let visible_count = usize::from(area.height).saturating_sub(has_headings.into());
    let first_index =
        selected_index.unwrap_or(0).saturating_sub(visible_count / 2).min(items.len().saturating_sub(visible_count));
    let rows: Vec<Row> =
        items.iter().skip(first_index).take(visible_count).map(|item| build_row(item).into()).collect();
    let gutter_width = if selected_index.is_some() { GUTTER_WIDTH } else { 0 };
    let layout = compute_layout(columns, &rows, usize::from(area.width).saturating_sub(gutter_width));
    let heading_row = has_headings.then(|| {
        Row::from(columns.iter().map(|column| build_span(&column.heading, Severity::Muted)).collect::<Vec<_>>())
    });
    let indexed_rows = heading_row.iter().map(|row| (None, row)).chain((first_index..).map(Some).zip(&rows));
    for (row_area, (item_index, row)) in area.rows().zip(indexed_rows) {
        let is_selected = item_index.is_some() && item_index == selected_index;
        let mut x = row_area.x + gutter_width as u16;
        for ((cell, column), width) in row.cells.iter().zip(columns).zip(&layout.widths) {
            if *width == 0 {
                continue;
            }
            let content = i18n::truncate_to_width(&cell.content, *width);
            let indent = if column.is_right_aligned { width - i18n::display_width(&content) } else { 0 };
            context.buffer.set_string(x + indent as u16, row_area.y, content, cell.style);
            x += (width + layout.gap) as u16;
        }
        if gutter_width > 0 {
            let gutter = format!("{}{}", if is_selected { '▸' } else { ' ' }, if row.is_marked { '*' } else { ' ' });
            context.buffer.set_string(row_area.x, row_area.y, gutter, theme::ACCENT);
        }
        if is_selected {
            context
                .buffer
                .set_style(row_area, Style::new().add_modifier(Modifier::BOLD).remove_modifier(Modifier::DIM));
        }
    }
}
