//! Parses tables from delimited text or XLSX workbooks, and undoes the formatting that spreadsheets apply to ids.

use std::io::{self, Cursor, Read};
use std::path::Path;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use encoding_rs::Encoding;

use crate::config::{TextEncoding, decode_text, read_bytes};
use crate::error::{Error, Result};
use crate::i18n::{self, native as message};

/// A spreadsheet keeps this many digits of a number, and turns the rest into zeros.
pub const SPREADSHEET_PRECISION_DIGITS: usize = 15;
/// This limit and the next two bound memory: a small workbook can decompress to any size and address any cell.
const MAX_UNCOMPRESSED_MEGABYTES: u64 = 64;
const MAX_COLUMN_COUNT: u32 = 256;
const MAX_CELL_COUNT: usize = 500_000;
/// In ascending order of preference.
const SEPARATORS: [u8; 4] = *b"|\t;,";

pub fn is_digits(text: &str) -> bool {
    crate::domain::ids::is_number(text.as_bytes())
}

pub fn exceeds_spreadsheet_precision(id: &str) -> bool {
    id.len() > SPREADSHEET_PRECISION_DIGITS && is_digits(id)
}

/// Whether `id` is a number that has only zeros after its first `SPREADSHEET_PRECISION_DIGITS` digits.
pub fn has_rounded_suffix(id: &str) -> bool {
    exceeds_spreadsheet_precision(id) && id[SPREADSHEET_PRECISION_DIGITS..].bytes().all(|byte| byte == b'0')
}

pub fn is_scientific_notation(id: &str) -> bool {
    id.to_lowercase()
        .split_once("e+")
        .is_some_and(|(mantissa, exponent)| is_digits(&mantissa.replace(['.', ','], "")) && is_digits(exponent))
}

/// Removes the thousands separators from a number such as `1,234,567`. Returns `None` if `id` is not grouped, and for
/// `1.000`, which may mean 1.
pub fn strip_digit_grouping(id: &str) -> Option<String> {
    let separator = id
        .chars()
        .find(|character| !character.is_ascii_digit())
        .filter(|separator| ",. '\u{a0}\u{202f}".contains(*separator))?;
    let groups: Vec<_> = id.split(separator).collect();
    let is_grouped = groups.iter().all(|group| is_digits(group))
        && groups[0].len() <= 3
        && groups[1..].iter().all(|group| group.len() == 3);
    (is_grouped && groups[1..] != ["000"]).then(|| groups.concat())
}

/// Removes the quoting, zero decimals and digit grouping that spreadsheets add to an id. Returns the id, and whether
/// its quoting marked it as text.
pub fn normalize_id(cell: &str) -> (String, bool) {
    let unquoted = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).or(cell.strip_prefix(['\'', '`']));
    let id = unquoted.unwrap_or(cell).trim();
    let integer_part = [".0", ".00", ",0", ",00"]
        .iter()
        .find_map(|zeros| id.strip_suffix(zeros))
        .filter(|integer_part| is_digits(integer_part) || strip_digit_grouping(integer_part).is_some());
    let id = integer_part.unwrap_or(id);
    (strip_digit_grouping(id).unwrap_or_else(|| id.to_owned()), unquoted.is_some())
}

/// Converts `cell` to lowercase and keeps only its letters and digits.
pub fn normalize_header(cell: &str) -> String {
    cell.to_lowercase().chars().filter(|character| character.is_alphanumeric()).collect()
}

/// The non-empty rows of a table, each with its line number.
pub type Rows = Vec<(u64, Vec<String>)>;

/// Parses the non-empty rows of `source` lazily, each with its line number.
pub fn parse_rows(source: &str, separator: u8) -> impl Iterator<Item = (u64, Vec<String>)> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(source.as_bytes());
    let mut line = 1;
    let mut counted_offset = 0;
    let parse_record = move |record: csv::StringRecord| {
        // The reader's own position is before any empty lines that it skipped.
        let position = record.position().map_or(counted_offset, |position| position.byte() as usize);
        let start = source.len() - source[position..].trim_start_matches(['\r', '\n']).len();
        line += source[counted_offset..start].matches('\n').count() as u64;
        counted_offset = start;
        let cells = record.iter().map(|cell| {
            cell.trim_matches(|character: char| character.is_whitespace() || character == '"' && !cell.starts_with('='))
        });
        (line, cells.map(String::from).collect::<Vec<_>>())
    };
    let is_content = |cells: &[String]| {
        cells.iter().any(|cell| !cell.is_empty()) && !cells[0].starts_with("# ") && !cells[0].starts_with("sep=")
    };
    // A flexible reader of valid UTF-8 in memory returns no errors.
    reader.into_records().map_while(Result::ok).map(parse_record).filter(move |(_, cells)| is_content(cells))
}

/// Returns the normalized id in `cell`. Fails if a spreadsheet may have rounded it.
pub fn parse_id_cell(cell: &str) -> Result<String, String> {
    match normalize_id(cell) {
        (id, false) if is_scientific_notation(&id) || has_rounded_suffix(&id) => Err(message::id_rounded(cell)),
        (id, _) => Ok(id),
    }
}

