//! The `status` command: the console's monitor state, as text or JSON.

use std::time::Duration;

use serde_json::{Value, json};

use super::ExitCode;
use super::output::{Output, format_table, print_lines, print_to_stderr};
use crate::config::QueueRole;
use crate::domain::{CampaignId, Timestamp};
use crate::error::Result;
use crate::i18n::{self, format_or_dash, format_or_unknown, label};
use crate::monitor::{
    Alert, AlertTracker, CampaignState, Collectors, Freshness, IDLE_SCAN_INTERVAL, MonitorState, QueueState,
    ServiceState, read_all_sources,
};
use crate::runtime::signals::ShutdownSignals;
use crate::shop::Shop;

/// Returns the message count of the campaign's claim queues, which other campaigns may share.
fn get_fresh_backlog(monitor: &MonitorState, id: &CampaignId, now: Timestamp) -> Option<u64> {
    let is_fresh = monitor.filter_queues(id, QueueRole::Claims).all(|queue| queue.depth.get_fresh_value(now).is_some());
    monitor.sum_backlog(id, QueueRole::Claims).filter(|_| is_fresh)
}

/// Stale values are `null`, so that a script cannot mistake them for current ones.
fn build_campaign_document(monitor: &MonitorState, campaign_state: &CampaignState, now: Timestamp) -> Value {
    let campaign = &campaign_state.campaign;
    let counter = campaign_state.counter.get_fresh_value(now);
    let ledger = campaign_state.ledger.get_fresh_value(now).and(campaign_state.estimate_current_ledger());
    json!({
        "id": campaign.id,
        "name": campaign.name,
        "phase": campaign.get_phase(now),
        "starts_at": campaign.starts_at,
        "ends_at": campaign.ends_at,
        "total": campaign.total,
        "counter": counter.and_then(|state| state.raw()),
        "parked": counter.and_then(|state| state.as_present()?.parked),
        "paused": campaign_state.is_paused(),
        "pause_undone": campaign_state.is_pause_undone(),
        "closed": campaign.returned.is_some(),
        "expires_at": counter.and_then(|state| state.as_present()?.expires_at),
        "ledger_remaining": campaign.remaining,
        "live_units": ledger.map(|ledger| ledger.live_units()),
        "unpaid_units": ledger.map(|ledger| ledger.unpaid),
        "in_flight_units": ledger.and(counter).and_then(|_| campaign_state.compute_breakdown()?.in_flight),
        "backlog": get_fresh_backlog(monitor, &campaign.id, now),
        "deducted_per_second": campaign_state.deducted_per_second(now),
        "settled_per_second": campaign_state.settled_per_second(now),
        "deducted_units": campaign_state.throughput.deducted.get_change_since(Timestamp::default()) as i64,
        "settled_units": campaign_state.throughput.settled.get_change_since(Timestamp::default()) as i64,
        "sells_out_in_seconds": campaign_state.estimate_sell_out_time(now).map(|duration| duration.as_secs()),
    })
}

fn build_queue_document(queue: &QueueState, now: Timestamp) -> Value {
    let depth = queue.depth.get_fresh_value(now);
    json!({
        "name": queue.config.name,
        "kind": queue.config.kind.name(),
        "role": queue.config.role,
        "ready": depth.map(|depth| depth.ready_count),
        "ready_is_capped": depth.map(|depth| depth.is_lower_bound),
        "unacknowledged": depth.and_then(|depth| depth.unacknowledged_count),
        "consumers": depth.and_then(|depth| depth.consumer_count),
        "oldest_ms": depth.and_then(|depth| depth.oldest_age).map(|age| age.as_millis() as u64),
        "blocked": depth.and_then(|depth| depth.blocked_reason.as_ref()),
        "in_per_second": queue.enqueued_per_second(now),
        "out_per_second": queue.dequeued_per_second(now),
        "drains_in_seconds": queue.estimate_drain_time(now).map(|duration| duration.as_secs()),
    })
}

