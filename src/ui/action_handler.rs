//! Applies each [`Action`] to the model.

use strum::VariantArray;

use super::context::UpdateContext;
use super::dialogs::{Dialog, FormDialog, FormKind, MessageDialog, PaletteDialog, PromptDialog, PromptKind};
use super::index::{get_wrapping, offset_clamped};
use super::key_bindings::Action;
use super::model::{CHART_WINDOWS, Model, Screen, SortOrder};
use super::{Effect, Task, rows};
use crate::app::Request;
use crate::domain::plan_filter::PlanFilter;
use crate::domain::{CampaignId, FindingKind, OrderId};
use crate::i18n::screen as messages;
use crate::operations::dead_letters;
use crate::operations::rollback::OrderSelection;
use crate::shop::DeadLetterAction;

/// Applies `action`. An action that needs a focused campaign does nothing if there is none.
pub fn handle_action(context: &mut UpdateContext<'_>, action: Action) {
    let model = &mut *context.model;
    let focused_id = model.navigation.focused_campaign.clone();
    let target_ids = model.list_target_campaigns();
    match (action, focused_id) {
        (Action::OpenScreen(screen), _) => open_screen(context, screen),
        (Action::CycleScreen(offset), _) => {
            let screen = get_wrapping(Screen::VARIANTS, model.screen as usize, offset);
            open_screen(context, screen);
        }
        (Action::OpenCampaign, _) => open_screen(context, Screen::Live),
        (Action::MoveCursor(offset), _) => move_cursor(model, offset),
        (Action::CycleCampaign(offset), _) => cycle_campaign(context, offset),
        (Action::Back, _) => navigate_back(context),
        (Action::Quit, _) => request_quit(context),
        (Action::OpenHelp, _) => model.dialog = Some(Dialog::Help),
        (Action::OpenPalette, _) => model.dialog = Some(Dialog::Palette(PaletteDialog::default())),
        (Action::EditFilter, _) => model.dialog = Some(Dialog::Filter(model.list_state().filter.as_str().into())),
        (Action::ListAlerts, _) => model.dialog = Some(Dialog::Message(MessageDialog::from_alerts(&model.alerts))),
        (Action::CycleSortOrder, _) => {
            model.navigation.sort_order = get_wrapping(SortOrder::VARIANTS, model.navigation.sort_order as usize, 1)
        }
        (Action::Zoom(offset), _) => {
            model.navigation.zoom_level = offset_clamped(model.navigation.zoom_level, offset, CHART_WINDOWS.len() + 1)
        }
        (Action::ToggleMark, _) => {
            toggle_marks(model, MarkScope::CursorRow);
            move_cursor(model, 1);
        }
        (Action::ToggleAllMarks, _) => toggle_marks(model, MarkScope::AllRows),
        (Action::Doctor, _) => start_task_on_screen(context, Screen::Setup, Task::Doctor),
        (Action::Preflight, _) => start_task_on_screen(context, Screen::Setup, Task::Preflight(target_ids)),
        (Action::Reconcile, Some(id)) if model.screen == Screen::Rollback => {
            context.start_task(Task::Reconcile(Some(vec![id])))
        }
        (Action::Reconcile, _) => start_task_on_screen(context, Screen::Reconcile, Task::Reconcile(Some(target_ids))),
        (Action::ReconcileAll, _) => start_task_on_screen(context, Screen::Reconcile, Task::Reconcile(None)),
        (Action::Migrate, _) => context.start_task(Task::Migrate),
        (Action::Preload, _) => request_preload(context, target_ids),
        (Action::ApplyPlan, _) => {
            let skipped_repairs = model.selection.skipped_repairs.clone();
            propose_plan(context, PlanFilter { skipped_repairs, ..PlanFilter::default() });
        }
        (Action::ToggleRepair, _) => toggle_repair(model),
        (Action::GiveBack, Some(id)) => {
            let only_kinds = vec![FindingKind::NotGivenBack];
            propose_plan(context, PlanFilter { only_kinds, campaigns: vec![id], ..PlanFilter::default() });
        }
        (Action::ApplyPlanFile, _) => open_prompt(model, PromptKind::ApplyPlanFile, "plan.json"),
        (Action::SavePlan, _) => open_prompt(model, PromptKind::SavePlan, "plan.json"),
        (Action::SaveReport, _) => open_prompt(model, PromptKind::SaveReport, "report.xlsx"),
        (Action::WriteConfig, _) => open_prompt(model, PromptKind::WriteConfig, "config.toml"),
        (Action::RecordTotal, Some(id)) => open_prompt(model, PromptKind::RecordTotal(id), ""),
        (Action::ReleaseById, Some(id)) => open_prompt(model, PromptKind::ReleaseOrders(id), ""),
        (Action::ReleaseFromFile, Some(id)) => open_form(model, FormKind::ReleaseFromFile(id)),
        (Action::FindBuyer, Some(id)) => open_buyer_prompt(model, id),
        (Action::Pause, Some(id)) => context.propose_request(Request::Pause(id)),
        (Action::Resume, Some(id)) => context.propose_request(Request::Resume(id)),
        (Action::ReleaseExpired, Some(id)) => context.propose_request(Request::Rollback(id, OrderSelection::Expired)),
        (Action::ReleaseExcess, Some(id)) => context.propose_request(Request::Rollback(id, OrderSelection::Excess)),
        (Action::ReleaseSelected, Some(id)) => {
            let order_ids = list_target_orders(model);
            context.propose_request(Request::Rollback(id, OrderSelection::Orders(order_ids)));
        }
        (Action::Create, _) => open_form(model, FormKind::CreateCampaign),
        (Action::SetItem, _) => open_form(model, FormKind::SetItem),
        (Action::LoadTest, Some(id)) => open_form(model, FormKind::LoadTest(id)),
        (Action::Import, _) => open_form(model, FormKind::ImportCampaigns),
        (Action::Block, _) => open_prompt(model, PromptKind::Block, ""),
        (Action::Unblock, _) => open_prompt(model, PromptKind::Unblock, ""),
        (Action::ListItems, _) => context.start_task(Task::ListItems),
        (Action::ListBlocks, _) => context.start_task(Task::ListBlocks),
        (Action::Resize, Some(id)) => open_prompt(model, PromptKind::Resize(id), ""),
        (Action::Close, Some(id)) => {
            context.propose_request(Request::Native(crate::native::operations::Request::Close(id)))
        }
        (Action::ListDeadLetters, _) => request_dead_letter_action(context, DeadLetterAction::List),
        (Action::ReplayDeadLetters, _) => request_dead_letter_action(context, DeadLetterAction::Replay),
        (Action::DiscardDeadLetters, _) => request_dead_letter_action(context, DeadLetterAction::Discard),
        (Action::CycleDeadLetterQueue, _) => {
            model.navigation.dead_letter_queue_index += 1;
            model.results.dead_letters = None;
            model.selection.dead_letters.clear();
            open_screen(context, Screen::Queues);
        }
        (_, None) => {}
    }
}

