//! Applies the result of a finished task to the model.

use super::action_handler::open_screen;
use super::context::UpdateContext;
use super::dialogs::{ConfirmationDialog, Dialog, MessageDialog};
use super::model::{CheckReport, ListState, Model, Screen};
use super::{Task, TaskResult};
use crate::domain::CampaignId;
use crate::error::{ErrorKind, Result};
use crate::shop::{Checklist, ExecutionReport};

pub fn handle_task_result(context: &mut UpdateContext<'_>, result: Result<TaskResult>) {
    let model = &mut *context.model;
    match result {
        Err(error) if error.kind == ErrorKind::Cancelled => model.status_message = Some(error.message),
        Err(error) => show_message(model, MessageDialog::from_error(&error)),
        Ok(TaskResult::Message(message)) => show_message(model, MessageDialog::from_message(message)),
        Ok(TaskResult::List(title, rows)) => show_message(model, MessageDialog::from_rows(title, rows)),
        Ok(TaskResult::BuyerTrace(trace)) => {
            show_message(model, MessageDialog::from_buyer_trace(&trace, model.time_zone()))
        }
        Ok(TaskResult::Preflight(checklist, campaign_ids)) => store_checks(model, checklist, Some(campaign_ids)),
        Ok(TaskResult::Doctor(checklist)) => store_checks(model, checklist, None),
        Ok(TaskResult::DeadLetters(dead_letters)) => model.results.dead_letters = Some(dead_letters),
        Ok(TaskResult::Reconciled(reconciliation)) => {
            model.results.reconciliation = Some(reconciliation);
            model.selection.orders.clear();
        }
        Ok(TaskResult::Proposed(proposal)) if proposal.has_operation() => {
            let dialog = ConfirmationDialog::new(proposal, model.monitor.config.production);
            model.dialog = Some(Dialog::Confirmation(Box::new(dialog)));
        }
        Ok(TaskResult::Proposed(proposal)) => {
            show_message(model, MessageDialog::from_report(proposal.preview.title, &proposal.skipped_steps.into()))
        }
        Ok(TaskResult::Executed(title, report)) => handle_execution_report(context, title, report),
    }
}

fn show_message(model: &mut Model, dialog: MessageDialog) {
    model.dialog = Some(Dialog::Message(dialog));
}

/// Stores a preflight or doctor result, and resets the cursor and filter of the Setup screen.
fn store_checks(model: &mut Model, checklist: Checklist, campaign_ids: Option<Vec<CampaignId>>) {
    model.results.checks = Some(CheckReport { checklist, campaigns: campaign_ids, completed_at: model.now });
    model.navigation.lists[Screen::Setup as usize] = ListState::default();
}

/// Shows the `report` of a write, discards the results that it invalidated, and reloads the current screen's.
fn handle_execution_report(context: &mut UpdateContext<'_>, title: String, report: ExecutionReport) {
    let model = &mut *context.model;
    model.selection.dead_letters.clear();
    model.navigation.pending_focus = report
        .steps
        .iter()
        .find(|step| step.action == crate::operations::action::CREATE)
        .and_then(|step| step.campaign.clone());
    if !report.dead_letters.is_empty() {
        model.results.dead_letters = Some(report.dead_letters);
        return;
    }
    show_message(model, MessageDialog::from_report(title, &report));
    let has_preloaded = report.steps.iter().any(|step| step.action == crate::operations::action::PRELOAD);
    if has_preloaded {
        model.results.preload_steps = report.steps;
    }

    model.results.dead_letters = None;
    let previous_reconciliation = model.results.reconciliation.take();
    let checked_ids = model.results.checks.take().and_then(|checks| checks.campaigns);
    match model.screen {
        Screen::Reconcile | Screen::Rollback if let Some(reconciliation) = previous_reconciliation => {
            let campaign_ids = reconciliation.diagnoses.iter().map(|diagnosis| diagnosis.campaign.clone()).collect();
            context.start_task(Task::Reconcile(Some(campaign_ids)));
        }
        Screen::Setup if checked_ids.is_some() || has_preloaded => {
            let campaign_ids = checked_ids.unwrap_or_else(|| model.list_target_campaigns());
            context.start_task(Task::Preflight(campaign_ids));
        }
        screen => open_screen(context, screen),
    }
}