fn build_service_document(service: &ServiceState, now: Timestamp) -> Value {
    let traffic = service.get_traffic(now).unwrap_or_default();
    let to_millis = |time: Option<Duration>| time.map(|time| time.as_secs_f64() * 1000.0);
    json!({
        "name": service.config.name,
        "requests_per_second": traffic.requests_per_second,
        "error_share": traffic.error_ratio,
        "success_share": traffic.get_success_ratio(&service.config.accepted),
        "mean_ms": to_millis(traffic.mean),
        "p50_ms": to_millis(traffic.p50),
        "p99_ms": to_millis(traffic.p99),
        "cpu_share": traffic.cpu_utilization,
    })
}

/// The monitor state at `now`.
struct StatusReport<'a> {
    monitor: &'a MonitorState,
    /// If set, only this campaign is reported.
    campaign_filter: Option<&'a CampaignId>,
    alerts: Vec<Alert>,
    now: Timestamp,
}

impl StatusReport<'_> {
    fn campaigns(&self) -> impl Iterator<Item = &CampaignState> {
        self.monitor
            .campaigns
            .iter()
            .filter(|campaign_state| self.campaign_filter.is_none_or(|id| *id == campaign_state.campaign.id))
    }

    fn build_document(&self) -> Value {
        let monitor = self.monitor;
        let now = self.now;
        let load = monitor.database_load.get_fresh_value(now);
        let info = monitor.redis_info.get_fresh_value(now);
        let sessions = monitor.sessions.get_fresh_value(now);
        let blocker = sessions.and_then(|sessions| sessions.oldest_blocker.as_ref());
        let blocker = blocker.map(|blocker| {
            json!({
                "session": blocker.session,
                "user": blocker.user,
                "seconds": blocker.age.map(|age| age.as_secs()),
                "waiters": blocker.waiter_count,
            })
        });
        let get_redis_metric = |name| info.and_then(|info| info.get_number(name));
        json!({
            "time": now,
            "campaigns": self.campaigns().map(|campaign_state| build_campaign_document(monitor, campaign_state, now)).collect::<Vec<_>>(),
            "queues": monitor.queues.iter().map(|queue| build_queue_document(queue, now)).collect::<Vec<_>>(),
            "pools": monitor.list_pools(now).into_iter().filter(|(_, stale)| stale.is_none()).map(|(pool, _)| pool).collect::<Vec<_>>(),
            "services": monitor.services.iter().map(|service| build_service_document(service, now)).collect::<Vec<_>>(),
            "database": {
                "state": monitor.database_load.get_freshness(now),
                "lock_waits": load.and_then(|load| load.lock_wait_count),
                "deadlocks": load.and_then(|load| load.deadlock_total),
                "clients": sessions.map(|sessions| &sessions.clients),
                "oldest_blocker": blocker,
                "blocker_error": sessions.and_then(|sessions| sessions.blocker_error.as_ref()).map(|error| &error.message),
            },
            "redis": {
                "state": monitor.redis_info.get_freshness(now),
                "used_memory": get_redis_metric("used_memory"),
                "maxmemory": get_redis_metric("maxmemory"),
                "evicted_keys": get_redis_metric("evicted_keys"),
            },
            "sources": monitor.list_sources(now),
            "alerts": self.alerts,
        })
    }

    fn format_lines(&self) -> Vec<String> {
        use label::*;
        let monitor = self.monitor;
        let now = self.now;
        let build_campaign_row = |campaign_state: &CampaignState| {
            let unit_counts = [
                campaign_state.campaign.total,
                campaign_state.estimate_current_ledger().map(|ledger| ledger.live_units()),
            ]
            .map(format_or_unknown);
            let rates = [campaign_state.deducted_per_second(now), campaign_state.settled_per_second(now)]
                .map(|rate| format_or_dash(rate.map(i18n::format_rate)));
            let leading_cells = [
                campaign_state.campaign.id.to_string(),
                format_or_dash(campaign_state.campaign.name.as_ref()),
                campaign_state.format_status(now),
                campaign_state.format_available_units(),
            ];
            let backlog =
                format_or_dash(get_fresh_backlog(monitor, &campaign_state.campaign.id, now).map(i18n::format_number));
            leading_cells
                .into_iter()
                .chain(unit_counts)
                .chain([format_or_dash(campaign_state.campaign.remaining), backlog])
                .chain(rates)
                .collect()
        };
        let build_queue_row =
            |queue: &QueueState| [queue.config.name.clone()].into_iter().chain(queue.format_cells(now)).collect();
        let build_pool_row = |(pool, _): (crate::monitor::Pool, _)| {
            vec![
                pool.name,
                i18n::format_number(pool.used),
                format_or_dash(pool.limit.map(i18n::format_number)),
                format_or_dash(pool.waiting),
            ]
        };
        let build_source_row = |source: crate::monitor::SourceStatus| {
            vec![
                source.name,
                source.state.label(),
                source.error.or(source.latency.map(i18n::format_duration)).unwrap_or_default(),
            ]
        };
        let shown_alerts = self.alerts.iter().filter(|alert| alert.kind != crate::domain::AlertKind::SourceDown);
        let tables = [
            format_table(
                vec![
                    campaign(),
                    name(),
                    phase_heading(),
                    left(),
                    total(),
                    live(),
                    remaining(),
                    backlog(),
                    deducted_rate(),
                    settled_rate(),
                ],
                self.campaigns().map(build_campaign_row).collect(),
            ),
            format_table(
                [queue()].into_iter().chain(QueueState::get_headings()).collect(),
                monitor.queues.iter().map(build_queue_row).collect(),
            ),
            format_table(
                vec![pool(), used(), limit(), waiting()],
                monitor.list_pools(now).into_iter().map(build_pool_row).collect(),
            ),
            monitor
                .database_load
                .get_fresh_value(now)
                .and_then(|load| load.lock_wait_count)
                .map(i18n::screen::lock_waits)
                .into_iter()
                .collect(),
            format_table(
                vec![source(), state(), detail()],
                monitor.list_sources(now).into_iter().map(build_source_row).collect(),
            ),
            format_table(
                vec![alert(), detail()],
                shown_alerts.map(|alert| vec![i18n::translate_identifier(alert.kind), alert.message.clone()]).collect(),
            ),
        ];
        tables.into_iter().filter(|lines| !lines.is_empty()).collect::<Vec<_>>().join(&String::new())
    }
}

