//! The state and parameters that the attached and native demos share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use tokio::task::JoinSet;

use crate::app::{App, Request};
use crate::audit::Confirmation;
use crate::config::Config;
use crate::domain::CampaignId;
use crate::error::Result;
use crate::runtime::progress::Progress;

/// Id of the campaign that receives the load.
pub const OPEN_CAMPAIGN: u64 = 1;
/// Id of the campaign that starts later, for the operator to preload.
pub const UPCOMING_CAMPAIGN: u64 = 2;
/// Stock of the open campaign, per second of `DemoTimings::load_duration`.
pub const UNITS_PER_SECOND: u32 = 100;

pub fn to_campaign_id(number: u64) -> CampaignId {
    number.to_string().as_str().into()
}

#[derive(Clone, Copy)]
pub struct DemoTimings {
    /// How long buyers keep arriving.
    pub load_duration: Duration,
    /// The `pay_within` setting.
    pub payment_timeout: Duration,
    /// The `quiet_for` setting of the attached shop.
    pub quiescence_period: Duration,
}

/// A simulated sale. Dropping it aborts its tasks.
pub struct Simulation {
    pub app: App,
    pub config_path: PathBuf,
    pub accepted_claim_count: Arc<AtomicU64>,
    /// Messages that the example shop's consumer dropped on purpose.
    pub lost_message_count: Arc<AtomicU64>,
    pub timings: DemoTimings,
    /// Tasks that send claims. They end after `timings.load_duration`.
    pub load_tasks: JoinSet<Result<()>>,
    /// The shop's own services, which run until they are aborted.
    pub shop_tasks: JoinSet<Result<()>>,
}

impl Simulation {
    pub fn new(config_path: PathBuf, timings: DemoTimings) -> Result<Self> {
        Ok(Self {
            app: App::new(Config::load(&config_path)?)?,
            config_path,
            accepted_claim_count: Arc::default(),
            lost_message_count: Arc::default(),
            timings,
            load_tasks: JoinSet::new(),
            shop_tasks: JoinSet::new(),
        })
    }

    /// Proposes `request` and executes it without asking for confirmation.
    pub async fn execute_request(&self, request: Request) -> Result<()> {
        let progress = Progress::default();
        let proposal = self.app.propose(request, Default::default(), &progress).await?;
        proposal.execute(self.app.shop().as_ref(), Confirmation::default(), &progress).await?;
        Ok(())
    }
}
