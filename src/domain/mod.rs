//! The domain model of a flash sale: campaigns, orders, reconcile evidence, findings and plans. Performs no I/O.

mod alert;
pub mod buyer_table;
pub mod campaign;
pub mod counter;
pub mod diagnose;
pub mod evidence;
pub mod expiry;
pub mod finding;
pub mod holder;
pub mod ids;
mod ledger;
pub mod member_format;
pub mod order;
pub mod partition;
pub mod plan;
pub mod plan_filter;
pub mod precondition;
pub mod time;
pub mod time_parser;
pub mod total_doubt;
pub mod units;

pub use alert::AlertKind;
pub use campaign::{Campaign, Phase};
pub use counter::{Counter, CounterState, UndecodableKey};
pub use finding::{Finding, FindingKind, IncompleteCheck, Verdict};
pub use ids::{BuyerId, CampaignId, ItemId, OrderId};
pub use ledger::{LedgerTotals, Total};
pub use order::{Claim, Order, OrderState};
pub use time::{TimeZone, Timestamp};
pub use units::Units;
