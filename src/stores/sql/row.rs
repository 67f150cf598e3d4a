//! Decodes result columns whose SQL types are known only at run time.

use std::borrow::Cow;
use std::io::Write;

use sqlx::error::BoxDynError;
use sqlx::mysql::{MySqlRow, MySqlValueRef};
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgRow, PgTypeKind, PgValueRef};
use sqlx::sqlite::{SqliteRow, SqliteValueRef};
use sqlx::types::{Decimal, Uuid};
use sqlx::{Column, Decode, MySql, Postgres, Row as _, Sqlite, Type, TypeInfo, ValueRef};

use super::IdType;
use crate::domain::time::{NaiveDate, NaiveDateTime, StoredTime};
use crate::domain::{TimeZone, Timestamp};
use crate::i18n::store as message;

const PG_INT8: Oid = Oid(20);
const PG_INT2: Oid = Oid(21);
const PG_INT4: Oid = Oid(23);
const PG_TEXT: Oid = Oid(25);
const PG_VARCHAR: Oid = Oid(1043);

#[derive(Clone, Copy)]
pub enum Row<'a> {
    /// With the session's zone, in which MySQL sends TIMESTAMP columns.
    MySql(&'a MySqlRow, TimeZone),
    Postgres(&'a PgRow),
    Sqlite(&'a SqliteRow),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Integer(i128),
    /// A number with a fraction.
    Fraction(f64),
    Text(&'a [u8]),
    Uuid(Uuid, IdType),
    Time(StoredTime),
}

/// The fast path for the types of which a scan reads millions. Moving the larger [`Cell`] costs more than decoding.
#[derive(Clone, Copy)]
pub enum PrimitiveCell<'a> {
    Integer(i64),
    Text(&'a [u8]),
}

impl<'a> Row<'a> {
    /// The column names in lower case.
    pub fn list_column_names(self) -> Vec<String> {
        match self {
            Self::MySql(row, _) => list_column_names(row.columns()),
            Self::Postgres(row) => list_column_names(row.columns()),
            Self::Sqlite(row) => list_column_names(row.columns()),
        }
    }

    /// Decodes a PostgreSQL integer or text column. For `None`, the caller must decode the column as a [`Cell`].
    #[inline]
    pub fn get_primitive(self, index: usize) -> Option<PrimitiveCell<'a>> {
        let Self::Postgres(row) = self else { return None };
        let Ok(value) = &row.try_get_raw(index) else { return None };
        // Rows come from prepared statements, and so in binary.
        let bytes = value.as_bytes().ok()?;
        Some(match row.columns().get(index)?.type_info().oid()? {
            PG_INT8 => PrimitiveCell::Integer(i64::from_be_bytes(bytes.try_into().ok()?)),
            PG_INT4 => PrimitiveCell::Integer(i32::from_be_bytes(bytes.try_into().ok()?).into()),
            PG_INT2 => PrimitiveCell::Integer(i16::from_be_bytes(bytes.try_into().ok()?).into()),
            PG_TEXT | PG_VARCHAR => PrimitiveCell::Text(bytes),
            _ => return None,
        })
    }

    /// Decodes the column at `index`. The error is the reason why it cannot be decoded.
    pub fn get_cell(self, index: usize) -> Result<Cell<'a>, String> {
        let decode = || match (self.get_primitive(index), self) {
            (Some(PrimitiveCell::Integer(number)), _) => Ok(Cell::Integer(number.into())),
            (Some(PrimitiveCell::Text(text)), _) => Ok(Cell::Text(text)),
            (None, Self::MySql(row, zone)) => decode_mysql_value(row.try_get_raw(index)?, zone),
            (None, Self::Postgres(row)) => decode_postgres_value(row.try_get_raw(index)?),
            (None, Self::Sqlite(row)) => decode_sqlite_value(row.try_get_raw(index)?),
        };
        decode().map_err(|cause: BoxDynError| cause.to_string())
    }

    /// The column as text, or `None` if it is NULL or undecodable. For built-in queries, whose types are known.
    pub fn get_text(self, index: usize) -> Option<String> {
        self.get_cell(index).ok().filter(|cell| *cell != Cell::Null).map(|cell| cell.to_text().into_owned())
    }

    /// The bytes of a text column, or `None` for any other value.
    pub fn get_bytes(self, index: usize) -> Option<&'a [u8]> {
        if let Some(PrimitiveCell::Text(text)) = self.get_primitive(index) {
            return Some(text);
        }
        if let Ok(Cell::Text(text)) = self.get_cell(index) { Some(text) } else { None }
    }

    /// The column as an integer, or `None` if it is not one that fits in `i64`.
    pub fn get_integer(self, index: usize) -> Option<i64> {
        match self.get_primitive(index) {
            Some(PrimitiveCell::Integer(number)) => Some(number),
            _ => self.get_cell(index).ok()?.to_integer(),
        }
    }
}

