//! Maps the headings of an import file to the fields of a campaign.

use std::collections::{HashMap, HashSet};

use strum::VariantArray;

use super::import_headings::{Column, REQUIRED_COLUMNS};
use super::import_remarks::{InvalidRemark, Modifier, parse_remark};
use crate::error::Result;
use crate::files::spreadsheet::normalize_header;
use crate::i18n::{self, file as message};

pub(super) struct ColumnMapping {
    pub indexes: HashMap<Column, usize>,
    pub modifiers: HashMap<Column, Modifier>,
    /// Notes for the preview.
    pub notes: Vec<String>,
}

/// Compares without case, spaces or punctuation, unless a heading has nothing else.
fn is_same_heading(title: &str, input: &str) -> bool {
    let normalized = normalize_header(title);
    title == input || !normalized.is_empty() && normalized == normalize_header(input)
}

fn format_headings(headings: &[impl AsRef<str>]) -> String {
    i18n::format_truncated_list(
        headings.iter().map(|title| i18n::truncate_to_width(title.as_ref(), 60).into_owned()),
        headings.len(),
    )
}

fn format_remark_error(title: &str, column: Column) -> String {
    let title = i18n::truncate_to_width(title, 60);
    match column {
        Column::Starts | Column::Ends => message::invalid_time_remark(title),
        Column::PayWithin => message::invalid_duration_remark(title),
        Column::BuyerLimit => message::invalid_limit_remark(title),
        _ => message::invalid_total_remark(title),
    }
}

/// Fails unless every column is either known or in `ignored_columns`, so that no value is dropped unnoticed.
/// A column that has values and no heading is named by its number, as `column-3`.
pub(super) fn map_columns(
    titles: &[String],
    data_rows: &[&(u64, Vec<String>)],
    ignored_columns: &[String],
) -> Result<ColumnMapping, String> {
    let filled_indexes: HashSet<usize> = data_rows
        .iter()
        .flat_map(|(_, cells)| cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()).map(|(index, _)| index))
        .collect();
    let mut indexes = HashMap::new();
    let mut modifiers = HashMap::new();
    let mut ignored = Vec::new();
    let mut unknown = Vec::new();
    for (index, title) in titles.iter().enumerate() {
        let name = match title.as_str() {
            "" if filled_indexes.contains(&index) => format!("column-{}", index + 1),
            "" => continue,
            _ => title.clone(),
        };
        if ignored_columns.iter().any(|input| is_same_heading(&name, input)) {
            ignored.push(name);
        } else if let Some(column) = Column::parse(title) {
            if let Some(earlier_index) = indexes.insert(column, index) {
                return Err(message::duplicate_column(&titles[earlier_index], title));
            }
            let modifier = parse_remark(title, column).map_err(|InvalidRemark| format_remark_error(title, column))?;
            modifiers.extend(modifier.map(|modifier| (column, modifier)));
        } else {
            unknown.push(name);
        }
    }
    if let Some(column) = REQUIRED_COLUMNS.iter().find(|column| !indexes.contains_key(column)) {
        return Err(i18n::native::column_missing(column, i18n::truncate_to_width(&i18n::format_list(titles), 400)));
    }
    if let Some(first) = unknown.first() {
        let known_columns = i18n::format_list(Column::VARIANTS);
        return Err(message::unknown_columns(
            format_headings(&unknown),
            known_columns,
            i18n::truncate_to_width(first, 60),
        ));
    }
    let absent: Vec<_> =
        ignored_columns.iter().filter(|input| !ignored.iter().any(|name| is_same_heading(name, input))).collect();
    let notes = [
        (!ignored.is_empty()).then(|| message::columns_ignored(format_headings(&ignored))),
        (!absent.is_empty()).then(|| message::ignored_columns_absent(format_headings(&absent))),
    ];
    Ok(ColumnMapping { indexes, modifiers, notes: notes.into_iter().flatten().collect() })
}
