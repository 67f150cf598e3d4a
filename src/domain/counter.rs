//! The Redis stock counter, and the decoding of stored values.

use super::{Timestamp, Units};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    /// The stored value. It can be negative, or count units sold instead of units remaining.
    pub raw: Units,
    /// The units that buyers can claim. Negative only in a shop that decrements first and adds the difference back.
    pub on_sale: Units,
    /// The units that a pause took off sale, or `None` if the campaign is not paused.
    pub parked: Option<Units>,
    pub expires_at: Option<Timestamp>,
}

impl Counter {
    /// Returns `on_sale` plus `parked`, the value that every stock equation uses.
    pub fn units(&self) -> Units {
        self.on_sale + self.parked.unwrap_or_default()
    }
}

/// The result of reading a counter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum CounterState {
    Present(Counter),
    #[default]
    Missing,
    /// The counter is a field of a hash that does not exist. Only the shop may create that hash.
    HashMissing,
    Unreadable(UndecodableKey),
    /// The counter stores units sold and the total is unknown, so the remaining units cannot be computed.
    NeedsTotal(Units),
}

impl CounterState {
    pub fn as_present(&self) -> Option<&Counter> {
        match self {
            Self::Present(counter) => Some(counter),
            _ => None,
        }
    }

    pub fn units(&self) -> Option<Units> {
        self.as_present().map(Counter::units)
    }

    pub fn raw(&self) -> Option<Units> {
        match self {
            Self::NeedsTotal(raw) => Some(*raw),
            other => other.as_present().map(|counter| counter.raw),
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing | Self::HashMissing)
    }
}

/// A Redis key whose name or value cannot be decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UndecodableKey {
    pub key: String,
    pub cause: DecodeError,
}

/// Why a Redis key or value cannot be decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DecodeError {
    WrongType,
    JavaKey,
    JavaValue,
    QuotedKey,
    QuotedValue,
    NotAnInteger,
    NotText,
    NotAClaim,
    /// The holders format buyer ids differently from the ledger.
    MemberFormat {
        member: String,
        buyer: String,
    },
    /// A holder's value is too large to be a number of units.
    NotUnits {
        buyer: String,
        value: Units,
    },
}

/// The header of a Java object serialization stream.
pub const JAVA_MAGIC: &[u8] = b"\xAC\xED\x00\x05";

/// Parses `value` as strictly as Redis's `DECR` does, up to a magnitude of `Units::MAX`. The error names the
/// serializer, if one is detected.
pub fn parse_stored_units(value: &[u8]) -> Result<Units, DecodeError> {
    let number = str::from_utf8(value).ok().and_then(|text| {
        text.parse::<i64>().ok().filter(|number| number.to_string() == text && Units(*number).abs() <= Units::MAX)
    });
    number.map(Units).ok_or_else(|| detect_serializer(value).unwrap_or(DecodeError::NotAnInteger))
}

/// Returns an error if `value` is Java-serialized, quoted or not UTF-8, and so cannot be a plain number or id.
pub fn detect_serializer(value: &[u8]) -> Option<DecodeError> {
    match value {
        _ if value.starts_with(JAVA_MAGIC) => Some(DecodeError::JavaValue),
        [b'"', .., b'"'] => Some(DecodeError::QuotedValue),
        _ => str::from_utf8(value).is_err().then_some(DecodeError::NotText),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parser_accepts_only_canonical_integers() {
        assert_eq!(parse_stored_units(b"-500"), Ok(Units(-500)));
        assert_eq!(parse_stored_units(b"\"100\""), Err(DecodeError::QuotedValue));
        assert_eq!(parse_stored_units(b"\xAC\xED\x00\x05sr"), Err(DecodeError::JavaValue));
        for value in ["100.0", "010", "+1", " 1", "", "-0"] {
            assert_eq!(parse_stored_units(value.as_bytes()), Err(DecodeError::NotAnInteger), "{value:?}");
        }
    }
}
