//! Exports a reconcile result as CSV, XLSX or Markdown.

use std::io::{self, Write};
use std::path::Path;

use rust_xlsxwriter::{Format, Workbook, XlsxError};

use super::reconcile::Reconciliation;
use crate::domain::finding::Diagnosis;
use crate::domain::{Finding, Order, OrderId, TimeZone, Units};
use crate::error::{Error, Result};
use crate::files::write_atomically;
use crate::i18n::{self, label, op as message};

/// The row limit of an XLSX worksheet, minus the header row.
const MAX_SHEET_ROW_COUNT: usize = 1_048_575;
/// Below the limit of 32,767 characters in an XLSX cell.
const MAX_CELL_WIDTH: usize = 30_000;
/// Spreadsheets display a longer number in scientific notation.
const MAX_PLAIN_NUMBER_DIGITS: usize = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum ReportFormat {
    Csv,
    Xlsx,
    #[strum(serialize = "md", serialize = "markdown")]
    Markdown,
}

impl ReportFormat {
    /// Returns the format that the extension of `path` names.
    pub fn from_path(path: &Path) -> Result<Self> {
        let kind = path.extension().and_then(|extension| extension.to_str()?.parse().ok());
        kind.ok_or_else(|| Error::invalid_input(message::report_kind(path.display())))
    }
}

enum Cell {
    Text(String),
    Number(Option<Units>),
}

fn build_text_cell(text: impl ToString) -> Cell {
    Cell::Text(i18n::escape_control_characters(&text.to_string()).into_owned())
}

fn build_optional_cell(text: Option<impl ToString>) -> Cell {
    text.map_or(Cell::Text(String::new()), build_text_cell)
}

struct Table<'a> {
    title: String,
    headers: Vec<String>,
    rows: Box<dyn Iterator<Item = Vec<Cell>> + 'a>,
}

/// Includes muted findings: muting applies to the screen, and a report is a complete record.
fn list_findings(diagnosis: &Diagnosis) -> impl Iterator<Item = &Finding> {
    diagnosis.findings.iter().chain(&diagnosis.muted_findings)
}

fn build_balance_table<'a>(result: &'a Reconciliation, zone: TimeZone) -> Table<'a> {
    let build_row = move |diagnosis: &Diagnosis| {
        let ledger = diagnosis.ledger;
        let id = &diagnosis.campaign;
        let unit_counts = [
            ledger.and_then(|ledger| ledger.known_total),
            diagnosis.counter_units(),
            ledger.and_then(|ledger| ledger.remaining),
            ledger.map(|ledger| ledger.confirmed),
            ledger.map(|ledger| ledger.unpaid),
            ledger.map(|ledger| ledger.released),
        ];
        let incomplete_checks: Vec<_> =
            diagnosis.incomplete_checks.iter().map(|check| i18n::finding::unseen(check, id)).collect();
        let mut verdict = label::verdict(diagnosis.verdict());
        if !diagnosis.muted_findings.is_empty() {
            let kinds = diagnosis.muted_findings.iter().map(|finding| i18n::translate_identifier(finding.kind));
            verdict = i18n::finding::with_muted(verdict, i18n::format_list(kinds));
        }
        let leading_cells =
            [build_text_cell(id), build_optional_cell(diagnosis.name.as_ref()), build_text_cell(verdict)];
        leading_cells
            .into_iter()
            .chain(unit_counts.map(Cell::Number))
            .chain([
                build_text_cell(i18n::format_zoned_date_time(result.completed_at, zone)),
                build_text_cell(incomplete_checks.join(" ")),
            ])
            .collect()
    };
    use label::*;
    let headers = vec![
        campaign(),
        name(),
        verdict_heading(),
        total(),
        counter(),
        remaining(),
        confirmed(),
        unpaid(),
        released(),
        time(),
        not_seen(),
    ];
    Table { title: label::balance(), headers, rows: Box::new(result.diagnoses.iter().map(build_row)) }
}

