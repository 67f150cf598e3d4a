//! Reads campaign definitions from a CSV or XLSX file.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use encoding_rs::Encoding;

use super::CampaignDraft;
use super::import_columns::{ColumnMapping, map_columns};
use super::import_headings::{Column, REQUIRED_COLUMNS, find_headings};
use super::import_remarks::{Modifier, convert_full_width};
use crate::config::{parse_duration, parse_time, parse_units};
use crate::domain::time_parser::{self, DateOrder};
use crate::domain::{ItemId, TimeZone, Timestamp, Units};
use crate::error::{Error, Result};
use crate::files::spreadsheet::{self, Rows, normalize_header, normalize_id};
use crate::i18n::{self, native as message};
use crate::native::CampaignDefinition;

const MAX_FILE_MEGABYTES: u64 = 8;
const MAX_CAMPAIGN_COUNT: usize = 5000;

/// A file of campaigns, and how to read it.
#[derive(Clone, Debug, PartialEq)]
pub struct ImportFile {
    pub path: PathBuf,
    /// The encoding of a CSV file that is not Unicode.
    pub encoding: Option<&'static Encoding>,
    /// Headings of the columns to skip.
    pub ignored_columns: Vec<String>,
}

pub(super) struct ImportedCampaigns {
    pub definitions: Vec<CampaignDefinition>,
    pub notes: Vec<String>,
}

fn read_rows(path: &Path, encoding: Option<&'static Encoding>) -> Result<Rows> {
    let tables = spreadsheet::read_tables(path, MAX_FILE_MEGABYTES, encoding, |rows| {
        find_headings(rows).map(|(_, count)| count)
    })?;
    let mut tables: Vec<_> = tables.into_iter().filter(|(_, rows)| find_headings(rows).is_some()).collect();
    match tables.len() {
        2.. => Err(Error::invalid_input(message::several_sheets(
            path.display(),
            i18n::format_list(tables.iter().map(|(name, _)| name)),
        ))),
        _ => Ok(tables.pop().map(|(_, rows)| rows).unwrap_or_default()),
    }
}

fn parse_count(cell: &str) -> Result<Units, String> {
    let (number, _) = normalize_id(&convert_full_width(cell));
    // Spaces and apostrophes are accepted only as thousands separators.
    parse_units(&number.replace([' ', '\'', '’', '\u{a0}', '\u{202f}'], ","))
        .map_err(|_| message::not_a_count(i18n::truncate_to_width(cell, 40)))
}

/// Multiplies `cell`, which may have a fraction, by `factor`. Returns `None` unless the product is a valid count.
fn parse_scaled_count(cell: &str, factor: i64) -> Option<Units> {
    let number = convert_full_width(cell);
    let (numerator, denominator) = match number.split_once('.') {
        // The point in `1.500` may be a thousands separator.
        Some((whole, fraction)) if fraction.len() == 3 && whole != "0" => return None,
        Some((whole, fraction)) if spreadsheet::is_digits(whole) && spreadsheet::is_digits(fraction) => {
            (format!("{whole}{fraction}").parse().ok()?, 10_i64.checked_pow(fraction.len().try_into().ok()?)?)
        }
        _ => (parse_count(cell).ok()?.0, 1),
    };
    let product = numerator.checked_mul(factor)?;
    Some(Units(product / denominator)).filter(|units| product % denominator == 0 && *units <= Units::MAX)
}

fn is_unlimited(cell: &str) -> bool {
    ["none", "nolimit", "unlimited", "never", "不限", "不限购", "无", "无限制"]
        .contains(&normalize_header(cell).as_str())
}

/// Parses `15m`, `15 分钟` or `00:15:00`. A bare number takes the suffix `unit`, which may be empty.
fn parse_duration_cell(cell: &str, unit: &str) -> Result<Option<Duration>, String> {
    let translate_units = |text: &str| {
        [("分钟", "m"), ("小时", "h"), ("分", "m"), ("秒", "s"), ("天", "d")]
            .iter()
            .fold(text.to_lowercase(), |text, (word, unit)| text.replace(word, unit))
    };
    let normalized = match (cell.split(':').collect::<Vec<_>>().as_slice(), parse_count(cell)) {
        _ if cell.is_empty() || is_unlimited(cell) => return Ok(None),
        (_, Ok(Units::ZERO)) => return Ok(None),
        (_, Ok(number)) => format!("{}{unit}", number.0),
        ([hours, minutes, seconds], _) => format!("{hours}h {minutes}m {seconds}s"),
        _ => translate_units(cell),
    };
    parse_duration(&normalized).map(Some).map_err(|_| message::not_a_span(i18n::truncate_to_width(cell, 40)))
}

