//! Decodes the columns of a configured query, with errors that name the query and the column.

use crate::domain::{TimeZone, Timestamp, Units};
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, config as message};
use crate::stores::sql::{Cell, IdType, Row};

/// Maximum display width of a value in an error message.
const MAX_VALUE_WIDTH: usize = 40;

/// One column of one row of a mapped query. Its errors name the query and the column.
pub struct Column<'a> {
    query: &'static str,
    name: &'a str,
    pub cell: Cell<'a>,
}

impl<'a> Column<'a> {
    /// Reads the column at `index` of `row`. With `None`, for a column that the query does not return, the value is
    /// NULL.
    pub fn read(query: &'static str, name: &'a str, row: Row<'a>, index: Option<usize>) -> Result<Self> {
        match index.map_or(Ok(Cell::Null), |index| row.get_cell(index)) {
            Ok(cell) => Ok(Self { query, name, cell }),
            Err(reason) => Err(Error::invalid_input(message::bad_column(query, name, reason))),
        }
    }

    /// Builds the error for an invalid value. If the value is NULL, the error says so instead of `reason`.
    pub fn build_error(&self, reason: String) -> Error {
        let reason = if self.cell == Cell::Null { message::is_null() } else { reason };
        Error::invalid_input(message::bad_column(self.query, self.name, reason))
    }

    /// Returns the value as text, truncated for an error message.
    pub fn format_value(&self) -> String {
        i18n::truncate_to_width(&self.cell.to_text(), MAX_VALUE_WIDTH).into_owned()
    }

    /// Decodes an id. The result may borrow from `buffer`.
    pub fn decode_id<'b>(&'b self, buffer: &'b mut Vec<u8>) -> Result<(&'b [u8], IdType)> {
        self.cell.encode_id(buffer).ok_or_else(|| self.build_error(message::not_an_id()))
    }

    pub fn decode_id_text(&self) -> Result<(String, IdType)> {
        let mut buffer = Vec::new();
        let (id, id_type) = self.decode_id(&mut buffer)?;
        Ok((str::from_utf8(id).map_err(|_| self.build_error(message::not_an_id()))?.to_owned(), id_type))
    }

    pub fn decode_units(&self) -> Result<Units> {
        let units = self.cell.to_integer().map(Units).filter(|units| units.abs() <= Units::MAX);
        units.ok_or_else(|| self.build_error(message::not_units(self.format_value())))
    }

    pub fn decode_timestamp(&self, zone: Option<TimeZone>) -> Result<Timestamp> {
        let time = self.cell.to_time().ok_or_else(|| self.build_error(message::not_a_time(self.format_value())))?;
        time.to_timestamp(zone).ok_or_else(|| self.build_error(message::zone_needed()))
    }

    /// Returns `None` for NULL, and otherwise the result of `decode`.
    pub fn decode_optional<T>(&self, decode: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        if self.cell == Cell::Null { Ok(None) } else { decode(self).map(Some) }
    }
}

/// Returns a function that adds the config `key` of a query to an error with which the server rejected that query.
pub fn add_config_key_context(key: &str) -> impl Fn(Error) -> Error {
    move |error| match error.kind {
        ErrorKind::StatementRejected | ErrorKind::PermissionDenied => {
            error.with_context(|error| message::query_failed(key, error))
        }
        _ => error,
    }
}
