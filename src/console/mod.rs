//! The console's event loop. It owns the terminal, passes events to the model and executes the
//! resulting effects. All store access runs in background tasks, so the loop never blocks on it.

mod tasks;
mod terminal;

use std::time::Duration;

use tasks::TaskRunner;
use terminal::TerminalSession;
pub use terminal::require_terminal;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::app::App;
use crate::domain::Timestamp;
use crate::error::Result;
use crate::monitor::{Collectors, IDLE_SCAN_INTERVAL, MonitorState};
use crate::runtime::logging::{LogOutput, init_logging};
use crate::runtime::signals::ShutdownSignals;
pub use crate::ui::DisplayOptions;
use crate::ui::{Effect, Event, Model, update};
use crate::views;

/// Minimum interval between frames that samples cause. Any other event is drawn immediately.
const SAMPLE_FRAME_INTERVAL: Duration = Duration::from_millis(250);
/// Delay after a sample, so that samples that arrive together are drawn in one frame.
const SAMPLE_COALESCE_DELAY: Duration = Duration::from_millis(15);
/// Interval between frames while a job is running.
const JOB_FRAME_INTERVAL: Duration = Duration::from_millis(100);

fn get_delay_to_next_second() -> Duration {
    Duration::from_millis(1000 - Timestamp::now().as_millis().rem_euclid(1000) as u64)
}

/// Runs the console until the operator quits or a shutdown signal arrives.
pub async fn run(app: &App, options: DisplayOptions) -> Result<()> {
    let shop = app.shop();
    init_logging(LogOutput::File);
    let mut signals = ShutdownSignals::listen();
    let (event_sender, mut event_receiver) = mpsc::unbounded_channel();
    let mut screen = TerminalSession::open(event_sender.clone())?;
    let mut model =
        Model::new(MonitorState::new(shop.config().clone(), shop.db().dialect()), options, Timestamp::now());
    screen.draw(|frame| views::draw(frame, &model))?;

    let mut collectors = Collectors::start(shop, IDLE_SCAN_INTERVAL);
    let mut tasks = TaskRunner::start(app, event_sender);
    let mut next_tick_at = Instant::now() + get_delay_to_next_second();
    let mut drawn_at = Instant::now() - SAMPLE_FRAME_INTERVAL;
    loop {
        let event = tokio::select! {
            biased;
            () = signals.wait_for_signal() => return Ok(()),
            Some(event) = event_receiver.recv() => event,
            () = sleep_until(next_tick_at) => Event::Tick(Timestamp::now(), tasks.stage()),
            Some(sample) = collectors.samples.recv() => Event::Sample(Box::new(sample)),
        };
        let is_sample = matches!(event, Event::Sample(_) | Event::Timeline(_));
        for effect in update(&mut model, event) {
            match effect {
                Effect::Quit => return Ok(()),
                Effect::SetFocus(campaign) => _ = collectors.focus.send_replace(Some(campaign)),
                Effect::StartJob(job, task) => tasks.start_job(job, *task),
                Effect::CancelJob => tasks.cancel_job(),
                Effect::RecordAlertTransition(transition) => tasks.record_transition(transition),
                Effect::Redraw => screen.force_full_redraw(),
            }
        }
        if is_sample {
            next_tick_at =
                next_tick_at.min((drawn_at + SAMPLE_FRAME_INTERVAL).max(Instant::now() + SAMPLE_COALESCE_DELAY));
        } else if event_receiver.is_empty() {
            screen.draw(|frame| views::draw(frame, &model))?;
            drawn_at = Instant::now();
            let delay = if model.job.is_some() { JOB_FRAME_INTERVAL } else { get_delay_to_next_second() };
            next_tick_at = if next_tick_at <= drawn_at { drawn_at + delay } else { next_tick_at.min(drawn_at + delay) };
        }
    }
}