struct Table<'a> {
    titles: &'a [String],
    indexes: HashMap<Column, usize>,
    modifiers: HashMap<Column, Modifier>,
    rows: Vec<&'a (u64, Vec<String>)>,
    zone: TimeZone,
}

impl<'a> Table<'a> {
    fn get_cell<'r>(&self, cells: &'r [String], column: Column) -> &'r str {
        self.indexes.get(&column).and_then(|index| cells.get(*index)).map_or("", String::as_str)
    }

    fn list_time_cells(&self) -> impl Iterator<Item = (u64, &'a str)> {
        self.rows.iter().flat_map(|(line, cells)| {
            [Column::Starts, Column::Ends].map(|column| (*line, self.get_cell(cells, column)))
        })
    }

    /// Returns the order of day and month that fits every date in the file. Fails with the line of an ambiguous date.
    fn infer_date_order(&self) -> Result<Option<DateOrder>, (u64, String)> {
        let parse_date = |cell, order| time_parser::parse_date_time(cell, Some(order));
        let order_dependent_cells: Vec<_> = self
            .list_time_cells()
            .filter(|(_, cell)| {
                time_parser::parse_date_time(cell, None).is_none()
                    && DateOrder::ALL.iter().any(|order| parse_date(cell, *order).is_some())
            })
            .collect();
        let valid_orders: Vec<_> = DateOrder::ALL
            .into_iter()
            .filter(|order| order_dependent_cells.iter().all(|(_, cell)| parse_date(cell, *order).is_some()))
            .collect();
        let is_ambiguous = |cell| {
            valid_orders.first().is_none_or(|first| {
                valid_orders.iter().any(|order| parse_date(cell, *order) != parse_date(cell, *first))
            })
        };
        match order_dependent_cells.iter().find(|(_, cell)| is_ambiguous(cell)) {
            Some((line, cell)) => Err((*line, message::day_or_month(cell))),
            None => Ok(valid_orders.first().copied()),
        }
    }

    fn parse_total_cell(&self, cell: &str) -> Result<Units, String> {
        let Some(Modifier::Scale(factor)) = self.modifiers.get(&Column::Total) else { return parse_count(cell) };
        parse_scaled_count(cell, *factor).ok_or_else(|| {
            i18n::file::invalid_scaled_count(
                i18n::truncate_to_width(cell, 40),
                self.get_title(Column::Total),
                Units(*factor),
            )
        })
    }

    fn get_title(&self, column: Column) -> String {
        i18n::truncate_to_width(self.get_cell(self.titles, column), 60).into_owned()
    }

    fn get_heading_zone(&self, column: Column) -> Option<TimeZone> {
        match self.modifiers.get(&column) {
            Some(Modifier::Zone(zone)) => Some(*zone),
            _ => None,
        }
    }

    /// Parses the cell of `column`, which is `Starts` or `Ends`. If only the other one's heading names a zone, fails
    /// unless that zone and the configured one give the same time.
    fn parse_time_cell(
        &self,
        cells: &[String],
        column: Column,
        order: Option<DateOrder>,
        now: Timestamp,
    ) -> Result<Timestamp, String> {
        let cell = self.get_cell(cells, column);
        let parse_in_zone = |zone| {
            let stored = time_parser::parse_date_time(cell, order).and_then(|time| time.to_timestamp(Some(zone)));
            stored.map_or_else(|| parse_time(cell, zone, now).map_err(|error| format!("{error}.")), Ok)
        };
        if let Some(zone) = self.get_heading_zone(column) {
            return parse_in_zone(zone);
        }
        let time = parse_in_zone(self.zone)?;
        let other_column = if column == Column::Starts { Column::Ends } else { Column::Starts };
        match self.get_heading_zone(other_column) {
            Some(zone) if parse_in_zone(zone)? != time => {
                Err(i18n::file::heading_zone_missing(self.get_title(other_column), self.get_title(column)))
            }
            _ => Ok(time),
        }
    }

    fn parse_row(
        &self,
        cells: &[String],
        order: Option<DateOrder>,
        now: Timestamp,
    ) -> Result<CampaignDefinition, String> {
        let get_cell = |column| self.get_cell(cells, column);
        if cells.iter().skip(self.titles.len()).any(|cell| !cell.is_empty()) {
            return Err(message::row_too_wide());
        } else if let Some(column) = REQUIRED_COLUMNS.into_iter().find(|column| get_cell(*column).is_empty()) {
            return Err(message::cell_empty(column));
        }
        let parse_time_column = |column| self.parse_time_cell(cells, column, order, now);
        let duration_unit = match self.modifiers.get(&Column::PayWithin) {
            Some(Modifier::DurationUnit(unit)) => unit,
            _ => "",
        };
        let get_optional_cell = |column| Some(get_cell(column)).filter(|cell| !cell.is_empty());
        let draft = CampaignDraft {
            id: spreadsheet::parse_id_cell(get_cell(Column::Id))?,
            name: get_optional_cell(Column::Name).map(Into::into),
            item: get_optional_cell(Column::Item).map(spreadsheet::parse_id_cell).transpose()?,
            total: self.parse_total_cell(get_cell(Column::Total))?,
            buyer_limit: get_optional_cell(Column::BuyerLimit)
                .map_or(Ok(Units::ONE), |cell| if is_unlimited(cell) { Ok(Units::ZERO) } else { parse_count(cell) })?,
            pay_within: parse_duration_cell(get_cell(Column::PayWithin), duration_unit)?,
            starts: String::new(),
            ends: String::new(),
        };
        draft.into_definition_with_times(
            parse_time_column(Column::Starts)?,
            parse_time_column(Column::Ends)?,
            self.zone,
        )
    }
}