/// Returns the separator under which `score_rows` rates the first rows of `source` highest.
pub fn detect_separator(source: &str, score_rows: impl Fn(&Rows) -> Option<usize>) -> u8 {
    let sample = &source[..source.floor_char_boundary(1 << 16)];
    let score_separator = |separator: &u8| {
        let rows: Rows = parse_rows(sample, *separator).collect();
        (score_rows(&rows), rows.iter().filter(|(_, cells)| cells.len() > 1).count())
    };
    SEPARATORS.into_iter().max_by_key(score_separator).unwrap_or(b',')
}

/// Decodes a delimited text file and normalizes its line endings. Fails above `max_cell_count`, because a parsed cell
/// takes many times the memory of its text.
pub fn decode_table(
    bytes: &[u8],
    path: &Path,
    encoding: Option<&'static Encoding>,
    max_cell_count: usize,
) -> Result<String> {
    let source = decode_text(bytes, path, TextEncoding::FromFlag(encoding))?.replace("\r\n", "\n").replace('\r', "\n");
    let mut cell_ends = source.bytes().filter(|byte| *byte == b'\n' || SEPARATORS.contains(byte));
    if cell_ends.nth(max_cell_count).is_some() {
        return Err(Error::invalid_input(i18n::file::too_many_cells(
            path.display(),
            i18n::format_number(max_cell_count),
        )));
    }
    Ok(source)
}

fn format_cell(value: &DataRef<'_>) -> String {
    match value {
        DataRef::Float(number) if number.abs() >= 1e15 => format!("{number:e}").replace('e', "E+"),
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            format!("{:.0}s", time.as_f64() * 86_400.0)
        }
        // XLSX stores a time as a fraction of a day, so it is rounded to the nearest second.
        DataRef::DateTime(time) => time.as_datetime().map_or_else(
            || time.to_string(),
            |date_time| (date_time + std::time::Duration::from_millis(500)).format("%Y-%m-%d %H:%M:%S").to_string(),
        ),
        other => calamine::Data::from(other.clone()).to_string().trim().into(),
    }
}

fn format_size_error() -> String {
    message::workbook_too_large(MAX_UNCOMPRESSED_MEGABYTES, i18n::format_number(MAX_CELL_COUNT))
}

/// Fails if the ZIP archive in `bytes` decompresses to more than `MAX_UNCOMPRESSED_MEGABYTES`.
fn validate_uncompressed_size(bytes: &[u8]) -> Result<(), String> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(|cause| cause.to_string())?;
    let mut remaining_bytes = MAX_UNCOMPRESSED_MEGABYTES << 20;
    for index in 0..archive.len() {
        // The sizes that an archive declares may be false, so each entry is decompressed.
        let entry = archive.by_index(index).map_err(|cause| cause.to_string())?;
        let size =
            io::copy(&mut entry.take(remaining_bytes + 1), &mut io::sink()).map_err(|cause| cause.to_string())?;
        remaining_bytes = remaining_bytes.checked_sub(size).ok_or_else(format_size_error)?;
    }
    Ok(())
}

/// Returns the name and the rows of each visible worksheet.
fn parse_workbook(bytes: Vec<u8>) -> Result<Vec<(String, Rows)>, String> {
    validate_uncompressed_size(&bytes)?;
    let format_error = |cause: XlsxError| cause.to_string();
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(format_error)?;
    let mut tables = Vec::new();
    let mut cell_count = 0;
    let visible_sheets = workbook
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet);
    for name in visible_sheets.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        let mut reader = workbook.worksheet_cells_reader(&name).map_err(format_error)?;
        let mut rows = Rows::new();
        while let Some(cell) = reader.next_cell().map_err(format_error)? {
            let (row, column) = cell.get_position();
            let value = format_cell(cell.get_value());
            if value.is_empty() || column >= MAX_COLUMN_COUNT {
                continue;
            } else if rows.last().is_none_or(|(line, _)| *line != u64::from(row) + 1) {
                rows.push((u64::from(row) + 1, Vec::new()));
            }
            if let Some((_, cells)) = rows.last_mut() {
                // Padding cells count toward the limit, and so does every 32 bytes of text.
                cell_count += (column as usize + 1).saturating_sub(cells.len()) + value.len() / 32;
                cells.resize(cells.len().max(column as usize + 1), String::new());
                cells[column as usize] = value;
            }
            if cell_count > MAX_CELL_COUNT {
                return Err(format_size_error());
            }
        }
        tables.push((name, rows));
    }
    Ok(tables)
}

/// Returns the name and the rows of each visible worksheet, or one unnamed table for a text file. `score_rows` selects
/// the separator of a text file, as in [`detect_separator`].
pub fn read_tables(
    path: &Path,
    max_megabytes: u64,
    encoding: Option<&'static Encoding>,
    score_rows: impl Fn(&Rows) -> Option<usize>,
) -> Result<Vec<(String, Rows)>> {
    let bytes = read_bytes(path, max_megabytes)?;
    if bytes.starts_with(b"PK\x03\x04") {
        return parse_workbook(bytes)
            .map_err(|cause| Error::invalid_input(message::bad_workbook(path.display(), cause)));
    }
    let source = decode_table(&bytes, path, encoding, MAX_CELL_COUNT)?;
    Ok(vec![(String::new(), parse_rows(&source, detect_separator(&source, score_rows)).collect())])
}
