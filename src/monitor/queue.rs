//! The monitored state of one queue.

use std::time::Duration;

use super::{Reading, TimeSeries};
use crate::config::{QueueConfig, QueueKind};
use crate::domain::Timestamp;
use crate::error::Result;
use crate::i18n::{self, format_or_dash};
use crate::queues::QueueDepth;

const RATE_WINDOW: Duration = Duration::from_secs(5);
/// RabbitMQ updates its totals only every five seconds, so its rates need a longer window.
const RABBITMQ_RATE_WINDOW: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct QueueState {
    pub config: QueueConfig,
    pub depth: Reading<QueueDepth>,
    pub backlog: TimeSeries,
    /// The cumulative number of messages enqueued.
    pub enqueued: TimeSeries,
    /// The cumulative number of messages dequeued.
    pub dequeued: TimeSeries,
}

impl QueueState {
    pub(super) fn new(config: &QueueConfig) -> Self {
        Self {
            config: config.clone(),
            depth: Reading::default(),
            backlog: TimeSeries::default(),
            enqueued: TimeSeries::default(),
            dequeued: TimeSeries::default(),
        }
    }

    pub(super) fn record_result(&mut self, result: Result<QueueDepth>, at: Timestamp, next_in: Duration) {
        if let Ok(depth) = &result {
            self.backlog.push(at, depth.backlog() as f64);
            if let Some(enqueued_total) = depth.enqueued_total {
                self.enqueued.push(at, enqueued_total as f64);
            }
            if let Some(dequeued_total) = depth.dequeued_total {
                self.dequeued.push(at, dequeued_total as f64);
            }
        }
        self.depth.record_result(result, at, next_in);
    }

    fn get_rate(&self, series: &TimeSeries, now: Timestamp) -> Option<f64> {
        let window =
            if matches!(self.config.kind, QueueKind::RabbitMq { .. }) { RABBITMQ_RATE_WINDOW } else { RATE_WINDOW };
        series.get_latest_rate(window).filter(|_| self.depth.get_fresh_value(now).is_some())
    }

    pub fn enqueued_per_second(&self, now: Timestamp) -> Option<f64> {
        self.get_rate(&self.enqueued, now).map(|rate| rate.max(0.0))
    }

    pub fn dequeued_per_second(&self, now: Timestamp) -> Option<f64> {
        self.get_rate(&self.dequeued, now).map(|rate| rate.max(0.0))
    }

    /// Returns the change of the backlog in messages per second.
    pub fn get_backlog_rate(&self, now: Timestamp) -> Option<f64> {
        self.get_rate(&self.backlog, now)
    }

    /// Formats one table row: ready, unacknowledged, oldest, in, out, time to drain and consumers.
    pub fn format_cells(&self, now: Timestamp) -> [String; 7] {
        let Some(depth) = &self.depth.value else { return std::array::from_fn(|_| i18n::UNKNOWN.into()) };
        [
            format!("{}{}", i18n::format_number(depth.ready_count), if depth.is_lower_bound { "+" } else { "" }),
            format_or_dash(depth.unacknowledged_count.map(i18n::format_number)),
            format_or_dash(depth.oldest_age.map(i18n::format_duration)),
            format_or_dash(self.enqueued_per_second(now).map(i18n::format_rate)),
            format_or_dash(self.dequeued_per_second(now).map(i18n::format_rate)),
            format_or_dash(
                self.estimate_drain_time(now).filter(|drain_time| !drain_time.is_zero()).map(i18n::format_duration),
            ),
            format_or_dash(depth.consumer_count.map(i18n::format_number)),
        ]
    }

    /// Returns the column headings for `format_cells`.
    pub fn get_headings() -> [String; 7] {
        use i18n::label::*;
        [ready(), unacknowledged(), oldest(), rate_in(), rate_out(), drains_in(), consumers()]
    }

    /// Estimates the time until the backlog is empty. Returns `None` unless it is shrinking.
    pub fn estimate_drain_time(&self, now: Timestamp) -> Option<Duration> {
        let backlog = self.depth.get_fresh_value(now)?.backlog();
        Duration::try_from_secs_f64((backlog as f64 / -self.get_backlog_rate(now).filter(|trend| *trend < 0.0)?).ceil())
            .ok()
    }
}
