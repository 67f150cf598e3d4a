//! Executes the model's tasks in the background, and sends their results back as events.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use crate::app::{App, write_starter_config};
use crate::domain::precondition::Assumptions;
use crate::error::{Error, Result};
use crate::monitor::{self, AlertTransition};
use crate::operations::{self, dead_letters};
use crate::runtime::progress::{Progress, ProgressStage};
use crate::state::AlertChannel;
use crate::ui::{Event, JobId, Task, TaskResult};
use crate::{files, i18n};

const MAX_TIMELINE_ENTRY_COUNT: u32 = 500;
const TIMELINE_REFRESH_INTERVAL: Duration = Duration::from_secs(10);

/// The console's background tasks. Dropping it aborts them.
pub struct TaskRunner {
    app: App,
    events: UnboundedSender<Event>,
    /// Progress of the most recent job.
    progress: Progress,
    transitions: UnboundedSender<AlertTransition>,
    timeline_changed: Arc<Notify>,
    running: JoinSet<()>,
}

/// Runs `operation` on a blocking thread, and returns its message as the result.
async fn run_blocking(operation: impl FnOnce() -> Result<String> + Send + 'static) -> Result<TaskResult> {
    let result = tokio::task::spawn_blocking(operation).await.map_err(|cause| Error::failed(i18n::internal(cause)))?;
    result.map(TaskResult::Message)
}

fn build_list_result(title: String, rows: Vec<(String, String)>, format_placeholder: fn() -> String) -> TaskResult {
    TaskResult::List(title, if rows.is_empty() { vec![(String::new(), format_placeholder())] } else { rows })
}

async fn execute_task(app: &App, task: Task, progress: &Progress) -> Result<TaskResult> {
    let shop = app.shop();
    progress.begin_stage(i18n::op::checking(), None);
    Ok(match task {
        Task::Propose(request) => {
            TaskResult::Proposed(Box::new(app.propose(request, Assumptions::NONE, progress).await?))
        }
        Task::Execute(proposal, confirmation) => TaskResult::Executed(
            proposal.preview.title.clone(),
            proposal.execute(shop.as_ref(), confirmation, progress).await?,
        ),
        Task::Preflight(ids) => {
            TaskResult::Preflight(operations::preflight::run_preflight(shop.as_ref(), &ids, progress).await?, ids)
        }
        Task::Doctor => TaskResult::Doctor(operations::doctor::run_doctor(shop.as_ref(), progress).await?),
        Task::Migrate => TaskResult::Message(app.migrate().await?),
        Task::Reconcile(ids) => TaskResult::Reconciled(Arc::new(
            operations::reconcile::reconcile_campaigns(shop.as_ref(), ids.as_deref(), progress).await?,
        )),
        Task::TraceBuyer(campaign, buyer) => TaskResult::BuyerTrace(Box::new(
            operations::buyer_trace::trace_buyer(shop.as_ref(), &campaign, buyer, progress).await?,
        )),
        Task::ListDeadLetters(queue) => {
            TaskResult::DeadLetters(dead_letters::find_queue(shop.as_ref(), Some(&queue))?.peek_messages().await?)
        }
        Task::ListItems => {
            let items = app
                .require_native()?
                .store()
                .list_items()
                .await?
                .into_iter()
                .map(|(item, stock)| (item.to_string(), stock.to_string()));
            build_list_result(i18n::screen::main_stock(), items.collect(), i18n::native::no_items)
        }
        Task::ListBlocks => {
            let blocks = app.require_native()?.store().read_block_list().await?.into_iter().map(|(block, since)| {
                (block.to_string(), i18n::format_zoned_date_time(since, shop.config().get_time_zone()))
            });
            build_list_result(i18n::screen::block_list(), blocks.collect(), i18n::native::no_blocks)
        }
        Task::WriteConfig(path) => {
            let kind = shop.config().shop.kind;
            run_blocking(move || write_starter_config(&path, kind)).await?
        }
        Task::SavePlan(path, result) => run_blocking(move || files::write_plan(&path, &result.plan)).await?,
        Task::SaveReport(path, result) => {
            progress.begin_stage(i18n::op::writing_report(), None);
            let zone = shop.config().get_time_zone();
            run_blocking(move || operations::report::write_report(&path, &result, zone)).await?
        }
    })
}

/// Sends the latest audit entries every `TIMELINE_REFRESH_INTERVAL`, and whenever `timeline_changed` is notified.
async fn run_timeline_loop(app: App, events: UnboundedSender<Event>, timeline_changed: Arc<Notify>) {
    let state = app.shop().state();
    while events.send(Event::Timeline(state.list_audit_entries(None, MAX_TIMELINE_ENTRY_COUNT).await)).is_ok() {
        // A timeout and a notification both lead to a refresh.
        _ = tokio::time::timeout(TIMELINE_REFRESH_INTERVAL, timeline_changed.notified()).await;
    }
}

/// Writes each of `transitions` to the state store. One that cannot be written is sent back to the model,
/// which shows it for this session only.
async fn run_transition_loop(
    app: App,
    mut transitions: UnboundedReceiver<AlertTransition>,
    events: UnboundedSender<Event>,
    timeline_changed: Arc<Notify>,
) {
    let state = app.shop().state();
    let is_read_only = app.shop().config().read_only;
    if !is_read_only {
        // A read error is treated as no inherited alerts. The timeline loop reports state store errors.
        let inherited_alerts = state.list_firing_alerts(AlertChannel::Timeline).await.unwrap_or_default();
        send_event(&events, Event::InheritedAlerts(inherited_alerts));
    }
    while let Some(transition) = transitions.recv().await {
        if is_read_only || monitor::record_alert_transition(state, &transition).await.is_err() {
            send_event(&events, Event::UnrecordedAlert(Box::new(transition.to_audit_entry())));
        }
        timeline_changed.notify_one();
    }
}

fn send_event(events: &UnboundedSender<Event>, event: Event) {
    // The receiver is dropped only when the console exits.
    _ = events.send(event);
}

impl TaskRunner {
    pub fn start(app: &App, events: UnboundedSender<Event>) -> Self {
        let (transitions, transition_receiver) = unbounded_channel();
        let timeline_changed = Arc::new(Notify::new());
        let mut running = JoinSet::new();
        running.spawn(run_timeline_loop(app.clone(), events.clone(), timeline_changed.clone()));
        running.spawn(run_transition_loop(app.clone(), transition_receiver, events.clone(), timeline_changed.clone()));
        Self { app: app.clone(), events, progress: Progress::default(), transitions, timeline_changed, running }
    }

    /// Cancels the previous job and starts `task`. The model never starts a job while a write is running.
    pub fn start_job(&mut self, job_id: JobId, task: Task) {
        std::mem::take(&mut self.progress).cancel();
        // Remove finished tasks from the set.
        while self.running.try_join_next().is_some() {}
        let app = self.app.clone();
        let events = self.events.clone();
        let progress = self.progress.clone();
        let timeline_changed = self.timeline_changed.clone();
        self.running.spawn(async move {
            let result = execute_task(&app, task, &progress).await;
            timeline_changed.notify_one();
            send_event(&events, Event::JobFinished(job_id, result));
        });
    }

    pub fn cancel_job(&self) {
        self.progress.cancel();
    }

    pub fn stage(&self) -> ProgressStage {
        self.progress.current_stage()
    }

    pub fn record_transition(&self, transition: AlertTransition) {
        // The receiver lives as long as `self`.
        _ = self.transitions.send(transition);
    }
}
