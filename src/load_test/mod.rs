//! The `drill` command: a load test of a sale API, followed by a reconcile of the campaign.

mod generator;
mod report;
mod request_template;
mod scenario;
mod schedule;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
pub use generator::generate_load;
pub use report::LoadTestReport;
pub use scenario::Scenario;
pub use schedule::{LoadProfile, LoadShape};
use tokio::time::{Instant, sleep};

use crate::audit::StepResult;
use crate::config::QueueRole;
use crate::domain::{CampaignId, Phase, Timestamp};
use crate::error::{Error, Result};
use crate::i18n::{self, drill as message};
use crate::operations::reconcile::reconcile_campaigns;
use crate::runtime::progress::Progress;
use crate::shop::{ExecutionReport, LoadTestSummary, Operation, Preview, Proposal, ShopBackend, WriteContext};
use crate::state::AuditOutcome;

const AUDIT_ACTION: &str = "drill";
const MAX_BUYER_COUNT: u32 = 5_000_000;
const MAX_DURATION_SECONDS: u32 = 3600;
const MAX_CONNECTION_COUNT: u32 = 20_000;
/// Maximum total time to wait for the claim queues to drain.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(300);
/// Maximum time to wait for a backlog that does not decrease.
const STALL_TIMEOUT: Duration = Duration::from_secs(12);
const BACKLOG_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The operator's parameters for a load test.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadTestOptions {
    pub campaign: CampaignId,
    pub profile: LoadProfile,
    /// Base URL of the native sale API. Defaults to the `[serve]` listen address.
    pub url: Option<String>,
    /// A request template file, for any API other than the native one.
    pub template_path: Option<PathBuf>,
    /// A file with one token per line, for the `<token>` placeholder of `template`.
    pub tokens_path: Option<PathBuf>,
    /// A substring that a 2xx response body must contain for the claim to count as accepted.
    pub accepted_substring: Option<String>,
}

/// A validated load test that is ready to execute.
#[derive(Clone, Debug)]
struct LoadTest {
    campaign_id: CampaignId,
    profile: LoadProfile,
    scenario: Scenario,
}

fn validate_profile(profile: &LoadProfile) -> Result<()> {
    let is_valid = (1..=MAX_BUYER_COUNT).contains(&profile.buyer_count)
        && (1..=MAX_DURATION_SECONDS).contains(&profile.duration_seconds)
        && (1..=MAX_CONNECTION_COUNT).contains(&profile.connection_count);
    if is_valid {
        return Ok(());
    }
    Err(Error::invalid_input(message::out_of_bounds(
        i18n::format_number(MAX_BUYER_COUNT),
        MAX_DURATION_SECONDS,
        i18n::format_number(MAX_CONNECTION_COUNT),
    )))
}

fn build_scenario(shop: &dyn ShopBackend, options: &LoadTestOptions) -> Result<Scenario> {
    match &options.template_path {
        Some(template_path) => Scenario::from_files(
            template_path,
            options.tokens_path.as_deref(),
            options.accepted_substring.clone(),
            &options.campaign,
        ),
        None if shop.capabilities().has_sale_api => {
            Scenario::for_native_api(&shop.config().serve, options.url.as_deref(), &options.campaign)
        }
        None => Err(Error::invalid_input(message::needs_template())),
    }
}

/// Validates `options` and returns the load test as a proposal. Refuses if the config sets `production`.
pub async fn propose(shop: &dyn ShopBackend, options: LoadTestOptions) -> Result<Proposal> {
    if shop.config().production {
        return Err(Error::refused(message::not_in_production()));
    }
    let mut profile = options.profile.clone();
    validate_profile(&profile)?;
    let resolved = shop.find_campaign(&options.campaign).await?;
    let scenario = build_scenario(shop, &options)?;
    if profile.payment_ratio > 0.0 && !scenario.has_payment_requests() {
        return Err(Error::invalid_input(message::cannot_pay()));
    }
    let mut preview = Preview::new(message::drill_title(&options.campaign));
    if let Some(token_count) = scenario.token_count()
        && token_count < profile.buyer_count
    {
        profile.buyer_count = token_count;
        preview.notes.push(message::one_buyer_a_token(i18n::format_number(token_count)));
    }
    let load_test = LoadTest { campaign_id: options.campaign, profile, scenario };
    preview.add_change(&load_test.campaign_id, load_test.format_description(), None);
    preview.notes.push(message::drill_note());
    if resolved.definition.get_phase(Timestamp::now()) != Phase::Open {
        preview.notes.push(message::not_open());
    }
    Ok(Proposal::new(preview, load_test))
}

