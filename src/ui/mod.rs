//! The console's state and logic: the [`Model`], the key bindings and [`update`]. It performs no I/O and reads no
//! clock. Input arrives as an [`Event`], and every side effect is returned as an [`Effect`].

mod action_handler;
mod context;
pub mod demo_hints;
mod dialog_handler;
pub mod dialogs;
mod index;
pub mod key_bindings;
mod model;
mod result_handler;
pub mod rows;
mod severity;
mod update;

use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::KeyEvent;
pub use model::{CheckReport, DisplayOptions, Job, Model, Screen, SortOrder};
pub use severity::Severity;
pub use update::update;

use crate::app::Request;
use crate::audit::Confirmation;
use crate::domain::{BuyerId, CampaignId, Timestamp};
use crate::error::Result;
use crate::monitor::{AlertTransition, TimestampedSample};
use crate::operations::buyer_trace::BuyerTrace;
use crate::operations::reconcile::Reconciliation;
use crate::queues::Message;
use crate::runtime::progress::ProgressStage;
use crate::shop::{Checklist, ExecutionReport, Proposal};
use crate::state::AuditEntry;

/// Identifies one run of a [`Task`], so that the result of a superseded run can be discarded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobId(u64);

/// An input to [`update`].
#[derive(Debug)]
pub enum Event {
    Key(KeyEvent),
    Paste(String),
    Resize,
    /// Reading from the terminal failed, so no more keys will arrive.
    InputClosed,
    /// The current time, and the progress of the running job.
    Tick(Timestamp, ProgressStage),
    Sample(Box<TimestampedSample>),
    JobFinished(JobId, Result<TaskResult>),
    /// The latest audit log entries.
    Timeline(Result<Vec<AuditEntry>>),
    /// Alerts that a previous console process left firing in the audit log.
    InheritedAlerts(Vec<(String, String)>),
    /// An alert transition that was not written to the state store, and is therefore kept only in memory.
    UnrecordedAlert(Box<AuditEntry>),
}

/// A side effect that [`update`] requests from the event loop.
#[derive(Debug)]
pub enum Effect {
    Quit,
    /// Repaints every cell of the terminal.
    Redraw,
    /// Tells the collectors which campaign has the focus.
    SetFocus(CampaignId),
    StartJob(JobId, Box<Task>),
    /// Cancels the running job.
    CancelJob,
    /// Writes an alert transition to the audit log.
    RecordAlertTransition(AlertTransition),
}

/// Work that needs I/O and runs in the background.
#[derive(Debug)]
pub enum Task {
    /// Builds the preview of a write, without writing.
    Propose(Request),
    /// Executes a proposal that the operator has confirmed.
    Execute(Box<Proposal>, Confirmation),
    Preflight(Vec<CampaignId>),
    Doctor,
    Migrate,
    WriteConfig(PathBuf),
    /// Reconciles the given campaigns, or all campaigns if `None`.
    Reconcile(Option<Vec<CampaignId>>),
    SavePlan(PathBuf, Arc<Reconciliation>),
    SaveReport(PathBuf, Arc<Reconciliation>),
    /// Reads one buyer's records in every store.
    TraceBuyer(CampaignId, BuyerId),
    /// Lists the dead letters of the named queue.
    ListDeadLetters(String),
    ListItems,
    ListBlocks,
}

/// The result of a successful [`Task`].
#[derive(Debug)]
pub enum TaskResult {
    Proposed(Box<Proposal>),
    /// The title of the executed proposal, and its execution report.
    Executed(String, ExecutionReport),
    Preflight(Checklist, Vec<CampaignId>),
    Doctor(Checklist),
    Reconciled(Arc<Reconciliation>),
    BuyerTrace(Box<BuyerTrace>),
    DeadLetters(Vec<Message>),
    /// A message to show in a dialog.
    Message(String),
    /// A dialog title, and a heading and a body for each row.
    List(String, Vec<(String, String)>),
}
