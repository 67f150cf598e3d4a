//! Writes to standard output and standard error. A closed pipe is not an error: the reader may exit early.

use std::io::{BufWriter, Write};

use serde_json::{Value, json};

use crate::error::Error;
use crate::i18n;

/// The output format of a command.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// Prints `lines` with control characters escaped. Returns false if standard output is closed.
pub fn print_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    let mut stdout = BufWriter::new(std::io::stdout().lock());
    lines
        .into_iter()
        .try_for_each(|line| writeln!(stdout, "{}", i18n::escape_control_characters(line.as_ref()).trim_end()))
        .and_then(|()| stdout.flush())
        .is_ok()
}

/// Prints `document` on one line. Returns false if standard output is closed.
pub fn print_json(document: &Value) -> bool {
    let line = crate::runtime::logging::escape_json_line(&document.to_string());
    writeln!(std::io::stdout().lock(), "{line}").is_ok()
}

pub fn print_to_stderr(line: &str) {
    // A failure to write to standard error cannot be reported anywhere.
    _ = writeln!(std::io::stderr(), "{}", i18n::escape_control_characters(line));
}

impl Output {
    /// Prints the result of a command as JSON or as text. Returns false if standard output is closed.
    pub fn print_result(
        self,
        build_document: impl FnOnce() -> Value,
        format_lines: impl FnOnce() -> Vec<String>,
    ) -> bool {
        if self.json { print_json(&build_document()) } else { print_lines(format_lines()) }
    }

    /// Prints lines that are not part of the result: to standard error with `--json`, else to standard output.
    pub fn print_diagnostics(self, lines: &[String]) {
        if self.json {
            lines.iter().for_each(|line| print_to_stderr(line));
        } else {
            print_lines(lines);
        }
    }

    pub fn print_error(self, error: &Error) {
        print_to_stderr(&i18n::labelled("flashops", error));
        if self.json {
            print_json(&json!({ "error": error.message }));
        }
    }
}

/// Returns `lines`, or the message from `format_placeholder` if `lines` is empty.
pub fn or_placeholder(lines: Vec<String>, format_placeholder: fn() -> String) -> Vec<String> {
    if lines.is_empty() { vec![format_placeholder()] } else { lines }
}

/// Aligns `rows` in columns under `headings`, which may be empty. Returns no lines if `rows` is empty.
pub fn format_table(headings: Vec<String>, rows: Vec<Vec<String>>) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    let heading_row = (!headings.is_empty()).then_some(headings);
    let rows: Vec<Vec<_>> = heading_row
        .into_iter()
        .chain(rows)
        .map(|row| row.iter().map(|cell| i18n::escape_control_characters(cell).into_owned()).collect())
        .collect();
    let widths: Vec<_> = (0..rows[0].len())
        .map(|column_index| rows.iter().map(|row| i18n::display_width(&row[column_index])).max().unwrap_or_default())
        .collect();
    let pad_cell =
        |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width - i18n::display_width(cell) + 2));
    rows.iter().map(|row| row.iter().zip(&widths).map(pad_cell).collect()).collect()
}
