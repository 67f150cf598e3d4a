//! Progress reporting and cancellation for long-running operations.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};
use crate::i18n;

/// A snapshot of an operation's current stage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgressStage {
    pub name: String,
    /// The number of completed steps.
    pub completed_steps: u64,
    /// The total number of steps, if it is known.
    pub total_steps: Option<u64>,
}

/// A handle through which an operation reports progress and its caller cancels it. Clones share their state.
#[derive(Clone, Default)]
pub struct Progress {
    stage: watch::Sender<ProgressStage>,
    completed_steps: Arc<AtomicU64>,
    cancellation_token: CancellationToken,
}

impl Progress {
    /// Starts the stage `name`, which has `total` steps, and resets the number of completed steps.
    pub fn begin_stage(&self, name: String, total: Option<usize>) {
        self.completed_steps.store(0, Relaxed);
        self.stage.send_replace(ProgressStage {
            name,
            completed_steps: 0,
            total_steps: total.map(|total| total as u64),
        });
    }

    /// Adds `step_count` to the completed steps of the current stage.
    pub fn advance(&self, step_count: usize) {
        self.completed_steps.fetch_add(step_count as u64, Relaxed);
    }

    pub fn current_stage(&self) -> ProgressStage {
        ProgressStage { completed_steps: self.completed_steps.load(Relaxed), ..self.stage.borrow().clone() }
    }

    pub fn cancel(&self) {
        self.cancellation_token.cancel();
    }

    /// Fails if the operation was cancelled. Writes call this between steps, so that no step is left half done.
    pub fn ensure_not_cancelled(&self) -> Result<()> {
        if self.cancellation_token.is_cancelled() { Err(build_cancelled_error()) } else { Ok(()) }
    }

    /// Runs `future`, and drops it if the operation is cancelled. `future` must not write to a store.
    pub async fn run_until_cancelled<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancellation_token.run_until_cancelled(future).await.unwrap_or_else(|| Err(build_cancelled_error()))
    }
}

fn build_cancelled_error() -> Error {
    Error::new(ErrorKind::Cancelled, i18n::cancelled())
}

impl std::fmt::Display for ProgressStage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.completed_steps, self.total_steps) {
            (0, None) => formatter.write_str(&self.name),
            (done, None) => formatter.write_str(&i18n::labelled(&self.name, i18n::format_number(done))),
            (done, Some(total)) => formatter.write_str(&i18n::so_far(
                &self.name,
                i18n::format_number(done.min(total)),
                i18n::format_number(total),
            )),
        }
    }
}