/// Switches to `screen`. If no job is running, also loads the screen's data where reading it has no side effects.
pub fn open_screen(context: &mut UpdateContext<'_>, screen: Screen) {
    let model = &mut *context.model;
    model.screen = screen;
    if model.job.is_some() {
        return;
    }
    match screen {
        Screen::Rollback => {
            if let Some(id) = model.navigation.focused_campaign.clone()
                && model.get_focused_diagnosis().is_none()
            {
                context.start_task(Task::Reconcile(Some(vec![id])));
            }
        }
        Screen::Queues => {
            if let Some(queue) = model.get_dead_letter_queue()
                && queue.config.kind.is_in_redis()
                && queue.depth.get_fresh_value(model.now).is_some()
            {
                request_dead_letter_action(context, DeadLetterAction::List);
            }
        }
        _ => {}
    }
}

fn start_task_on_screen(context: &mut UpdateContext<'_>, screen: Screen, task: Task) {
    context.model.screen = screen;
    context.start_task(task);
}

fn open_prompt(model: &mut Model, kind: PromptKind, initial_value: &str) {
    model.dialog = Some(Dialog::Prompt(PromptDialog::new(kind, initial_value)));
}

fn open_form(model: &mut Model, kind: FormKind) {
    model.dialog = Some(Dialog::Form(Box::new(FormDialog::new(kind))));
}

