//! The workflows that are the same for both kinds of shop. The console and the command line both call these.

pub mod apply;
mod buyer_history;
pub mod buyer_trace;
pub mod counter_excess;
pub mod dead_letters;
pub mod doctor;
pub mod key_expiry;
pub mod preflight;
pub mod preload;
pub mod reconcile;
pub mod record_total;
pub mod report;
pub mod rollback;

use crate::domain::Units;
use crate::i18n;

/// The names of actions in the audit log that several modules record or search for.
pub mod action {
    pub const CREATE: &str = "create";
    /// A worker's release of unpaid orders.
    pub const EXPIRE: &str = "expire";
    pub const PAUSE: &str = "pause";
    pub const PRELOAD: &str = "preload";
    pub const RESUME: &str = "resume";
    pub const ROLLBACK: &str = "rollback";
}

/// Describes a counter of `units` for a preview or an audit entry. `None` is a missing counter.
pub fn format_counter(units: Option<Units>) -> String {
    units.map_or_else(i18n::op::no_counter_yet, i18n::op::counter_is)
}
