//! The names of the alerts.

use serde::Serialize;

/// The kinds of alert, in decreasing order of severity.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::VariantNames,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertKind {
    Oversold,
    NegativeStock,
    PauseUndone,
    OversellAhead,
    CounterVanished,
    CounterRose,
    OrdersLost,
    BrokerBlocked,
    SourceDown,
    NoConsumers,
    BacklogGrowing,
    DeadLetters,
    RedisAtRisk,
    PoolFull,
    LockWaits,
    SlowOrFailing,
    NotPreloaded,
}

impl AlertKind {
    /// Returns the anchor of the section of `docs/runbook.md` that covers this alert.
    pub fn runbook_anchor(self) -> &'static str {
        match self {
            Self::Oversold | Self::NegativeStock => "negative-stock",
            Self::PauseUndone => "a-pause-was-undone",
            Self::OversellAhead => "an-oversell-is-coming",
            Self::CounterRose => "redis-and-sql-disagree",
            Self::OrdersLost | Self::DeadLetters => "a-buyer-won-but-has-no-order",
            Self::BrokerBlocked | Self::NoConsumers | Self::BacklogGrowing => "backlog",
            Self::CounterVanished | Self::RedisAtRisk => "redis-lost-its-data",
            Self::PoolFull | Self::LockWaits | Self::SlowOrFailing => "timeouts-from-a-full-pool",
            Self::SourceDown => "a-source-is-down",
            Self::NotPreloaded => "a-campaign-is-not-preloaded",
        }
    }
}
