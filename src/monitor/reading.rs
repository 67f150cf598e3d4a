//! The latest value from a source, with its freshness.

use std::time::Duration;

use serde::Serialize;

use crate::domain::Timestamp;
use crate::error::{ErrorKind, Result};
use crate::i18n::label;

/// How long a reading can be overdue before it is stale.
const STALENESS_TOLERANCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Freshness {
    /// No read has completed yet.
    Pending,
    Fresh,
    Stale,
    Failed,
    Unsupported,
}

impl Freshness {
    pub fn label(self) -> String {
        match self {
            Self::Pending => label::pending(),
            Self::Fresh => label::fresh(),
            Self::Stale => label::stale(),
            Self::Failed => label::failed(),
            Self::Unsupported => label::unsupported(),
        }
    }
}

/// The last value read from a source. A failed read records its error and keeps the value.
#[derive(Clone, Debug)]
pub struct Reading<T> {
    pub value: Option<T>,
    /// The error message of the last read, if it failed.
    pub error: Option<String>,
    taken_at: Option<Timestamp>,
    due_at: Timestamp,
    is_unsupported: bool,
}

impl<T> Default for Reading<T> {
    fn default() -> Self {
        Self { value: None, error: None, taken_at: None, due_at: Timestamp::default(), is_unsupported: false }
    }
}

impl<T> Reading<T> {
    /// Records the `result` of a read at time `at`. The next read is due after `next_in`.
    pub fn record_result(&mut self, result: Result<T>, at: Timestamp, next_in: Duration) {
        match result {
            Ok(value) => {
                *self = Self {
                    value: Some(value),
                    error: None,
                    taken_at: Some(at),
                    due_at: at + next_in,
                    is_unsupported: false,
                }
            }
            Err(error) => self.error = Some(error.message),
        }
    }

    /// Like `record_result`, but `Ok(None)` or a permission error marks the reading as unsupported.
    pub fn record_optional(&mut self, result: Result<Option<T>>, at: Timestamp, next_in: Duration) {
        match result.transpose() {
            Some(result) if !result.as_ref().is_err_and(|error| error.kind == ErrorKind::PermissionDenied) => {
                self.record_result(result, at, next_in)
            }
            _ => *self = Self { is_unsupported: true, ..Self::default() },
        }
    }

    pub fn get_freshness(&self, now: Timestamp) -> Freshness {
        match self {
            Self { error: Some(_), .. } => Freshness::Failed,
            Self { is_unsupported: true, .. } => Freshness::Unsupported,
            Self { value: None, .. } => Freshness::Pending,
            _ if now > self.due_at + STALENESS_TOLERANCE => Freshness::Stale,
            _ => Freshness::Fresh,
        }
    }

    pub fn get_fresh_value(&self, now: Timestamp) -> Option<&T> {
        self.value.as_ref().filter(|_| self.get_freshness(now) == Freshness::Fresh)
    }

    pub fn get_age(&self, now: Timestamp) -> Option<Duration> {
        self.taken_at.map(|at| now.duration_since(at))
    }

    /// Returns the age of the value if it is not fresh.
    pub fn get_stale_age(&self, now: Timestamp) -> Option<Duration> {
        self.get_age(now).filter(|_| self.get_freshness(now) != Freshness::Fresh)
    }
}
