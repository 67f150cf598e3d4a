//! An open-loop load generator. A request that is due while every connection is busy waits for one,
//! and its latency includes that wait.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hdrhistogram::Histogram;
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::sync::{Mutex as AsyncMutex, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::report::LoadTestReport;
use super::scenario::{Scenario, VirtualUser};
use super::schedule::{LoadProfile, ScheduledRequest, build_schedule};
use crate::error::{Error, Result};
use crate::i18n::{self, drill as message};
use crate::runtime::progress::Progress;
use crate::stores::http::{format_root_cause, raise_open_file_limit};

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
/// Time after the end of the schedule at which the remaining requests are aborted.
const GRACE_PERIOD: Duration = Duration::from_secs(35);
/// Maximum oversleep of the timer that is excluded from the measured latency.
const TIMER_TOLERANCE: Duration = Duration::from_millis(2);
const MAX_RESPONSE_BYTES: usize = 64 << 10;
/// Maximum number of distinct outcome names, which bounds the report if every error message differs.
const MAX_OUTCOME_COUNT: usize = 20;
const MAX_OUTCOME_WIDTH: usize = 40;
const MAX_LATENCY_MICROS: u64 = 7_200_000_000;
const LATENCY_SIGNIFICANT_DIGITS: u8 = 3;

struct Response {
    status: StatusCode,
    body: String,
}

impl Response {
    /// Returns the error message in the JSON body, or `http_<status>` if there is none.
    fn describe_rejection(&self) -> String {
        // A body that is not JSON has no error field.
        let document: Value = serde_json::from_str(&self.body).unwrap_or_default();
        match ["error", "errorMsg", "message", "msg"].into_iter().find_map(|field| document[field].as_str()) {
            Some(error_message) => i18n::truncate_to_width(error_message, MAX_OUTCOME_WIDTH).into_owned(),
            None => format!("http_{}", self.status.as_u16()),
        }
    }
}

/// Sends `request` and reads its body, stopping once `MAX_RESPONSE_BYTES` have been read.
async fn send_request(request: RequestBuilder) -> reqwest::Result<Response> {
    let mut response = request.send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await?
        && body.len() < MAX_RESPONSE_BYTES
    {
        body.extend_from_slice(&chunk);
    }
    Ok(Response { status: response.status(), body: String::from_utf8_lossy(&body).into_owned() })
}

struct Statistics {
    report: LoadTestReport,
    latency_micros: Histogram<u64>,
}

/// The state that all tasks of one run share.
struct LoadGenerator {
    client: Client,
    scenario: Scenario,
    schedule: Vec<ScheduledRequest>,
    /// Index in `schedule` of the next request to send.
    next_index: AtomicUsize,
    started_at: Instant,
    progress: Progress,
    statistics: Mutex<Statistics>,
}

impl LoadGenerator {
    fn lock_statistics(&self) -> MutexGuard<'_, Statistics> {
        self.statistics.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record_claim(&self, result: reqwest::Result<Response>, is_accepted: bool, latency: Duration) {
        let mut outcome = match &result {
            Ok(_) if is_accepted => "accepted".into(),
            Ok(response) => response.describe_rejection(),
            Err(error) if error.is_timeout() => "timeout".into(),
            Err(_) => "no_answer".into(),
        };
        let Statistics { report, latency_micros } = &mut *self.lock_statistics();
        if !is_accepted && report.outcomes.len() >= MAX_OUTCOME_COUNT && !report.outcomes.contains_key(&outcome) {
            outcome = "other".into();
        }
        *report.outcomes.entry(outcome).or_default() += 1;
        report.sent += 1;
        report.accepted += u64::from(is_accepted);
        report.seconds = self.started_at.elapsed().as_secs_f64();
        latency_micros.saturating_record(latency.as_micros() as u64);
        match result {
            Ok(_) => report.answered += 1,
            Err(error) => _ = report.first_error.get_or_insert_with(|| format_root_cause(&error.without_url())),
        }
    }

    fn record_payment(&self, is_paid: bool) {
        let report = &mut self.lock_statistics().report;
        if is_paid {
            report.paid += 1;
        } else {
            report.payments_failed += 1;
        }
    }

    /// Sends scheduled claims one at a time. Passes each accepted user that should pay to `payment_queue`.
    async fn run_claim_loop(self: Arc<Self>, payment_queue: mpsc::UnboundedSender<VirtualUser>) -> Result<()> {
        while let Some(scheduled) = self.schedule.get(self.next_index.fetch_add(1, Relaxed)) {
            let mut user = self.scenario.create_user(scheduled.buyer_index)?;
            let mut due_at = self.started_at + scheduled.offset();
            if due_at > Instant::now() {
                sleep_until(due_at).await;
                due_at = Instant::now().min(due_at + TIMER_TOLERANCE);
            }
            let Some(request) = self.scenario.build_request(&self.client, 0, &user) else {
                break;
            };
            let result = send_request(request).await;
            let latency = due_at.elapsed();
            let is_accepted = result
                .as_ref()
                .is_ok_and(|response| response.status.is_success() && self.scenario.is_accepted(&response.body));
            if is_accepted
                && scheduled.should_pay
                && let Ok(response) = &result
            {
                // A body that is not JSON leaves the `<reply.*>` placeholders unexpanded.
                user.claim_response = serde_json::from_str(&response.body).unwrap_or_default();
                // The receiver is dropped only when the run ends.
                _ = payment_queue.send(user);
            }
            self.progress.advance(1);
            self.record_claim(result, is_accepted, latency);
        }
        Ok(())
    }

    /// Sends the payment requests of `user` in order. Returns false at the first one that fails.
    async fn send_payment(&self, user: &VirtualUser) -> bool {
        let mut step_index = 1;
        while let Some(request) = self.scenario.build_request(&self.client, step_index, user) {
            if !send_request(request).await.is_ok_and(|response| response.status.is_success()) {
                return false;
            }
            step_index += 1;
        }
        true
    }

    async fn run_payment_loop(
        self: Arc<Self>,
        payment_queue: Arc<AsyncMutex<mpsc::UnboundedReceiver<VirtualUser>>>,
    ) -> Result<()> {
        loop {
            let Some(user) = payment_queue.lock().await.recv().await else {
                return Ok(());
            };
            let is_paid = self.send_payment(&user).await;
            self.record_payment(is_paid);
        }
    }

    fn build_report(&self) -> LoadTestReport {
        let Statistics { report, latency_micros } = &*self.lock_statistics();
        let get_quantile_ms = |quantile| latency_micros.value_at_quantile(quantile) as f64 / 1000.0;
        LoadTestReport {
            p50_ms: get_quantile_ms(0.5),
            p99_ms: get_quantile_ms(0.99),
            max_ms: get_quantile_ms(1.0),
            unfinished: self.schedule.len() as u64 - report.sent,
            per_second: report.answered as f64 / report.seconds.max(0.001),
            ..report.clone()
        }
    }
}

fn to_internal_error(cause: impl std::fmt::Display) -> Error {
    Error::failed(i18n::internal(cause))
}

/// Runs `scenario` with the load of `profile`. If `progress` is cancelled, returns the partial report.
pub async fn generate_load(scenario: &Scenario, profile: &LoadProfile, progress: &Progress) -> Result<LoadTestReport> {
    raise_open_file_limit();
    let client = Client::builder()
        .no_proxy()
        .timeout(RESPONSE_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .map_err(to_internal_error)?;
    let schedule = build_schedule(profile);
    let latency_micros =
        Histogram::new_with_max(MAX_LATENCY_MICROS, LATENCY_SIGNIFICANT_DIGITS).map_err(to_internal_error)?;
    progress.begin_stage(message::buying(), Some(schedule.len()));
    let generator = Arc::new(LoadGenerator {
        client,
        scenario: scenario.clone(),
        schedule,
        next_index: AtomicUsize::new(0),
        started_at: Instant::now(),
        progress: progress.clone(),
        statistics: Mutex::new(Statistics { report: LoadTestReport::default(), latency_micros }),
    });

    let (payment_sender, payment_receiver) = mpsc::unbounded_channel();
    let payment_receiver = Arc::new(AsyncMutex::new(payment_receiver));
    let mut tasks = JoinSet::new();
    for _ in 0..profile.connection_count {
        tasks.spawn(generator.clone().run_claim_loop(payment_sender.clone()));
        tasks.spawn(generator.clone().run_payment_loop(payment_receiver.clone()));
    }
    // The payment loops end when the last sender is dropped.
    drop(payment_sender);
    let join_tasks = async {
        while let Some(result) = tasks.join_next().await {
            result.map_err(to_internal_error)??;
        }
        Ok(())
    };
    let deadline = generator.started_at + profile.duration() + GRACE_PERIOD;
    if let Ok(Err(error)) = timeout_at(deadline, progress.run_until_cancelled(join_tasks)).await
        && progress.ensure_not_cancelled().is_ok()
    {
        return Err(error);
    }
    tasks.shutdown().await;
    Ok(generator.build_report())
}
