//! Dispatches each event to its handler.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action_handler::handle_action;
use super::context::UpdateContext;
use super::dialog_handler::{handle_dialog_key, handle_paste};
use super::dialogs::Dialog;
use super::key_bindings::{self, Action};
use super::model::Model;
use super::result_handler::handle_task_result;
use super::{Effect, Event, rows};
use crate::i18n::{self, screen as messages};

const MAX_UNRECORDED_ALERTS: usize = 500;
/// How long after a read the timeline counts as fresh.
const TIMELINE_TTL: Duration = Duration::from_secs(15);

/// Applies `event` to `model` and returns the effects that the caller must execute, in order.
pub fn update(model: &mut Model, event: Event) -> Vec<Effect> {
    let previous_focus = model.navigation.focused_campaign.clone();
    let is_tick = matches!(event, Event::Tick(..));
    model.navigation.is_focus_pinned |= matches!(event, Event::Key(_));

    let mut context = UpdateContext { model, effects: Vec::new() };
    handle_event(&mut context, event);
    let UpdateContext { model, mut effects } = context;

    if let Some(created_id) = model.navigation.pending_focus.take_if(|id| model.monitor.get_campaign(id).is_some()) {
        model.navigation.focused_campaign = Some(created_id);
    } else if model.get_focused_campaign().is_none() || (is_tick && !model.navigation.is_focus_pinned) {
        model.navigation.focused_campaign = rows::list_campaigns(model).first().map(|state| state.campaign.id.clone());
    }
    if model.navigation.focused_campaign != previous_focus {
        model.selection.orders.clear();
        effects.extend(model.navigation.focused_campaign.clone().map(Effect::SetFocus));
    }
    effects
}

fn handle_event(context: &mut UpdateContext<'_>, event: Event) {
    let model = &mut *context.model;
    match event {
        Event::Key(key) => handle_key(context, key),
        // Pasted text is never interpreted as key presses.
        Event::Paste(text) => handle_paste(context, &text),
        Event::Resize => {}
        Event::InputClosed => context.effects.push(Effect::Quit),
        Event::Sample(sample) => model.monitor.apply_sample(*sample),
        Event::Tick(now, stage) => {
            model.now = now;
            if let Some(job) = &mut model.job {
                job.stage = stage;
            }
            context
                .effects
                .extend(model.alerts.update(&model.monitor, now).into_iter().map(Effect::RecordAlertTransition));
            if let Some(Dialog::Message(dialog)) = &mut model.dialog {
                dialog.refresh_alerts(&model.alerts);
            }
        }
        Event::Timeline(entries) => model.results.timeline.record_result(entries, model.now, TIMELINE_TTL),
        Event::InheritedAlerts(alerts) => model.alerts.restore_alerts(alerts, &model.monitor.config.alerts, model.now),
        Event::UnrecordedAlert(entry) => {
            model.results.unrecorded_alerts.insert(0, *entry);
            model.results.unrecorded_alerts.truncate(MAX_UNRECORDED_ALERTS);
        }
        Event::JobFinished(id, result) => match model.job.take_if(|job| job.id == id) {
            Some(job) if job.quit_when_finished => context.effects.push(Effect::Quit),
            Some(_) => handle_task_result(context, result),
            // The job was superseded.
            None => {}
        },
    }
}

fn handle_key(context: &mut UpdateContext<'_>, key: KeyEvent) {
    context.model.status_message = None;
    let has_modifier = key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    match key.code {
        KeyCode::Char('c') if has_modifier => handle_action(context, Action::Quit),
        KeyCode::Char('l') if has_modifier => context.effects.push(Effect::Redraw),
        _ if context.model.dialog.is_some() => handle_dialog_key(context, key),
        _ if has_modifier => {}
        code => handle_screen_key(context, code),
    }
}

/// Runs the action bound to `code` on the current screen, or shows why it is unavailable.
fn handle_screen_key(context: &mut UpdateContext<'_>, code: KeyCode) {
    let Some(binding) = key_bindings::find_binding(context.model, code) else { return };
    if binding.is_blocked_by_read_only(context.model) {
        context.model.status_message = Some(i18n::op::read_only());
    } else if binding.has_target(context.model) {
        handle_action(context, binding.action);
    } else {
        context.model.status_message = Some(messages::nothing_to_act_on(binding.label()));
    }
}