fn build_findings_table<'a>(result: &'a Reconciliation, zone: TimeZone) -> Table<'a> {
    let rows = result.diagnoses.iter().flat_map(move |diagnosis| {
        list_findings(diagnosis).map(move |finding| {
            let repair = result.plan.find_repair(&diagnosis.campaign, finding.kind);
            let repair = repair.map_or_else(i18n::finding::muted_repair, i18n::finding::repair);
            let evidence = i18n::finding::evidence(finding, diagnosis, zone);
            let cause = i18n::finding::cause(finding);
            vec![
                build_text_cell(&diagnosis.campaign),
                build_text_cell(i18n::translate_identifier(finding.kind)),
                Cell::Number(Some(finding.units)),
                build_text_cell(evidence),
                build_text_cell(cause),
                build_text_cell(repair),
            ]
        })
    });
    use label::*;
    Table {
        title: label::findings(),
        headers: vec![campaign(), finding(), units(), evidence(), cause(), repair()],
        rows: Box::new(rows),
    }
}

fn build_affected_table<'a>(result: &'a Reconciliation, zone: TimeZone) -> Table<'a> {
    let rows = result.diagnoses.iter().flat_map(move |diagnosis| {
        list_findings(diagnosis).flat_map(move |finding| {
            let build_row = move |buyer, units, id: Option<&OrderId>, order: Option<&Order>| {
                let state = order.map(|order| label::order_state(order.state));
                let created_at =
                    order.and_then(|order| order.created_at).map(|at| i18n::format_zoned_date_time(at, zone));
                vec![
                    build_text_cell(&diagnosis.campaign),
                    build_text_cell(i18n::translate_identifier(finding.kind)),
                    Cell::Number(Some(units)),
                    build_text_cell(buyer),
                    build_optional_cell(id),
                    build_optional_cell(state),
                    build_optional_cell(created_at),
                ]
            };
            let claims =
                finding.claims.iter().map(move |claim| build_row(&claim.buyer, claim.units, claim.id.as_ref(), None));
            claims.chain(
                finding
                    .orders
                    .iter()
                    .map(move |order| build_row(&order.buyer, order.quantity, order.id.as_ref(), Some(order))),
            )
        })
    });
    use label::*;
    Table {
        title: label::affected(),
        headers: vec![campaign(), finding(), units(), buyer(), order(), state(), time()],
        rows: Box::new(rows),
    }
}

/// Formats `cell` for CSV. A leading apostrophe stops a spreadsheet from evaluating text as a formula, rounding it or
/// dropping its leading zeros.
fn format_csv_cell(cell: &Cell) -> String {
    match cell {
        Cell::Number(number) => number.map(|number| number.0.to_string()).unwrap_or_default(),
        Cell::Text(text) => {
            let is_preserved = text
                .parse::<u64>()
                .is_ok_and(|number| number.to_string() == *text && text.len() <= MAX_PLAIN_NUMBER_DIGITS);
            let is_numeric =
                text.trim().parse::<f64>().is_ok_and(|_| text.contains(|character: char| character.is_ascii_digit()));
            let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '\'', '＝', '＋', '－', '＠']);
            if is_formula || is_numeric && !is_preserved { format!("'{text}") } else { text.clone() }
        }
    }
}

/// Writes `tables` as one table, so that it can be filtered and parsed. The first column is each row's table title.
fn write_csv(tables: Vec<Table<'_>>, output: &mut impl Write) -> io::Result<()> {
    // Without the byte order mark, Excel reads UTF-8 as the local code page.
    output.write_all("\u{feff}".as_bytes())?;
    let mut headers = vec![label::part()];
    for header in tables.iter().flat_map(|table| &table.headers) {
        if !headers.contains(header) {
            headers.push(header.clone());
        }
    }
    let mut writer = csv::Writer::from_writer(output);
    writer.write_record(&headers)?;
    for table in tables {
        let column_indexes: Vec<_> = headers[1..]
            .iter()
            .map(|header| table.headers.iter().position(|table_header| table_header == header))
            .collect();
        for row in table.rows {
            let cells =
                column_indexes.iter().map(|index| index.map(|index| format_csv_cell(&row[index])).unwrap_or_default());
            writer.write_record([table.title.clone()].into_iter().chain(cells))?;
        }
    }
    writer.flush()
}

