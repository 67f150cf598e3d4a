//! The measurements of a load test.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::domain::Units;
use crate::i18n::{self, drill as message};

/// The result of a load test. The field names are the keys of the `drill` object in the JSON output.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LoadTestReport {
    /// Claim requests that completed, with a response or a transport error.
    pub sent: u64,
    /// Claim requests that received a response.
    pub answered: u64,
    pub accepted: u64,
    /// Scheduled claim requests that had not completed when the run ended.
    pub unfinished: u64,
    pub paid: u64,
    pub payments_failed: u64,
    /// Time from the start of the run until the last claim request completed.
    pub seconds: f64,
    /// Responses per second.
    pub per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
    /// The number of claim requests by outcome name.
    pub outcomes: BTreeMap<String, u64>,
    /// The first transport error.
    pub first_error: Option<String>,
    /// Time from the start of the run until the claim queues were empty, or `None` if they did not drain.
    pub settled_after_seconds: Option<f64>,
    pub settled_units: Option<Units>,
}

fn format_millis(millis: f64) -> String {
    i18n::format_duration(Duration::from_secs_f64(millis / 1000.0))
}

impl LoadTestReport {
    pub fn format_lines(&self) -> Vec<String> {
        let mut outcomes: Vec<_> = self.outcomes.iter().collect();
        outcomes.sort_by_key(|(_, count)| Reverse(**count));
        let outcome_counts = outcomes
            .iter()
            .map(|(name, count)| format!("{} {}", i18n::translate_identifier(name), i18n::format_number(**count)));
        let elapsed = format!("{:.1}s", self.seconds);
        let mut lines = vec![
            message::throughput(i18n::format_number(self.answered), elapsed, i18n::format_rate(self.per_second)),
            message::latency(format_millis(self.p50_ms), format_millis(self.p99_ms), format_millis(self.max_ms)),
            message::outcomes(i18n::format_list(outcome_counts)),
        ];
        if self.unfinished > 0 {
            lines.push(message::unfinished(i18n::format_number(self.unfinished)));
        }
        if self.paid + self.payments_failed > 0 {
            lines.push(message::payments(i18n::format_number(self.paid), i18n::format_number(self.payments_failed)));
        }
        if let Some(units) = self.settled_units {
            lines.push(match self.settled_after_seconds {
                Some(seconds) => message::settled(i18n::format_units(units), format!("{seconds:.1}s")),
                None => message::not_drained(i18n::format_units(units)),
            });
        }
        lines
    }
}