pub(super) fn read_campaigns(
    file: &ImportFile,
    zone: TimeZone,
    items: &BTreeMap<ItemId, Units>,
) -> Result<ImportedCampaigns> {
    let path = &file.path;
    let rows = read_rows(path, file.encoding)?;
    let build_line_error =
        |(line, error): (u64, String)| Error::invalid_input(message::import_line(path.display(), line, error));
    let (heading_index, _) =
        find_headings(&rows).ok_or_else(|| Error::invalid_input(message::no_headings(path.display())))?;
    let (heading_line, titles) = &rows[heading_index];
    let data_rows: Vec<_> = rows[heading_index + 1..].iter().filter(|(_, cells)| cells != titles).collect();
    let ColumnMapping { indexes, modifiers, notes } = map_columns(titles, &data_rows, &file.ignored_columns)
        .map_err(|error| build_line_error((*heading_line, error)))?;
    let table = Table { titles, indexes, modifiers, zone, rows: data_rows };
    if !(1..=MAX_CAMPAIGN_COUNT).contains(&table.rows.len()) {
        return Err(Error::invalid_input(message::import_size(
            path.display(),
            i18n::format_number(table.rows.len()),
            i18n::format_number(MAX_CAMPAIGN_COUNT),
        )));
    }

    let order = table.infer_date_order().map_err(build_line_error)?;
    let now = Timestamp::now();
    if let Some((line, _)) = rows[..heading_index].iter().find(|(_, cells)| table.parse_row(cells, order, now).is_ok())
    {
        return Err(build_line_error((*line, message::above_headings())));
    }
    let mut definitions = Vec::new();
    let mut lines_by_id = HashMap::new();
    for (line, cells) in &table.rows {
        let definition = table.parse_row(cells, order, now).map_err(|error| build_line_error((*line, error)))?;
        if let Some(first) = lines_by_id.insert(definition.id.clone(), *line) {
            return Err(build_line_error((*line, message::id_repeated(&definition.id, first))));
        }
        definitions.push(definition);
    }
    for (definition, (line, _)) in definitions.iter().zip(&table.rows) {
        if let Some(item) = definition.item.as_ref().filter(|item| !items.contains_key(*item)) {
            return Err(build_line_error((*line, message::no_such_item(item))));
        }
    }
    Ok(ImportedCampaigns { definitions, notes })
}
