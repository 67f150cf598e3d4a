//! Checks that the stores and campaigns are ready before a sale opens.

use std::time::Duration;

use super::reconcile::diagnose_campaign;
use crate::config::QueueRole;
use crate::domain::finding::Diagnosis;
use crate::domain::precondition::Assumptions;
use crate::domain::{CampaignId, CounterState, FindingKind, Phase, Timestamp, Units};
use crate::error::Result;
use crate::i18n::{self, check as message};
use crate::monitor::{Pool, ServiceReading};
use crate::queues::QueueDepth;
use crate::runtime::progress::Progress;
use crate::shop::{CheckLevel, CheckScope, Checklist, ResolvedCampaign, ShopBackend};
use crate::stores::redis::{Redis, RedisInfo, ignore_permission_error};

const CLOCK_SKEW_WARN_THRESHOLD: Duration = Duration::from_secs(1);
const CLOCK_SKEW_FAIL_THRESHOLD: Duration = Duration::from_secs(5);
const POOL_USAGE_WARN_RATIO: f64 = 0.7;
const POOL_USAGE_FAIL_RATIO: f64 = 0.9;

/// A check's level and its detail text.
type CheckOutcome = (CheckLevel, String);

fn check_eviction_policy(info: &RedisInfo) -> CheckOutcome {
    match (info.get_text("maxmemory_policy"), info.get_number("maxmemory")) {
        (None, _) => (CheckLevel::Unknown, message::not_told()),
        (Some("noeviction"), _) => (CheckLevel::Pass, message::no_eviction()),
        (Some(policy), Some(0)) => (CheckLevel::Warn, message::evicts_once_limited(policy)),
        (Some(policy), _) if policy.starts_with("volatile") => (CheckLevel::Fail, message::evicts_expiring(policy)),
        (Some(policy), _) => (CheckLevel::Fail, message::evicts_any(policy)),
    }
}

fn check_persistence(info: &RedisInfo) -> CheckOutcome {
    let has_failed = |name| info.get_text(name).is_some_and(|status| status != "ok");
    match info.get_number("aof_enabled") {
        _ if info.get_text("role") == Some("slave") => (CheckLevel::Fail, message::is_replica()),
        _ if has_failed("aof_last_write_status") || has_failed("rdb_last_bgsave_status") => {
            (CheckLevel::Fail, message::saving_fails())
        }
        None => (CheckLevel::Unknown, message::not_told()),
        Some(0) => (CheckLevel::Warn, message::no_aof()),
        Some(_) => (CheckLevel::Pass, message::aof()),
    }
}

/// Compares the clock of `store` with the local clock. A server time within the round trip counts as no skew.
async fn check_clock_skew(
    store: &str,
    read_server_time: impl Future<Output = Result<Timestamp>>,
) -> Result<CheckOutcome> {
    let requested_at = Timestamp::now();
    let Some(server_time) = ignore_permission_error(read_server_time.await)? else {
        return Ok((CheckLevel::Unknown, message::not_told()));
    };
    let skew = requested_at.duration_since(server_time).max(server_time.duration_since(Timestamp::now()));
    Ok(match skew {
        _ if skew >= CLOCK_SKEW_FAIL_THRESHOLD => {
            (CheckLevel::Fail, message::clock_off(store, i18n::format_duration(skew)))
        }
        _ if skew >= CLOCK_SKEW_WARN_THRESHOLD => {
            (CheckLevel::Warn, message::clock_off(store, i18n::format_duration(skew)))
        }
        _ => (CheckLevel::Pass, message::clock_agrees(store)),
    })
}

fn check_pool_usage(pool: &Pool) -> CheckOutcome {
    let usage = message::pool_usage(
        &pool.name,
        i18n::format_number(pool.used),
        i18n::format_or_unknown(pool.limit.map(i18n::format_number)),
    );
    match pool.get_utilization() {
        Some(ratio) if ratio >= POOL_USAGE_FAIL_RATIO => (CheckLevel::Fail, message::pool_tight(usage)),
        Some(ratio) if ratio >= POOL_USAGE_WARN_RATIO => (CheckLevel::Warn, message::pool_tight(usage)),
        _ => (CheckLevel::Pass, usage),
    }
}

