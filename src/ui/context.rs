//! The state that event handlers share.

use super::model::{Job, Model};
use super::{Effect, Task};
use crate::app::Request;
use crate::i18n::{self, screen as messages};
use crate::runtime::progress::ProgressStage;

/// The model being updated, and the effects requested so far while handling one event.
pub struct UpdateContext<'a> {
    pub model: &'a mut Model,
    pub effects: Vec<Effect>,
}

impl UpdateContext<'_> {
    /// Starts `task`, superseding the running job. If that job is a write, shows a status message instead.
    pub fn start_task(&mut self, task: Task) {
        if self.model.job.as_ref().is_some_and(|job| job.is_write) {
            self.model.status_message = Some(messages::still_writing());
            return;
        }
        let id = self.model.allocate_job_id();
        self.model.job = Some(Job {
            id,
            stage: ProgressStage { name: i18n::op::checking(), ..ProgressStage::default() },
            is_write: matches!(task, Task::Execute(..) | Task::Migrate),
            is_cancelling: false,
            quit_when_finished: false,
        });
        self.effects.push(Effect::StartJob(id, Box::new(task)));
    }

    /// Starts the task that builds the preview of `request`.
    pub fn propose_request(&mut self, request: Request) {
        self.start_task(Task::Propose(request));
    }
}