/// Returns the backlog of `campaign_id` over all its claim queues, or `None` if a queue cannot be read.
async fn read_backlog(shop: &dyn ShopBackend, campaign_id: &CampaignId) -> Option<u64> {
    let mut total = Some(0);
    for queue in shop.queues().list_serving(campaign_id, QueueRole::Claims) {
        // The caller polls again, so a read error only makes this sample unknown.
        let depth = queue.read_depth().await.ok();
        total = total.zip(depth).map(|(sum, depth)| sum + depth.get_campaign_backlog(campaign_id));
    }
    total
}

/// Waits until the claim queues of `campaign_id` are empty. Returns false after `DRAIN_TIMEOUT` or `STALL_TIMEOUT`.
pub async fn wait_until_drained(shop: &dyn ShopBackend, campaign_id: &CampaignId, progress: &Progress) -> Result<bool> {
    let started_at = Instant::now();
    let mut last_decrease_at = started_at;
    let mut min_backlog = u64::MAX;
    progress.begin_stage(message::awaiting_queue(), None);
    while started_at.elapsed() < DRAIN_TIMEOUT && last_decrease_at.elapsed() < STALL_TIMEOUT {
        match read_backlog(shop, campaign_id).await {
            Some(0) => return Ok(true),
            Some(backlog) if backlog < min_backlog => {
                last_decrease_at = Instant::now();
                min_backlog = backlog;
            }
            _ => {}
        }
        progress.ensure_not_cancelled()?;
        sleep(BACKLOG_POLL_INTERVAL).await;
    }
    Ok(false)
}

impl LoadTest {
    fn format_description(&self) -> String {
        message::will_drill(
            i18n::format_buyer_count(self.profile.buyer_count),
            self.scenario.format_origins(),
            i18n::format_duration(self.profile.duration()),
            self.profile.shape,
        )
    }
}

#[async_trait]
impl Operation for LoadTest {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        run_load_test(context, self).await
    }
}

async fn run_load_test(
    WriteContext { shop, authorization, progress }: WriteContext<'_>,
    load_test: &LoadTest,
) -> Result<ExecutionReport> {
    let LoadTest { campaign_id, profile, scenario } = load_test;
    let campaign = shop.find_campaign(campaign_id).await?;
    let totals_before = shop.ledger().sum_orders(&campaign).await?;
    let before = i18n::op::live_is(totals_before.live_units());
    let permit = authorization
        .begin_audit_entry(AUDIT_ACTION, Some(campaign_id), before.clone(), load_test.format_description())
        .await?;
    let mut execution = ExecutionReport::default();
    // Declared outside the block, so that a cancelled or failed run still reports its measurements.
    let mut final_report = None;
    let result = async {
        let started_at = Instant::now();
        let report = final_report.insert(generate_load(scenario, profile, progress).await?);
        progress.ensure_not_cancelled()?;
        if report.answered == 0 {
            let first_error = i18n::format_or_dash(report.first_error.as_ref());
            return Ok(StepResult::new(
                AuditOutcome::Failed,
                message::no_answers(scenario.format_origins(), first_error),
            ));
        }
        let is_drained = wait_until_drained(shop, campaign_id, progress).await?;
        report.settled_after_seconds = is_drained.then(|| started_at.elapsed().as_secs_f64());
        execution.diagnoses =
            reconcile_campaigns(shop, Some(std::slice::from_ref(campaign_id)), progress).await?.diagnoses;
        let totals_after = execution.diagnoses.first().and_then(|diagnosis| diagnosis.ledger);
        report.settled_units = totals_after.map(|totals| totals.settled_units() - totals_before.settled_units());
        let after = i18n::op::live_is(i18n::format_or_unknown(totals_after.map(|totals| totals.live_units())));
        Ok(StepResult::done(
            message::drilled(i18n::format_number(report.sent), i18n::format_number(report.accepted)),
            before,
            after,
        ))
    }
    .await;
    execution.load_test = final_report.map(|report| LoadTestSummary {
        lines: report.format_lines(),
        is_settled: report.settled_after_seconds.is_some(),
        document: serde_json::json!(report),
    });
    execution.steps.push(permit.finish_audit_entry(result).await);
    Ok(execution)
}