pub async fn print_status(shop: &Shop, campaign_filter: Option<CampaignId>, output: Output) -> Result<ExitCode> {
    let monitor = read_all_sources(shop, campaign_filter.as_ref()).await?;
    let now = Timestamp::now();
    let status = StatusReport {
        monitor: &monitor,
        campaign_filter: campaign_filter.as_ref(),
        alerts: AlertTracker::evaluate_once(&monitor, now),
        now,
    };
    output.print_result(|| status.build_document(), || status.format_lines());
    let failed_sources: Vec<_> =
        monitor.list_sources(now).into_iter().filter(|source| source.state == Freshness::Failed).collect();
    if output.json {
        for source in &failed_sources {
            print_to_stderr(&i18n::labelled(&source.name, format_or_dash(source.error.as_ref())));
        }
    }
    Ok(if failed_sources.is_empty() { ExitCode::Success } else { ExitCode::Incomplete })
}

/// Prints the status every second, until a signal arrives or standard output is closed.
pub async fn follow_status(shop: &Shop, campaign_filter: Option<CampaignId>, output: Output) -> Result<ExitCode> {
    let mut monitor = read_all_sources(shop, campaign_filter.as_ref()).await?;
    let mut alerts = AlertTracker::default();
    let mut collectors = Collectors::start(shop, IDLE_SCAN_INTERVAL);
    let mut signals = ShutdownSignals::listen();
    collectors.focus.send_replace(campaign_filter.clone());
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    loop {
        tokio::select! {
            Some(sample) = collectors.samples.recv() => monitor.apply_sample(sample),
            () = signals.wait_for_signal() => return Ok(ExitCode::Success),
            _ = ticks.tick() => {
                let now = Timestamp::now();
                alerts.update(&monitor, now);
                let firing = alerts.iter_firing().cloned().collect();
                let status = StatusReport { monitor: &monitor, campaign_filter: campaign_filter.as_ref(), alerts: firing, now };
                let is_stdout_open = output.json || print_lines(["", &i18n::format_zoned_date_time(now, shop.config().get_time_zone())]);
                if !(is_stdout_open && output.print_result(|| status.build_document(), || status.format_lines())) {
                    return Ok(ExitCode::Success);
                }
            }
        }
    }
}
