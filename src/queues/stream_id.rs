//! The id of a Redis Stream entry.

use std::fmt;
use std::time::Duration;

use crate::domain::Timestamp;

/// Ids are ordered as their entries are in the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    unix_millis: u64,
    sequence: u64,
}

impl StreamId {
    /// `0-0`, which precedes every entry.
    pub(super) const MIN: Self = Self { unix_millis: 0, sequence: 0 };

    /// Returns `None` unless `text` is `MILLISECONDS-SEQUENCE`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (unix_millis, sequence) = text.split_once('-')?;
        Some(Self { unix_millis: unix_millis.parse().ok()?, sequence: sequence.parse().ok()? })
    }

    /// The smallest id that is greater than this one.
    pub(super) fn next(self) -> Self {
        match self.sequence.checked_add(1) {
            Some(sequence) => Self { sequence, ..self },
            None => Self { unix_millis: self.unix_millis.saturating_add(1), sequence: 0 },
        }
    }

    /// The time since the entry was added, or `None` if the id is too large to be a timestamp.
    pub(super) fn compute_age(self) -> Option<Duration> {
        Some(Timestamp::now().duration_since(Timestamp::from_millis(self.unix_millis.try_into().ok()?)))
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.unix_millis, self.sequence)
    }
}
