//! Debounces alert conditions. A condition must be true for `alerts.hold` to fire, and false for as long to clear.

use std::collections::BTreeMap;

use super::MonitorState;
use super::rules::{Alert, evaluate_rules};
use crate::config::AlertsConfig;
use crate::domain::{AlertKind, Timestamp};
use crate::error::Result;
use crate::state::{AlertChannel, AuditEntry, AuditOutcome, StateStore};

/// An alert that has just fired or cleared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlertTransition {
    pub alert: Alert,
    pub is_firing: bool,
}

/// An alert whose condition is true, or which is firing and has not cleared yet.
#[derive(Clone, Debug)]
struct TrackedAlert {
    alert: Alert,
    active_since: Timestamp,
    last_active_at: Timestamp,
    is_firing: bool,
    is_muted: bool,
    /// Whether the alert is known only from the state store. Such an alert is not displayed.
    is_restored: bool,
}

/// The debounce state of each alert, keyed by kind and subject.
#[derive(Clone, Debug, Default)]
pub struct AlertTracker(BTreeMap<(AlertKind, String), TrackedAlert>);

impl AlertTracker {
    /// Restores the alerts that an earlier process left firing, so that they clear if their condition has ended.
    /// `stored_alerts` contains the name and subject of each.
    pub fn restore_alerts(&mut self, stored_alerts: Vec<(String, String)>, config: &AlertsConfig, now: Timestamp) {
        // Some rules need two `trend` windows of history before they can confirm their condition.
        let last_active_at = now + 2 * config.trend_window;
        for (name, subject) in stored_alerts {
            // Another version of flashops may have stored an alert name that this one does not have.
            let Ok(kind) = name.parse() else { continue };
            let alert = Alert { kind, message: subject.clone(), subject, campaign: None };
            let tracked = TrackedAlert {
                alert,
                active_since: now,
                last_active_at,
                is_firing: true,
                is_muted: false,
                is_restored: true,
            };
            self.0.entry((kind, tracked.alert.subject.clone())).or_insert(tracked);
        }
    }

    /// Returns the unmuted alerts whose condition is true at `now`, most severe first, ignoring the hold time.
    pub fn evaluate_once(monitor: &MonitorState, now: Timestamp) -> Vec<Alert> {
        let mut alerts = evaluate_rules(monitor, now);
        alerts.retain(|alert| !monitor.config.alerts.is_muted(alert.kind));
        alerts.sort_by_key(|alert| alert.kind);
        alerts
    }

    /// Evaluates the rules, and returns the unmuted alerts that fired or cleared at `now`.
    pub fn update(&mut self, monitor: &MonitorState, now: Timestamp) -> Vec<AlertTransition> {
        let config = &monitor.config.alerts;
        for alert in evaluate_rules(monitor, now) {
            let key = (alert.kind, alert.subject.clone());
            let previous = self.0.get(&key);
            let tracked = TrackedAlert {
                active_since: previous.map_or(now, |previous| previous.active_since),
                last_active_at: now,
                is_firing: previous.is_some_and(|previous| previous.is_firing),
                is_muted: config.is_muted(alert.kind),
                is_restored: false,
                alert,
            };
            self.0.insert(key, tracked);
        }
        let mut transitions = Vec::new();
        self.0.retain(|_, tracked| {
            let is_active = tracked.last_active_at == now;
            let firing = if is_active {
                tracked.is_firing || now.duration_since(tracked.active_since) >= config.debounce_duration
            } else {
                tracked.is_firing && now.duration_since(tracked.last_active_at) < config.debounce_duration
            };
            if firing != tracked.is_firing && !tracked.is_muted {
                let message = &tracked.alert.message;
                let message =
                    if firing { message.clone() } else { crate::i18n::alert::over(get_first_sentence(message)) };
                transitions
                    .push(AlertTransition { alert: Alert { message, ..tracked.alert.clone() }, is_firing: firing });
            }
            tracked.is_firing = firing;
            is_active || firing
        });
        transitions
    }

    /// Iterates over the firing, unmuted alerts, most severe first.
    pub fn iter_firing(&self) -> impl Iterator<Item = &Alert> {
        self.0
            .values()
            .filter(|tracked| tracked.is_firing && !tracked.is_muted && !tracked.is_restored)
            .map(|tracked| &tracked.alert)
    }

    pub fn muted_count(&self) -> usize {
        self.0.values().filter(|tracked| tracked.is_firing && tracked.is_muted).count()
    }
}

/// Returns `message` without the advice that follows its first sentence.
fn get_first_sentence(message: &str) -> &str {
    message.split_once(". ").or(message.split_once('。')).map_or(message, |(sentence, _advice)| sentence)
}

impl AlertTransition {
    /// Builds the audit log entry for this transition.
    pub fn to_audit_entry(&self) -> AuditEntry {
        let entry = AuditEntry::new(
            self.alert.kind,
            self.alert.campaign.clone(),
            if self.is_firing { AuditOutcome::Firing } else { AuditOutcome::Cleared },
        );
        AuditEntry { detail: Some(self.alert.message.clone()), ..entry }
    }
}

/// Appends `transition` to the audit log, unless another console or watcher already has.
pub async fn record_alert_transition(state: &StateStore, transition: &AlertTransition) -> Result<()> {
    let AlertTransition { alert, is_firing: firing } = transition;
    if state.record_alert_transition(AlertChannel::Timeline, &alert.kind.to_string(), &alert.subject, *firing).await? {
        state.append_audit_entry(&transition.to_audit_entry()).await?;
    }
    Ok(())
}
