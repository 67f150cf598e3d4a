//! A reading of a counter, and the helpers that both evidence collectors use.

use std::time::Duration;

use crate::domain::evidence::Evidence;
use crate::domain::{CounterState, IncompleteCheck, Units};
use crate::error::Result;

/// The time allowed for a shop to finish a write that spans Redis and the ledger.
pub const CROSS_STORE_GRACE_PERIOD: Duration = Duration::from_millis(200);

/// A compare-and-set token that changes when flashops writes to a counter. A repair writes only if it is unchanged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FencingToken(String);

impl FencingToken {
    pub fn new(token: String) -> Self {
        Self(token)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterReading {
    pub state: CounterState,
    pub fencing_token: FencingToken,
    /// The net change that flashops's writes have made to the counter.
    pub net_adjustment: Units,
    /// Units that flashops returned to the counter for claims that never became orders.
    pub lost_units: Units,
    /// Whether no units are on sale and the Redis user cannot read the `flashops:` keys that would show a pause.
    pub may_be_paused: bool,
}

/// Returns the value of `result`, or adds its error to `incomplete_checks` once, so that a Redis failure does not
/// prevent the ledger checks.
pub fn record_incomplete_check<T>(result: Result<T>, incomplete_checks: &mut Vec<IncompleteCheck>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(error) => {
            let check = IncompleteCheck::SourceFailed(error.message);
            if !incomplete_checks.contains(&check) {
                incomplete_checks.push(check);
            }
            None
        }
    }
}

/// Adds `store_checks` to the incomplete checks of `evidence`, and removes the queue errors that repeat one of them,
/// as those of the queues in an unreachable Redis do.
pub fn merge_incomplete_checks(evidence: &mut Evidence, store_checks: Vec<IncompleteCheck>) {
    evidence
        .incomplete_checks
        .retain(|queue_check| !store_checks.iter().any(|store_check| is_duplicate(queue_check, store_check)));
    evidence.incomplete_checks.extend(store_checks);
}

/// Whether `queue_check` is the error of `store_check`, prefixed with a queue name.
fn is_duplicate(queue_check: &IncompleteCheck, store_check: &IncompleteCheck) -> bool {
    match (queue_check, store_check) {
        (IncompleteCheck::SourceFailed(queue_error), IncompleteCheck::SourceFailed(store_error)) => {
            queue_error.ends_with(store_error)
        }
        _ => false,
    }
}