fn check_consumers(name: &str, depth: Result<QueueDepth>) -> CheckOutcome {
    match depth {
        Err(error) => (CheckLevel::Fail, i18n::labelled(name, error)),
        Ok(QueueDepth { blocked_reason: Some(reason), .. }) => (CheckLevel::Fail, i18n::labelled(name, reason)),
        Ok(QueueDepth { consumer_count: Some(0), .. }) => (CheckLevel::Fail, message::no_consumers(name)),
        Ok(QueueDepth { consumer_count: None, .. }) => (CheckLevel::Note, message::consumers_untold(name)),
        Ok(depth) => (
            CheckLevel::Pass,
            message::has_consumers(
                name,
                i18n::format_consumer_count(depth.consumer_count.unwrap_or_default()),
                i18n::format_number(depth.backlog()),
            ),
        ),
    }
}

async fn check_redis(redis: &Redis, checks: &mut Checklist) -> Result<()> {
    let info = ignore_permission_error(redis.read_info().await)?.unwrap_or_default();
    checks.add_check("eviction", check_eviction_policy(&info));
    checks.add_check("persistence", check_persistence(&info));
    checks.add_check("clock", check_clock_skew("Redis", redis.read_time()).await?);
    Pool::from_redis_info(&info).iter().for_each(|pool| checks.add_check("pools", check_pool_usage(pool)));
    Ok(())
}

/// Checks what `campaigns` share: Redis, the database, the services and the claim queues.
async fn check_infrastructure(
    shop: &dyn ShopBackend,
    campaigns: &[ResolvedCampaign],
    checks: &mut Checklist,
) -> Result<()> {
    if let Some(redis) = shop.redis() {
        check_redis(redis, checks).await?;
    }
    let dialect = shop.db().dialect();
    if let Some(load) = ignore_permission_error(shop.db().read_load().await)?.flatten() {
        checks.add_check("clock", check_clock_skew(dialect.name(), shop.db().read_time()).await?);
        Pool::from_server_load(dialect, &load)
            .iter()
            .for_each(|pool| checks.add_check("pools", check_pool_usage(pool)));
    }
    checks.0.extend(shop.run_checks(CheckScope::ServerPresence).await?.0);
    for service in &shop.config().services {
        match ServiceReading::fetch(shop, service).await {
            Ok(reading) => reading.pools.iter().for_each(|pool| checks.add_check("pools", check_pool_usage(pool))),
            Err(error) => checks.add_check("pools", (CheckLevel::Unknown, i18n::labelled(&service.name, error))),
        }
    }
    for queue in shop.queues().iter().filter(|queue| queue.config.role == QueueRole::Claims) {
        if campaigns.iter().any(|campaign| queue.config.carries_campaign(campaign.id())) {
            checks.add_check("consumers", check_consumers(&queue.config.name, queue.read_depth().await));
        }
    }
    Ok(())
}

fn check_counter(campaign: &ResolvedCampaign, state: &CounterState, diagnosis: &Diagnosis) -> CheckOutcome {
    let key = campaign.keys.counter.as_ref().map(|counter| counter.format_label()).unwrap_or_default();
    match state {
        CounterState::Unreadable(unreadable) => (CheckLevel::Fail, i18n::finding::unreadable(unreadable)),
        CounterState::NeedsTotal(_) => (CheckLevel::Unknown, i18n::op::needs_total(campaign.id())),
        CounterState::HashMissing => (CheckLevel::Fail, i18n::op::hash_missing(key)),
        CounterState::Missing if diagnosis.get_finding(FindingKind::CounterMissing).is_some() => {
            (CheckLevel::Warn, message::open_without_counter(key))
        }
        CounterState::Missing => (CheckLevel::Pass, message::key_free(key)),
        CounterState::Present(counter) if counter.parked.is_some() => (CheckLevel::Warn, message::key_paused(key)),
        CounterState::Present(counter) => match counter.expires_at {
            None => (CheckLevel::Note, message::key_never_expires(key, i18n::format_units(counter.units()))),
            Some(at) => (
                CheckLevel::Pass,
                message::key_loaded(
                    key,
                    i18n::format_units(counter.units()),
                    i18n::format_duration(at.duration_since(Timestamp::now())),
                ),
            ),
        },
    }
}