fn write_xlsx(tables: Vec<Table<'_>>, output: &mut (impl Write + Send)) -> Result<(), XlsxError> {
    let mut workbook = Workbook::new();
    let header_format = Format::new().set_bold();
    let text_format = Format::new().set_num_format("@");
    for table in tables {
        let sheet = workbook.add_worksheet_with_constant_memory()?.set_name(&table.title)?.set_freeze_panes(1, 0)?;
        for (column, header) in (0..).zip(&table.headers) {
            let is_long_text = [label::evidence(), label::cause(), label::repair(), label::not_seen()].contains(header);
            sheet.set_column_width(column, if is_long_text { 70 } else { 24 })?.write_string_with_format(
                0,
                column,
                header,
                &header_format,
            )?;
        }
        for (row, cells) in (1..).zip(table.rows) {
            for (column, cell) in (0..).zip(cells) {
                match cell {
                    Cell::Text(text) if !text.is_empty() => {
                        _ = sheet.write_string_with_format(
                            row,
                            column,
                            i18n::truncate_to_width(&text, MAX_CELL_WIDTH),
                            &text_format,
                        )?
                    }
                    Cell::Number(Some(number)) => _ = sheet.write_number(row, column, number.0 as f64)?,
                    Cell::Text(_) | Cell::Number(None) => {}
                }
            }
        }
    }
    workbook.save_to_writer(output)
}

fn format_markdown_cell(cell: &Cell) -> String {
    let text = match cell {
        Cell::Number(number) => return number.map(|number| number.to_string()).unwrap_or_default(),
        Cell::Text(text) => text,
    };
    let mut escaped = String::new();
    for (offset, character) in text.char_indices() {
        // An underscore inside a word is not Markdown emphasis.
        let is_within_word = text[..offset].ends_with(char::is_alphanumeric)
            && text[offset + character.len_utf8()..].starts_with(char::is_alphanumeric);
        match character {
            '<' => escaped.push_str("&lt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if is_within_word => escaped.push('_'),
            '\\' | '|' | '*' | '_' | '`' | '[' | ']' | '~' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

fn write_markdown(tables: Vec<Table<'_>>, output: &mut impl Write) -> io::Result<()> {
    writeln!(output, "# {}", label::report_title())?;
    for table in tables {
        writeln!(
            output,
            "\n## {}\n\n| {} |\n|{}",
            table.title,
            table.headers.join(" | "),
            "---|".repeat(table.headers.len())
        )?;
        for row in table.rows {
            writeln!(output, "| {} |", row.iter().map(format_markdown_cell).collect::<Vec<_>>().join(" | "))?;
        }
    }
    Ok(())
}

/// Writes `result` to `path`, with times in `zone`. Returns the message for the operator.
pub fn write_report(path: &Path, result: &Reconciliation, zone: TimeZone) -> Result<String> {
    let kind = ReportFormat::from_path(path)?;
    let row_count: usize =
        result.diagnoses.iter().flat_map(list_findings).map(|finding| finding.buyers().count()).sum();
    if kind == ReportFormat::Xlsx && row_count > MAX_SHEET_ROW_COUNT {
        return Err(Error::failed(message::report_too_long(i18n::format_number(row_count))));
    }
    let tables =
        vec![build_balance_table(result, zone), build_findings_table(result, zone), build_affected_table(result, zone)];
    write_atomically(path, |output| match kind {
        ReportFormat::Csv => write_csv(tables, output),
        ReportFormat::Xlsx => write_xlsx(tables, output).map_err(io::Error::other),
        ReportFormat::Markdown => write_markdown(tables, output),
    })?;
    Ok(message::report_written(path.display()))
}
