//! The arguments and results of the Lua scripts that change a counter and its holders.

use std::time::Duration;

use foldhash::HashMap;

use crate::domain::{BuyerId, Claim, Units};
use crate::shop::FencingToken;

/// The outcome of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum WriteStatus {
    Done,
    /// The requested state already existed, so nothing was written.
    #[strum(serialize = "exists")]
    AlreadyApplied,
    /// The fencing token is stale: another flashops write came first.
    #[strum(serialize = "overtaken")]
    StaleToken,
    /// The counter or a holder does not have the expected value.
    #[strum(serialize = "moved")]
    PreconditionFailed,
}

/// The reply of a script.
#[derive(Clone, Debug)]
pub struct WriteResult {
    pub status: WriteStatus,
    pub fencing_token: FencingToken,
    /// The counter's units before the write, as the script read them.
    pub counter_before: Option<Units>,
    pub counter_after: Option<Units>,
    /// The number of cross-slot holders that were not written, because they had changed.
    pub skipped_holder_count: usize,
}

/// The precondition on the counter.
#[derive(Clone, Copy, Debug)]
pub enum ExpectedCounter {
    /// Any value. A lowering uses this, because a comparison would never succeed under traffic.
    Any,
    /// Exactly these units, or with `None` a missing counter.
    Exactly(Option<Units>),
}

/// A lowering or a raise of the counter, with the holders that it adds or drops.
pub struct Adjustment<'a> {
    pub fencing_token: &'a FencingToken,
    pub units: Units,
    pub holders: &'a [Claim],
    /// Each buyer's current units, if holders count units.
    pub held_units: &'a HashMap<BuyerId, Units>,
}

/// A signed change to the counter and its holders.
pub struct StockChange<'a> {
    pub fence: &'a FencingToken,
    pub expected_counter: ExpectedCounter,
    pub counter_delta: Units,
    /// The part of a raise that is for claims that never became orders.
    pub lost: Units,
    /// The units to add to each holder. Negative units are subtracted.
    pub holders: &'a [Claim],
    /// Each buyer's units before the change, if holders count units.
    pub held: &'a HashMap<BuyerId, Units>,
}

/// Encodes `ttl` as a script argument: milliseconds, or 0 for no expiry.
pub fn encode_ttl(ttl: Option<Duration>) -> String {
    ttl.map_or(0, |ttl| ttl.as_millis().max(1)).to_string()
}

/// Encodes `units` as a script argument, which is empty for `None`.
pub fn encode_optional_units(units: Option<Units>) -> String {
    units.map_or_else(String::new, |units| units.0.to_string())
}