fn check_campaign(shop: &dyn ShopBackend, campaign: &ResolvedCampaign, diagnosis: &Diagnosis, checks: &mut Checklist) {
    let id = campaign.id();
    let zone = shop.config().get_time_zone();
    let phase = campaign.definition.get_phase(Timestamp::now());
    let level = if phase == Phase::Ended { CheckLevel::Fail } else { CheckLevel::Pass };
    let format_time =
        |at: Option<Timestamp>| at.map_or_else(message::no_time, |at| i18n::format_zoned_date_time(at, zone));
    let window = message::window(
        i18n::label::phase(phase),
        format_time(campaign.definition.starts_at),
        format_time(campaign.definition.ends_at),
    );
    checks.add_campaign_check(id, "window", (level, window));
    if let Some(state) = &diagnosis.counter {
        checks.add_campaign_check(id, "counter", check_counter(campaign, state, diagnosis));
    }
    let ledger = diagnosis.ledger.unwrap_or_default();
    if diagnosis.get_finding(FindingKind::LedgerDrift).or(diagnosis.get_finding(FindingKind::Oversold)).is_none() {
        let outcome = match ledger.known_total {
            _ if !ledger.unsold_units().is_positive() => (CheckLevel::Warn, message::nothing_to_sell()),
            Some(total) => (CheckLevel::Pass, message::totals_agree(total, ledger.live_units())),
            None if ledger.settled_units() == Units::ZERO => {
                (CheckLevel::Pass, message::total_from_preload(ledger.unsold_units()))
            }
            None => (CheckLevel::Warn, i18n::op::needs_total(id)),
        };
        checks.add_campaign_check(id, "ledger", outcome);
    }
    if !shop.queues().is_declared(id) {
        checks.add_campaign_check(id, "consumers", (CheckLevel::Warn, i18n::finding::queues_undeclared()));
    }
    for finding in &diagnosis.findings {
        let level = match finding.kind {
            FindingKind::CounterMissing | FindingKind::CounterUnreadable => continue,
            kind if kind == FindingKind::ExpiredOrder || shop.config().alerts.is_muted(kind) => CheckLevel::Warn,
            _ => CheckLevel::Fail,
        };
        checks.add_campaign_check(
            id,
            &finding.kind.to_string(),
            (level, message::reconcile_it(i18n::finding::evidence(finding, diagnosis, zone), id)),
        );
    }
}

/// Runs the preflight checks for the campaigns with `ids`. Writes nothing.
pub async fn run_preflight(shop: &dyn ShopBackend, ids: &[CampaignId], progress: &Progress) -> Result<Checklist> {
    progress.begin_stage(i18n::op::checking(), None);
    let mut checks = Checklist::default();
    let campaigns = progress.run_until_cancelled(shop.find_campaigns(ids)).await?;
    progress.run_until_cancelled(check_infrastructure(shop, &campaigns, &mut checks)).await?;
    for campaign in &campaigns {
        check_campaign(
            shop,
            campaign,
            &diagnose_campaign(shop, campaign, Assumptions::NONE, progress).await?,
            &mut checks,
        );
    }
    Ok(checks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn clock_skew_in_either_direction_fails() {
        let get_level = async |shift_time: fn(Timestamp) -> Timestamp| {
            check_clock_skew("Redis", async { Ok(shift_time(Timestamp::now())) }).await.unwrap().0
        };
        assert_eq!(get_level(|now| now).await, CheckLevel::Pass);
        assert_eq!(get_level(|now| now + Duration::from_secs(60)).await, CheckLevel::Fail);
        assert_eq!(get_level(|now| now - Duration::from_secs(60)).await, CheckLevel::Fail);
    }
}
