//! The alert rules. Each evaluates its condition at one instant; `AlertTracker` applies the hold time.

use serde::Serialize;

use super::{CampaignState, Freshness, MonitorState, QueueState};
use crate::config::QueueRole;
use crate::domain::{AlertKind as Kind, CampaignId, Phase, Timestamp, Units};
use crate::i18n::{self, alert as message};

/// The minimum number of requests or messages from which a ratio is computed.
const MIN_SAMPLE_SIZE: f64 = 20.0;

/// An alert condition that is true for one subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Alert {
    #[serde(rename = "alert")]
    pub kind: Kind,
    /// The campaign id, or the name of the queue, pool or source.
    pub subject: String,
    pub campaign: Option<CampaignId>,
    pub message: String,
}

struct RuleEvaluator<'a> {
    monitor: &'a MonitorState,
    now: Timestamp,
    alerts: Vec<Alert>,
}

/// Returns an alert for each condition that is true at `now`, including muted ones.
pub(super) fn evaluate_rules(monitor: &MonitorState, now: Timestamp) -> Vec<Alert> {
    let mut evaluator = RuleEvaluator { monitor, now, alerts: Vec::new() };
    for state in &monitor.campaigns {
        evaluator.check_counter_missing(state);
        evaluator.check_counter_increase(state);
        evaluator.check_stock_invariants(state);
        evaluator.check_pause_undone(state);
        evaluator.check_oversell_ahead(state);
    }
    for queue in &monitor.queues {
        evaluator.check_broker_blocked(queue);
        match queue.config.role {
            QueueRole::DeadLetters => evaluator.check_dead_letters(queue),
            QueueRole::Claims => {
                evaluator.check_backlog_growing(queue);
                evaluator.check_no_consumers(queue);
                evaluator.check_orders_lost(queue);
            }
        }
    }
    evaluator.check_pool_full();
    evaluator.check_lock_waits();
    evaluator.check_redis_at_risk();
    evaluator.check_slow_or_failing();
    evaluator.check_source_down();
    evaluator.alerts
}