/// Prompts for a buyer id. On the Rollback screen, the initial value is the buyer under the cursor.
fn open_buyer_prompt(model: &mut Model, campaign_id: CampaignId) {
    let initial_value = match model.screen {
        Screen::Rollback if let Some(row) = rows::get_selected_rollback_row(model) => row.buyer.to_string(),
        _ => String::new(),
    };
    open_prompt(model, PromptKind::FindBuyer(campaign_id), &initial_value);
}

/// Proposes a preload. Prompts for a TTL first if a campaign has no end time to derive one from.
fn request_preload(context: &mut UpdateContext<'_>, campaign_ids: Vec<CampaignId>) {
    let has_no_end = |id| context.model.monitor.get_campaign(id).is_some_and(|state| state.campaign.ends_at.is_none());
    if campaign_ids.iter().any(has_no_end) {
        open_prompt(context.model, PromptKind::PreloadTtl(campaign_ids), "72h");
    } else {
        context.propose_request(Request::Preload(campaign_ids, None));
    }
}

/// Returns the marked orders, or else the order under the cursor.
fn list_target_orders(model: &Model) -> Vec<OrderId> {
    if model.selection.orders.is_empty() {
        rows::get_selected_rollback_row(model).and_then(|row| row.order_id()).into_iter().cloned().collect()
    } else {
        model.selection.orders.iter().cloned().collect()
    }
}

/// Moves the cursor by `offset` rows. On the Campaigns and Live screens, the cursor is the campaign focus.
fn move_cursor(model: &mut Model, offset: isize) {
    if matches!(model.screen, Screen::Campaigns | Screen::Live) {
        let campaigns = rows::list_campaigns(model);
        let index =
            model.find_focus_index(&campaigns).map_or(0, |index| offset_clamped(index, offset, campaigns.len()));
        if let Some(state) = campaigns.get(index) {
            model.navigation.focused_campaign = Some(state.campaign.id.clone());
        }
    } else {
        let row_count = rows::count_rows(model);
        model.list_state_mut().selected_index = offset_clamped(model.get_selected_index(row_count), offset, row_count);
    }
}

fn cycle_campaign(context: &mut UpdateContext<'_>, offset: isize) {
    let model = &mut *context.model;
    let campaigns = rows::list_campaigns(model);
    if !campaigns.is_empty() {
        let focus_index = model.find_focus_index(&campaigns).unwrap_or(0);
        model.navigation.focused_campaign = Some(get_wrapping(&campaigns, focus_index, offset).campaign.id.clone());
    }
    let screen = model.screen;
    // Abandon a read for the previous campaign, so that the Rollback screen can reconcile the new one.
    model.job.take_if(|job| !job.is_write && screen == Screen::Rollback);
    open_screen(context, screen);
}

/// Does the first of these that applies: cancel the job, clear the filter, unmark campaigns, leave the screen.
fn navigate_back(context: &mut UpdateContext<'_>) {
    let model = &mut *context.model;
    if let Some(job) = &mut model.job {
        job.is_cancelling = true;
        context.effects.push(Effect::CancelJob);
    } else if !model.list_state().filter.is_empty() {
        model.list_state_mut().filter.clear();
    } else if model.screen == Screen::Campaigns {
        model.selection.campaigns.clear();
    } else {
        model.screen = Screen::Campaigns;
    }
}

