//! Values for statements, typed so that each server compares them exactly and can use its indexes.

use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::mysql::MySqlArguments;
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgTypeInfo, PgTypeKind};
use sqlx::sqlite::SqliteArguments;
use sqlx::types::{Decimal, Uuid};
use sqlx::{Arguments, Encode, Postgres, Type, TypeInfo};

use crate::i18n::store as message;

type EncodeResult = Result<(), BoxDynError>;

/// How a column stores the ids that flashops handles as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IdType {
    /// MySQL would compare it with text as a double, which rounds ids above 2^53.
    Number,
    #[default]
    Text,
    BinaryUuid,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Param {
    Null,
    Int(i64),
    Text(String),
    /// An id that its column cannot hold is bound as NULL, and so matches nothing.
    Id(String, IdType),
    /// Becomes `(?, ?, …)`.
    List(Vec<Param>),
}

impl From<&str> for Param {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<crate::domain::Units> for Param {
    fn from(units: crate::domain::Units) -> Self {
        Self::Int(units.0)
    }
}

impl<T: Into<Self>> From<Option<T>> for Param {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

fn parse_uuid_bytes(id: &str) -> Option<Vec<u8>> {
    id.parse::<Uuid>().ok().map(|uuid| uuid.as_bytes().to_vec())
}

/// Text that is declared as `type_info`, such as an enum. An uncached statement is parsed again with the declared
/// types, and TEXT would compare differently or not at all.
struct TypedText<'a> {
    text: Option<String>,
    type_info: &'a PgTypeInfo,
}

impl Type<Postgres> for TypedText<'_> {
    fn type_info() -> PgTypeInfo {
        <str as Type<Postgres>>::type_info()
    }
}

impl Encode<'_, Postgres> for TypedText<'_> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        Encode::<Postgres>::encode_by_ref(&self.text, buffer)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(self.type_info.clone())
    }
}

impl Param {
    pub(super) fn add_to_mysql(&self, arguments: &mut MySqlArguments) -> EncodeResult {
        match self {
            Self::Null | Self::List(_) => arguments.add(None::<i64>),
            Self::Int(number) => arguments.add(number),
            Self::Text(text) | Self::Id(text, IdType::Text) => arguments.add(text),
            Self::Id(id, IdType::BinaryUuid) => arguments.add(parse_uuid_bytes(id)),
            Self::Id(id, IdType::Number) => match (id.parse::<i64>(), id.parse::<u64>()) {
                (Ok(signed), _) => arguments.add(signed),
                (_, Ok(unsigned)) => arguments.add(unsigned),
                _ => arguments.add(Decimal::from_str_exact(id).ok()),
            },
        }
    }

    pub(super) fn add_to_sqlite(&self, arguments: &mut SqliteArguments) -> EncodeResult {
        match self {
            Self::Null | Self::List(_) => arguments.add(None::<i64>),
            Self::Int(number) => arguments.add(number),
            Self::Text(text) | Self::Id(text, IdType::Text) => arguments.add(text),
            Self::Id(id, IdType::BinaryUuid) => arguments.add(parse_uuid_bytes(id)),
            // A SQLite column may hold numbers in some rows and text in others.
            Self::Id(id, IdType::Number) => match id.parse::<i64>() {
                Ok(number) => arguments.add(number),
                Err(_) => arguments.add(id),
            },
        }
    }

    /// PostgreSQL has no implicit conversions, so the value is encoded as `expected_type`, which the server inferred.
    pub(super) fn add_to_postgres(&self, arguments: &mut PgArguments, expected_type: &PgTypeInfo) -> EncodeResult {
        let text = match self {
            Self::Null | Self::List(_) => None,
            Self::Int(number) => Some(number.to_string()),
            Self::Text(text) | Self::Id(text, _) => Some(text.clone()),
        };
        macro_rules! add_as {
            ($type:ty) => {{
                let value = text.as_deref().and_then(|text| text.parse::<$type>().ok());
                match self {
                    Self::Int(number) if value.is_none() => {
                        Err(message::out_of_range(number, expected_type.name()).into())
                    }
                    _ => arguments.add(value),
                }
            }};
        }
        match (expected_type.kind(), expected_type.name()) {
            (PgTypeKind::Domain(base), _) => self.add_to_postgres(arguments, base),
            (_, "INT2") => add_as!(i16),
            (_, "INT4") => add_as!(i32),
            (_, "INT8") => add_as!(i64),
            (_, "FLOAT4") => add_as!(f32),
            (_, "FLOAT8") => add_as!(f64),
            (_, "NUMERIC") => add_as!(Decimal),
            (_, "UUID") => add_as!(Uuid),
            (_, "BYTEA") if matches!(self, Self::Id(_, IdType::BinaryUuid)) => {
                arguments.add(text.as_deref().and_then(parse_uuid_bytes))
            }
            _ => arguments.add(TypedText { text: text.filter(|text| !text.contains('\0')), type_info: expected_type }),
        }
    }
}