pub(super) fn list_column_names(columns: &[impl Column]) -> Vec<String> {
    columns.iter().map(|column| column.name().to_lowercase()).collect()
}

impl Cell<'_> {
    pub fn to_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => (*number).try_into().ok(),
            Self::Text(text) => str::from_utf8(text).ok()?.trim().parse().ok(),
            _ => None,
        }
    }

    pub fn to_time(&self) -> Option<StoredTime> {
        match self {
            Self::Time(time) => Some(*time),
            Self::Integer(_) => self.to_integer().map(Timestamp::from_epoch).map(StoredTime::Absolute),
            Self::Fraction(seconds) => Some(StoredTime::Absolute(Timestamp::from_epoch(*seconds as i64))),
            Self::Text(text) => StoredTime::parse(str::from_utf8(text).ok()?),
            Self::Null | Self::Uuid(..) => None,
        }
    }

    /// The id as Redis stores it, and its column type. Reusing `buffer` avoids an allocation for each row.
    pub fn encode_id<'b>(&'b self, buffer: &'b mut Vec<u8>) -> Option<(&'b [u8], IdType)> {
        buffer.clear();
        let id_type = match self {
            Self::Text(text) => return Some((text, IdType::Text)),
            Self::Integer(number) => {
                let mut digits = itoa::Buffer::new();
                // Formatting a `u64` is several times faster than formatting an `i128`.
                let digits = match u64::try_from(*number) {
                    Ok(number) => digits.format(number),
                    Err(_) => digits.format(*number),
                };
                buffer.write_all(digits.as_bytes()).map(|()| IdType::Number)
            }
            Self::Uuid(uuid, id_type) => write!(buffer, "{uuid}").map(|()| *id_type),
            Self::Null | Self::Fraction(_) | Self::Time(_) => return None,
        };
        Some((buffer, id_type.ok()?))
    }

    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "NULL".into(),
            Self::Integer(number) => number.to_string().into(),
            Self::Fraction(number) => number.to_string().into(),
            Self::Text(text) => String::from_utf8_lossy(text),
            Self::Uuid(uuid, _) => uuid.to_string().into(),
            Self::Time(StoredTime::Absolute(moment)) => moment.to_rfc3339().into(),
            Self::Time(StoredTime::Naive(naive_time)) => naive_time.to_string().into(),
        }
    }

    fn from_decimal(number: Decimal) -> Self {
        if number.is_integer() {
            Self::Integer(number.normalize().mantissa())
        } else {
            Self::Fraction(number.try_into().unwrap_or(f64::NAN))
        }
    }

    fn from_float(number: f64) -> Self {
        // From 2^53 on, a double may already have lost digits.
        if number.fract() == 0.0 && number.abs() < 9_007_199_254_740_992.0 {
            Self::Integer(number as i128)
        } else {
            Self::Fraction(number)
        }
    }

    fn from_binary(bytes: &[u8]) -> Cell<'_> {
        let is_text = |bytes| str::from_utf8(bytes).is_ok_and(|text| !text.contains(char::is_control));
        match Uuid::from_slice(bytes) {
            Ok(uuid) if !is_text(bytes) => Cell::Uuid(uuid, IdType::BinaryUuid),
            _ => Cell::Text(bytes),
        }
    }
}

fn build_naive_time_cell(naive_time: impl Into<NaiveDateTime>) -> Cell<'static> {
    Cell::Time(StoredTime::Naive(naive_time.into()))
}

