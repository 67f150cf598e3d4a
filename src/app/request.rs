//! The writes that an operator can request.

use std::path::PathBuf;
use std::time::Duration;

use crate::domain::plan::Plan;
use crate::domain::plan_filter::PlanFilter;
use crate::domain::{CampaignId, Units};
use crate::operations::{dead_letters, rollback};
use crate::{load_test, native};

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    RecordTotal(CampaignId, Units),
    /// The campaigns, and the expiry of their keys if it is not the default.
    Preload(Vec<CampaignId>, Option<Duration>),
    Pause(CampaignId),
    Resume(CampaignId),
    Apply(Plan, PlanFilter),
    ApplyFile(PathBuf, PlanFilter),
    Rollback(CampaignId, rollback::OrderSelection),
    DeadLetters(dead_letters::DeadLetterRequest),
    Native(native::operations::Request),
    LoadTest(Box<load_test::LoadTestOptions>),
}