impl RuleEvaluator<'_> {
    fn add_alert(&mut self, kind: Kind, subject: &str, message: String) {
        self.alerts.push(Alert { kind, subject: subject.into(), campaign: None, message });
    }

    fn add_campaign_alert(&mut self, kind: Kind, state: &CampaignState, message: String) {
        let id = &state.campaign.id;
        self.alerts.push(Alert { kind, subject: id.to_string(), campaign: Some(id.clone()), message });
    }

    /// Returns whether an event at time `at` is within `alerts.linger`.
    fn is_recent(&self, at: Timestamp) -> bool {
        self.now.duration_since(at) <= self.monitor.config.alerts.event_alert_duration
    }

    fn get_trend_start(&self) -> Timestamp {
        self.now - self.monitor.config.alerts.trend_window
    }

    fn check_counter_missing(&mut self, state: &CampaignState) {
        if !state.is_counter_missing() {
            return;
        }
        let id = &state.campaign.id;
        // Only an upcoming campaign uses this value, and it always has a start time.
        let opens_in = state.campaign.starts_at.unwrap_or_default().duration_since(self.now);
        match state.campaign.get_phase(self.now) {
            Phase::Open if state.was_loaded() => {
                self.add_campaign_alert(Kind::CounterVanished, state, message::counter_vanished(id))
            }
            Phase::Open => self.add_campaign_alert(Kind::NotPreloaded, state, message::open_not_preloaded(id)),
            Phase::Upcoming if opens_in <= self.monitor.config.alerts.preload_within => {
                self.add_campaign_alert(
                    Kind::NotPreloaded,
                    state,
                    message::not_preloaded(id, i18n::format_whole_seconds(opens_in)),
                );
            }
            Phase::Upcoming | Phase::Ended => {}
        }
    }

    fn check_counter_increase(&mut self, state: &CampaignState) {
        if let Some((_, units)) = state.throughput.unexplained_increase.filter(|(at, _)| self.is_recent(*at)) {
            self.add_campaign_alert(
                Kind::CounterRose,
                state,
                message::counter_rose(&state.campaign.id, i18n::format_units(units)),
            );
        }
    }

    fn check_stock_invariants(&mut self, state: &CampaignState) {
        let id = &state.campaign.id;
        if let Some(remaining) = state.campaign.remaining.filter(|remaining| *remaining < Units::ZERO) {
            self.add_campaign_alert(Kind::NegativeStock, state, message::negative_stock(id, remaining));
        }
        if let Some(excess) =
            state.ledger.value.map(|ledger| ledger.oversold_units()).filter(|excess| excess.is_positive())
        {
            self.add_campaign_alert(Kind::Oversold, state, message::oversold(id, i18n::format_units(excess)));
        }
    }

    fn check_pause_undone(&mut self, state: &CampaignState) {
        let is_ended = state.campaign.get_phase(self.now) == Phase::Ended;
        let Some(on_sale) = state.get_units_on_sale_during_pause().filter(|_| !is_ended) else { return };
        let id = &state.campaign.id;
        let description = if state.is_pause_undone() {
            message::pause_undone(id, i18n::format_units(on_sale))
        } else {
            message::on_sale_during_pause(id, i18n::format_units(on_sale))
        };
        self.add_campaign_alert(Kind::PauseUndone, state, description);
    }

    fn check_oversell_ahead(&mut self, state: &CampaignState) {
        let Some(projection) = state.projection.filter(|projection| projection.get_shortfall().is_positive()) else {
            return;
        };
        let id = &state.campaign.id;
        let shortfall = i18n::format_units(projection.get_shortfall());
        let description = if projection.on_sale.is_positive() {
            message::oversell_ahead(id, shortfall, projection.on_sale, projection.queued, projection.available)
        } else {
            message::oversell_queued(id, shortfall, projection.queued, projection.available)
        };
        self.add_campaign_alert(Kind::OversellAhead, state, description);
    }

    fn check_broker_blocked(&mut self, queue: &QueueState) {
        if let Some(reason) = queue.depth.value.as_ref().and_then(|depth| depth.blocked_reason.as_ref()) {
            self.add_alert(
                Kind::BrokerBlocked,
                &queue.config.name,
                message::broker_blocked(&queue.config.name, reason),
            );
        }
    }

    fn check_dead_letters(&mut self, queue: &QueueState) {
        if let Some(count) = queue.depth.value.as_ref().map(|depth| depth.backlog()).filter(|count| *count > 0) {
            self.add_alert(
                Kind::DeadLetters,
                &queue.config.name,
                message::dead_letters(&queue.config.name, i18n::format_message_count(count)),
            );
        }
    }

    /// Returns the backlog at the start, the middle and the end of the `alerts.trend` window.
    fn get_backlog_trend(&self, queue: &QueueState) -> Option<[f64; 3]> {
        queue.depth.get_fresh_value(self.now)?;
        let middle = self.now - self.monitor.config.alerts.trend_window / 2;
        Some([
            queue.backlog.get_value_at(self.get_trend_start())?,
            queue.backlog.get_value_at(middle)?,
            queue.backlog.get_value_at(self.now)?,
        ])
    }

    fn check_backlog_growing(&mut self, queue: &QueueState) {
        let config = &self.monitor.config.alerts;
        let Some([first, middle, last]) = self.get_backlog_trend(queue) else { return };
        if first < middle && middle < last && last >= config.backlog_threshold as f64 {
            let name = &queue.config.name;
            let window = i18n::format_duration(config.trend_window);
            let description = match self.monitor.list_pools(self.now).into_iter().find(|(pool, _)| pool.is_full()) {
                Some((pool, _)) => message::backlog_behind_pool(name, window, pool.name),
                None => message::backlog_growing(name, window, i18n::format_number(last as i64)),
            };
            self.add_alert(Kind::BacklogGrowing, name, description);
        }
    }

    /// Returns the units settled since `from` in the campaigns that `queue` serves.
    fn sum_settled_since(&self, queue: &QueueState, from: Timestamp) -> f64 {
        let served = self.monitor.campaigns.iter().filter(|state| queue.config.carries_campaign(&state.campaign.id));
        served.map(|state| state.throughput.settled.get_change_since(from)).sum()
    }

    fn check_no_consumers(&mut self, queue: &QueueState) {
        let Some(depth) = queue.depth.value.as_ref().filter(|depth| depth.ready_count > 0) else { return };
        // If the queue reports no consumer count, a backlog that makes no progress implies that it has none.
        let is_stalled = || {
            self.get_backlog_trend(queue).is_some_and(|trend| trend[0] > 0.0 && trend.is_sorted())
                && queue.dequeued.get_change_since(self.get_trend_start()) == 0.0
                && self.sum_settled_since(queue, self.get_trend_start()) == 0.0
        };
        if depth.consumer_count.map_or_else(is_stalled, |consumers| consumers == 0) {
            self.add_alert(
                Kind::NoConsumers,
                &queue.config.name,
                message::no_consumers(&queue.config.name, i18n::format_message_count(depth.ready_count)),
            );
        }
    }

    fn check_orders_lost(&mut self, queue: &QueueState) {
        let config = &self.monitor.config.alerts;
        // Both stores are read with a delay. Acknowledgements are therefore counted only up to the oldest ledger
        // reading of an active campaign, and orders are counted over a longer window.
        let active_campaigns = self
            .monitor
            .campaigns
            .iter()
            .filter(|state| state.throughput.deducted.get_change_since(self.now - 2 * config.trend_window) > 0.0);
        let known_until = active_campaigns.map(|state| state.throughput.settled.last_timestamp()).min().flatten();
        let Some(window_end) = known_until else { return };
        let window_start = window_end - config.trend_window;
        let extended_start = window_start - config.trend_window / 2;
        if queue.dequeued.get_value_at(extended_start).is_none() {
            // The queue's history does not cover the extended window yet.
            return;
        }
        let Some(dequeued_at_start) = queue.dequeued.get_value_at(window_start) else { return };
        let Some(dequeued_at_end) = queue.dequeued.get_value_at(window_end) else { return };
        let acknowledged = dequeued_at_end - dequeued_at_start;
        let settled = self.sum_settled_since(queue, extended_start);
        // A consumer can acknowledge a message that it rejects, so the loss is capped at the deducted units.
        let deducted: f64 = self
            .monitor
            .campaigns
            .iter()
            .map(|state| state.throughput.deducted.get_change_since(Timestamp::default()))
            .sum();
        let lost = (acknowledged - settled).min(deducted - self.sum_settled_since(queue, Timestamp::default()));
        if acknowledged >= MIN_SAMPLE_SIZE && lost > acknowledged * config.lost_order_ratio_threshold {
            let deadlocks = self
                .monitor
                .deadlocks
                .first_timestamp()
                .map(|_| i18n::format_number(self.monitor.deadlocks.get_change_since(window_start) as i64));
            let prefetch = queue.depth.value.as_ref().and_then(|depth| depth.prefetch_count);
            let description = message::orders_lost(
                &queue.config.name,
                i18n::format_number(acknowledged as i64),
                i18n::format_number(settled as i64),
                i18n::format_or_unknown(deadlocks),
                i18n::format_or_unknown(prefetch),
            );
            self.add_alert(Kind::OrdersLost, &queue.config.name, description);
        }
    }

    fn check_pool_full(&mut self) {
        for (pool, _) in self.monitor.list_pools(self.now).into_iter().filter(|(pool, _)| pool.is_full()) {
            self.add_alert(
                Kind::PoolFull,
                &pool.name,
                message::pool_full(&pool.name, pool.used, i18n::format_or_unknown(pool.waiting)),
            );
        }
    }

    fn check_lock_waits(&mut self) {
        let name = self.monitor.dialect.name();
        let waits = self.monitor.database_load.value.as_ref().and_then(|load| load.lock_wait_count).unwrap_or(0);
        let deadlocks = self.monitor.deadlocks.get_change_since(self.get_trend_start()).round();
        if waits >= self.monitor.config.alerts.lock_wait_threshold {
            self.add_alert(Kind::LockWaits, name, message::lock_waits(name, waits));
        } else if deadlocks >= self.monitor.config.alerts.deadlock_threshold as f64 {
            self.add_alert(
                Kind::LockWaits,
                name,
                message::deadlocks(name, deadlocks, i18n::format_duration(self.monitor.config.alerts.trend_window)),
            );
        }
    }

    fn check_redis_at_risk(&mut self) {
        let config = &self.monitor.config.alerts;
        let evicted = self.monitor.evictions.get_change_since(self.now - config.event_alert_duration).ceil();
        let memory = self.monitor.redis_info.value.as_ref().and_then(|info| info.compute_memory_ratio());
        let description = match memory.filter(|ratio| *ratio >= config.redis_memory_ratio_threshold) {
            _ if self.monitor.redis_restarted_at.is_some_and(|at| self.is_recent(at)) => message::redis_restarted(),
            _ if evicted > 0.0 => message::redis_evicts(i18n::format_key_count(evicted as i64)),
            Some(ratio) => message::redis_nearly_full(i18n::format_percent(ratio)),
            None => return,
        };
        self.add_alert(Kind::RedisAtRisk, "redis", description);
    }

    fn check_slow_or_failing(&mut self) {
        let config = &self.monitor.config.alerts;
        for service in &self.monitor.services {
            let Some(traffic) =
                service.get_traffic(self.now).filter(|traffic| traffic.request_count >= MIN_SAMPLE_SIZE)
            else {
                continue;
            };
            let name = &service.config.name;
            if let Some(ratio) = traffic.error_ratio.filter(|ratio| *ratio > config.error_ratio_threshold) {
                self.add_alert(Kind::SlowOrFailing, name, message::failing(name, i18n::format_percent(ratio)));
            } else if let Some(response_time) =
                traffic.p99.or(traffic.mean).filter(|response_time| *response_time > config.response_time_threshold)
            {
                self.add_alert(Kind::SlowOrFailing, name, message::slow(name, i18n::format_duration(response_time)));
            }
        }
    }

    fn check_source_down(&mut self) {
        let mut reasons = Vec::new();
        for source in self
            .monitor
            .list_sources(self.now)
            .into_iter()
            .filter(|source| matches!(source.state, Freshness::Failed | Freshness::Stale))
        {
            let reason = source.error.unwrap_or_else(|| message::source_silent(&source.name));
            // A Redis outage fails its queues with the same error, which is reported only once.
            if !reasons.contains(&reason) {
                self.add_alert(Kind::SourceDown, &source.name, i18n::labelled(&source.name, &reason));
                reasons.push(reason);
            }
        }
    }
}

#[cfg(test)]
mod tests;
