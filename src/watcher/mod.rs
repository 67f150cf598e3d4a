//! `watch`: the console's alert rules and timed reconciles, with no screen. It never repairs.

mod delivery;
mod metrics;
mod reconciler;
mod schedule;
mod webhook;

use std::time::Duration;

use delivery::{Delivery, PendingNotification};
use metrics::MetricsPage;
use reconciler::{ReconcileJob, Trigger, run_reconcile_loop};
use schedule::Schedule;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use webhook::{Notification, Webhook};

use crate::domain::Timestamp;
use crate::i18n::alert as message;
use crate::monitor::{AlertTracker, AlertTransition, Collectors, MonitorState, record_alert_transition};
use crate::runtime::logging::build_event;
use crate::shop::Shop;
use crate::state::{AlertChange, AlertChannel, AuditOutcome};

/// The capacity of each channel between the main loop and a background task.
const CHANNEL_CAPACITY: usize = 10_000;

/// A request for the current metrics page, which is sent back through it.
pub type Scrape = oneshot::Sender<String>;

/// Sends events to the log and to the webhook.
#[derive(Clone)]
struct Notifier {
    shop: Shop,
    log: fn(&Value),
    notification_sender: mpsc::Sender<PendingNotification>,
}

fn log_error(log: fn(&Value), cause: impl ToString) {
    log(&build_event("error", json!({ "message": cause.to_string() })));
}

impl Notifier {
    fn log_error(&self, cause: impl ToString) {
        log_error(self.log, cause);
    }

    /// Logs `event` and queues it for the webhook. `change` deduplicates it among watchers.
    fn notify(&self, change: AlertChange, event: Value, text: String) {
        (self.log)(&event);
        if self.shop.config().alerts.webhook.is_some() {
            let notification = Notification { event, text, created_at_ms: Timestamp::now().as_millis() };
            self.notification_sender
                .try_send(PendingNotification { change, notification })
                .unwrap_or_else(|cause| self.log_error(cause));
        }
    }

    fn notify_transition(&self, AlertTransition { alert, is_firing }: &AlertTransition) {
        let state = if *is_firing { AuditOutcome::Firing } else { AuditOutcome::Cleared };
        let runbook = message::runbook(alert.kind.runbook_anchor());
        let fields = json!({ "state": state, "alert": alert.kind, "subject": alert.subject, "campaign": alert.campaign, "message": alert.message, "runbook": runbook });
        let text = message::notice(state.label(), alert.kind, &alert.message, runbook);
        let change =
            AlertChange { name: alert.kind.to_string(), subject: alert.subject.clone(), is_firing: *is_firing };
        self.notify(change, build_event("alert", fields), text);
    }
}

/// Runs until it is dropped. `log` gets one JSON document for each event.
pub async fn run_watcher(shop: Shop, mut scrapes: mpsc::Receiver<Scrape>, log: fn(&Value)) {
    let config = shop.config().alerts.clone();
    let mut collectors = Collectors::start(&shop, config.invariant_check_interval);
    let mut monitor_state = MonitorState::new(shop.config().clone(), shop.db().dialect());
    let mut alerts = AlertTracker::default();
    let mut schedule = Schedule::default();
    let (notification_sender, notification_receiver) = mpsc::channel(CHANNEL_CAPACITY);
    let (transition_sender, mut transition_receiver) = mpsc::channel(CHANNEL_CAPACITY);
    let (job_sender, job_receiver) = mpsc::channel(CHANNEL_CAPACITY);
    let notifier = Notifier { shop: shop.clone(), log, notification_sender };
    let mut tasks = JoinSet::new();
    if let Some(url) = &config.webhook {
        let webhook = Webhook::new(url.clone(), config.webhook_format(), shop.config().get_time_zone());
        tasks.spawn(Delivery::new(shop.state().clone(), webhook, log).run_delivery_loop(notification_receiver));
    }
    let recorder = notifier.clone();
    tasks.spawn(async move {
        while let Some(transition) = transition_receiver.recv().await {
            record_alert_transition(recorder.shop.state(), &transition)
                .await
                .unwrap_or_else(|error| recorder.log_error(error));
        }
    });
    tasks.spawn(run_reconcile_loop(notifier.clone(), job_receiver));
    let channel = if config.webhook.is_some() { AlertChannel::Webhook } else { AlertChannel::Timeline };
    match shop.state().list_firing_alerts(channel).await {
        Ok(announced) => alerts.restore_alerts(announced, &config, Timestamp::now()),
        Err(error) => notifier.log_error(error),
    }

    let mut ticks = tokio::time::interval(Duration::from_millis(500));
    let mut totals_due_at = Timestamp::now() + config.invariant_check_interval.min(Duration::from_secs(5));
    loop {
        tokio::select! {
            Some(sample) = collectors.samples.recv() => monitor_state.apply_sample(sample),
            Some(reply) = scrapes.recv() => reply.send(MetricsPage::from_state(&monitor_state, &alerts, Timestamp::now()).encode()).unwrap_or_default(),
            _ = ticks.tick() => {
                let now = Timestamp::now();
                for transition in alerts.update(&monitor_state, now) {
                    notifier.notify_transition(&transition);
                    transition_sender.try_send(transition).unwrap_or_else(|cause| notifier.log_error(cause));
                }
                let submit_job = |(id, deduplication_key), trigger| {
                    job_sender.try_send(ReconcileJob::new(id, deduplication_key, trigger)).unwrap_or_else(|cause| notifier.log_error(cause));
                };
                schedule.take_end_of_sale_jobs(&monitor_state, now).into_iter().for_each(|due| submit_job(due, Trigger::EndOfSale));
                if now >= totals_due_at {
                    totals_due_at = now + config.invariant_check_interval;
                    schedule.check_totals(&monitor_state, now, log).into_iter().for_each(|due| submit_job(due, Trigger::TotalsMismatch));
                }
            }
        }
    }
}

pub fn build_started_event(metrics_address: Option<std::net::SocketAddr>) -> Value {
    build_event("started", json!({ "metrics": metrics_address.map(|address| format!("http://{address}/metrics")) }))
}
