//! The dialog that asks for one value.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use tui_input::Input;

use super::{COMMAS, edit_input};
use crate::app::Request;
use crate::config::{parse_duration, parse_units};
use crate::domain::CampaignId;
use crate::i18n::screen as messages;
use crate::native::operations;
use crate::operations::reconcile::Reconciliation;
use crate::operations::report::ReportFormat;
use crate::operations::rollback::OrderSelection;
use crate::ui::Task;

/// The command that a prompt's value is for.
#[derive(Clone, Debug)]
pub enum PromptKind {
    RecordTotal(CampaignId),
    PreloadTtl(Vec<CampaignId>),
    FindBuyer(CampaignId),
    ReleaseOrders(CampaignId),
    ApplyPlanFile,
    SavePlan,
    SaveReport,
    WriteConfig,
    Resize(CampaignId),
    Block,
    Unblock,
}

#[derive(Debug)]
pub struct PromptDialog {
    kind: PromptKind,
    pub input: Input,
    /// Why the submitted value was rejected. Cleared by the next edit.
    pub error: Option<String>,
}

impl PromptDialog {
    pub(in crate::ui) fn new(kind: PromptKind, initial_value: &str) -> Self {
        Self { kind, input: initial_value.into(), error: None }
    }

    pub fn title(&self) -> String {
        match &self.kind {
            PromptKind::RecordTotal(id) => messages::ask_total(id),
            PromptKind::PreloadTtl(_) => messages::ask_ttl(),
            PromptKind::FindBuyer(id) => messages::ask_buyer(id),
            PromptKind::ReleaseOrders(id) => messages::ask_orders(id),
            PromptKind::ApplyPlanFile => messages::ask_plan_to_apply(),
            PromptKind::SavePlan => messages::ask_plan_to_save(),
            PromptKind::SaveReport => messages::ask_report(),
            PromptKind::WriteConfig => messages::ask_config(),
            PromptKind::Resize(id) => messages::ask_resize(id),
            PromptKind::Block => messages::ask_block(),
            PromptKind::Unblock => messages::ask_unblock(),
        }
    }

    /// Returns the task to start if `key` submits a valid value. `reconciliation` is the result that a plan or
    /// report is saved from.
    pub(in crate::ui) fn handle_key(
        &mut self,
        key: KeyEvent,
        reconciliation: Option<&Arc<Reconciliation>>,
    ) -> Option<Task> {
        self.error = None;
        if key.code == KeyCode::Enter {
            match self.build_task(reconciliation) {
                Ok(task) => return Some(task),
                Err(error) => self.error = Some(error),
            }
        } else {
            edit_input(&mut self.input, key);
        }
        None
    }

    fn build_task(&self, reconciliation: Option<&Arc<Reconciliation>>) -> Result<Task, String> {
        let input = self.input.value().trim();
        if input.is_empty() {
            return Err(messages::type_something());
        }
        let require_reconciliation = || reconciliation.cloned().ok_or_else(messages::reconcile_empty);
        let propose_native = |request| Task::Propose(Request::Native(request));
        let parse_blocks = || {
            let subjects: Vec<_> = input.split(COMMAS).map(|subject| subject.trim().to_owned()).collect();
            operations::parse_blocks(&subjects, &[], &[])
        };
        Ok(match self.kind.clone() {
            PromptKind::RecordTotal(id) => Task::Propose(Request::RecordTotal(id, parse_units(input)?)),
            PromptKind::PreloadTtl(ids) => Task::Propose(Request::Preload(ids, Some(parse_duration(input)?))),
            PromptKind::FindBuyer(id) => Task::TraceBuyer(id, input.into()),
            PromptKind::ReleaseOrders(id) => {
                let order_ids = input.split([' ', ',']).filter(|id| !id.is_empty()).map(Into::into).collect();
                Task::Propose(Request::Rollback(id, OrderSelection::Orders(order_ids)))
            }
            PromptKind::ApplyPlanFile => Task::Propose(Request::ApplyFile(PathBuf::from(input), Default::default())),
            PromptKind::SavePlan => Task::SavePlan(PathBuf::from(input), require_reconciliation()?),
            PromptKind::SaveReport => {
                // Rejects an unsupported file extension while the operator can still correct it.
                ReportFormat::from_path(Path::new(input)).map_err(|error| error.message)?;
                Task::SaveReport(PathBuf::from(input), require_reconciliation()?)
            }
            PromptKind::WriteConfig => Task::WriteConfig(PathBuf::from(input)),
            PromptKind::Resize(id) => propose_native(operations::Request::Resize(id, parse_units(input)?)),
            PromptKind::Block => propose_native(operations::Request::Block(parse_blocks()?)),
            PromptKind::Unblock => propose_native(operations::Request::Unblock(parse_blocks()?)),
        })
    }
}
