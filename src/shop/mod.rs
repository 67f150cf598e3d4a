//! The contract between a kind of shop and the rest of flashops, and the parts that both kinds are built from.

mod backend;
mod catalog;
mod checklist;
mod clearance;
mod column;
mod context;
mod counter_reading;
mod evaluator;
mod execution_report;
pub mod expiry;
pub mod keys;
mod ledger;
mod ledger_role;
mod order_ids;
mod preview;
mod queue_set;
mod reader;
mod requests;

use std::sync::Arc;

pub use backend::{Operation, Proposal, ShopBackend, WriteContext};
pub use catalog::{CampaignCatalog, MAX_CAMPAIGN_COUNT, ResolvedCampaign};
pub use checklist::{Check, CheckLevel, Checklist};
pub use clearance::{CheckResult, Clearance, Evaluation, QuiescentSnapshot, ResumeSplit, WriteKind, kind};
pub use column::{Column, add_config_key_context};
pub use context::{Connections, ShopContext};
pub use counter_reading::{
    CROSS_STORE_GRACE_PERIOD, CounterReading, FencingToken, merge_incomplete_checks, record_incomplete_check,
};
pub use evaluator::{OrderVisitor, PreconditionEvaluator};
pub use execution_report::{ExecutionReport, LoadTestSummary};
pub use ledger::{IdTypes, LedgerReader, LedgerSchema, OrderColumns, OrderFilter, OrderRow};
pub use ledger_role::{check_ledger_role, open_mapped_tables};
pub use order_ids::OrderIdSet;
pub use preview::{Change, Preview};
pub use queue_set::QueueSet;
pub use reader::{BuyerClaims, Capabilities, CheckScope, ServerStats, ShopReader};
pub use requests::{CampaignRepairs, DeadLetterAction, ReleaseReason};

/// A shop of either kind. Cheap to clone.
pub type Shop = Arc<dyn ShopBackend>;