fn decode_mysql_value(value: MySqlValueRef<'_>, zone: TimeZone) -> Result<Cell<'_>, BoxDynError> {
    fn decode<'a, T: Decode<'a, MySql>>(value: MySqlValueRef<'a>) -> Result<T, BoxDynError> {
        T::decode(value)
    }
    if value.is_null() {
        return Ok(Cell::Null);
    }
    let kind = value.type_info().into_owned();
    Ok(match &kind {
        kind if <str as Type<MySql>>::compatible(kind) => Cell::Text(decode(value)?),
        kind if <u64 as Type<MySql>>::compatible(kind) => Cell::Integer(decode::<u64>(value)?.into()),
        kind if <i64 as Type<MySql>>::compatible(kind) => Cell::Integer(decode::<i64>(value)?.into()),
        kind if <[u8] as Type<MySql>>::compatible(kind) => Cell::from_binary(decode(value)?),
        kind => match kind.name() {
            "DECIMAL" => Cell::from_decimal(decode(value)?),
            "FLOAT" | "DOUBLE" => Cell::from_float(decode(value)?),
            "TIMESTAMP" => Cell::Time(StoredTime::Absolute(zone.to_timestamp(decode(value)?))),
            "DATETIME" => build_naive_time_cell(decode::<NaiveDateTime>(value)?),
            "DATE" => build_naive_time_cell(decode::<NaiveDate>(value)?),
            other => return Err(message::undecodable(other).into()),
        },
    })
}

fn decode_postgres_value(value: PgValueRef<'_>) -> Result<Cell<'_>, BoxDynError> {
    fn decode<'a, T: Decode<'a, Postgres>>(value: PgValueRef<'a>) -> Result<T, BoxDynError> {
        T::decode(value)
    }
    // The driver panics on times that chrono cannot hold, such as 'infinity'.
    fn convert_postgres_time(micros_since_2000: i64) -> Option<NaiveDateTime> {
        const UNIX_MILLIS_OF_2000: i64 = 946_684_800_000;
        Timestamp::checked_from_millis(micros_since_2000 / 1000 + UNIX_MILLIS_OF_2000).map(Timestamp::to_naive_utc)
    }
    if value.is_null() {
        return Ok(Cell::Null);
    }
    let kind = value.type_info().into_owned();
    Ok(match kind.name() {
        "NAME" | "citext" => Cell::Text(value.as_bytes()?),
        // CHAR(n) is padded with spaces that the shop never wrote.
        "CHAR" => Cell::Text(value.as_bytes()?.trim_ascii_end()),
        "BYTEA" => Cell::from_binary(value.as_bytes()?),
        "BOOL" => Cell::Integer(decode::<bool>(value)?.into()),
        "NUMERIC" => Cell::from_decimal(decode(value)?),
        "FLOAT4" => Cell::from_float(decode::<f32>(value)?.into()),
        "FLOAT8" => Cell::from_float(decode(value)?),
        "UUID" => Cell::Uuid(decode(value)?, IdType::Text),
        "TIMESTAMPTZ" => convert_postgres_time(decode(value)?)
            .map_or(Cell::Null, |naive_time| Cell::Time(StoredTime::Absolute(TimeZone::UTC.to_timestamp(naive_time)))),
        "TIMESTAMP" => convert_postgres_time(decode(value)?).map_or(Cell::Null, build_naive_time_cell),
        "DATE" => convert_postgres_time(decode::<i64>(value)?.saturating_mul(86_400_000_000))
            .map_or(Cell::Null, build_naive_time_cell),
        _ if matches!(kind.kind(), PgTypeKind::Enum(_)) => Cell::Text(value.as_bytes()?),
        other => return Err(message::undecodable(other).into()),
    })
}

fn decode_sqlite_value(value: SqliteValueRef<'_>) -> Result<Cell<'_>, BoxDynError> {
    fn decode<'a, T: Decode<'a, Sqlite>>(value: SqliteValueRef<'a>) -> Result<T, BoxDynError> {
        T::decode(value)
    }
    if value.is_null() {
        return Ok(Cell::Null);
    }
    let kind = value.type_info().into_owned();
    Ok(match kind.name() {
        "INTEGER" => Cell::Integer(decode::<i64>(value)?.into()),
        "REAL" => Cell::from_float(decode(value)?),
        "BLOB" => Cell::from_binary(decode(value)?),
        _ => Cell::Text(decode(value)?),
    })
}