/// Quits. During a write, the first request cancels it and waits for it to stop; a second one quits immediately.
fn request_quit(context: &mut UpdateContext<'_>) {
    match &mut context.model.job {
        Some(job) if job.is_write && !job.quit_when_finished => {
            job.is_cancelling = true;
            job.quit_when_finished = true;
            context.model.status_message = Some(messages::quitting());
            context.effects.push(Effect::CancelJob);
        }
        _ => context.effects.push(Effect::Quit),
    }
}

#[derive(Clone, Copy)]
enum MarkScope {
    CursorRow,
    AllRows,
}

impl MarkScope {
    /// Returns the elements of `rows` that are in this scope.
    fn select_rows<T>(self, rows: &[T], cursor_index: usize) -> impl Iterator<Item = &T> {
        let range = match self {
            Self::CursorRow => cursor_index..cursor_index + 1,
            Self::AllRows => 0..rows.len(),
        };
        rows.get(range).into_iter().flatten()
    }
}

/// Marks the rows in `scope` on the current screen, or unmarks them if all of them are marked.
fn toggle_marks(model: &mut Model, scope: MarkScope) {
    // A macro, because `BTreeSet` and `HashSet` share no trait with `contains` and `remove`.
    macro_rules! toggle_ids {
        ($set:expr, $ids:ident) => {
            if $ids.iter().all(|id| $set.contains(id)) {
                for id in &$ids {
                    $set.remove(id);
                }
            } else {
                $set.extend($ids);
            }
        };
    }
    match model.screen {
        Screen::Queues => {
            let rows = rows::list_dead_letters(model);
            let cursor_index = model.get_selected_index(rows.len());
            let ids: Vec<_> = scope.select_rows(&rows, cursor_index).map(|message| message.id.clone()).collect();
            toggle_ids!(model.selection.dead_letters, ids);
        }
        Screen::Rollback => {
            let rows = rows::list_rollback_rows(model);
            let cursor_index = model.get_selected_index(rows.len());
            let ids: Vec<_> =
                scope.select_rows(&rows, cursor_index).filter_map(|row| row.order_id().cloned()).collect();
            toggle_ids!(model.selection.orders, ids);
        }
        _ => {
            let rows = rows::list_campaigns(model);
            let cursor_index = model.find_focus_index(&rows).unwrap_or(0);
            let ids: Vec<_> = scope.select_rows(&rows, cursor_index).map(|state| state.campaign.id.clone()).collect();
            toggle_ids!(model.selection.campaigns, ids);
        }
    }
}

fn toggle_repair(model: &mut Model) {
    let Some(repair) = rows::get_selected_repair(model) else { return };
    let key = (repair.campaign.clone(), repair.finding);
    if !model.selection.skipped_repairs.remove(&key) {
        model.selection.skipped_repairs.insert(key);
    }
}

/// Proposes the repairs of the last reconcile that pass `filter`.
fn propose_plan(context: &mut UpdateContext<'_>, filter: PlanFilter) {
    if let Some(reconciliation) = &context.model.results.reconciliation {
        context.propose_request(Request::Apply(reconciliation.plan.clone(), filter));
    }
}

/// Applies `action` to the dead-letter queue on screen. Only listing a Redis queue needs no confirmation, because
/// reading from a broker counts as a delivery.
fn request_dead_letter_action(context: &mut UpdateContext<'_>, action: DeadLetterAction) {
    let Some(queue) = context.model.get_dead_letter_queue() else { return };
    let queue_name = queue.config.name.clone();
    let ids = match action {
        DeadLetterAction::List if queue.config.kind.is_in_redis() => {
            return context.start_task(Task::ListDeadLetters(queue_name));
        }
        DeadLetterAction::List => Default::default(),
        _ => context.model.selection.dead_letters.iter().cloned().collect(),
    };
    context.propose_request(Request::DeadLetters(dead_letters::DeadLetterRequest {
        queue: Some(queue_name),
        action,
        ids,
    }));
}
