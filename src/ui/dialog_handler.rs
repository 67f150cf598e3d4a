//! Routes keys and pasted text to the open dialog, and applies the dialog's result to the model.

use crossterm::event::{KeyCode, KeyEvent};
use tui_input::InputRequest;

use super::action_handler::handle_action;
use super::context::UpdateContext;
use super::dialogs::{ConfirmationResult, Dialog, PaletteDialog, edit_input};
use super::key_bindings::{self, Action};
use super::model::{ListState, Screen};
use crate::i18n::{self, screen as messages};

/// Maximum length of a text input after a paste.
const MAX_INPUT_BYTES: usize = 20_000;

/// Inserts `pasted_text` into the focused input of the open dialog, with control characters replaced by spaces.
pub fn handle_paste(context: &mut UpdateContext<'_>, pasted_text: &str) {
    let Some(input) = context.model.dialog.as_mut().and_then(Dialog::get_focused_input) else { return };
    // Reject instead of truncating: a truncated order id could be the id of another order.
    if input.value().len() + pasted_text.len() > MAX_INPUT_BYTES {
        context.model.status_message = Some(messages::paste_too_long(i18n::format_number(MAX_INPUT_BYTES)));
        return;
    }
    for character in pasted_text.trim().chars() {
        input.handle(InputRequest::InsertChar(if character.is_control() { ' ' } else { character }));
    }
    if let Some(Dialog::Filter(input)) = &context.model.dialog {
        set_filter(context, input.value().into());
    }
}

/// Passes `key` to the open dialog. The dialog is taken out of the model, and put back only if it stays open.
pub fn handle_dialog_key(context: &mut UpdateContext<'_>, key: KeyEvent) {
    let Some(dialog) = context.model.dialog.take() else { return };
    let model = &mut *context.model;
    match (dialog, key.code) {
        (Dialog::Filter(_), KeyCode::Esc) => set_filter(context, String::new()),
        (_, KeyCode::Esc)
        | (Dialog::Help, _)
        | (Dialog::Filter(_), KeyCode::Enter)
        | (Dialog::Message(_), KeyCode::Enter | KeyCode::Char('q')) => {}
        (Dialog::Message(mut message), code) => {
            if let Some(binding) = key_bindings::find_binding(model, code)
                && let Action::MoveCursor(offset) = binding.action
            {
                message.scroll_by(offset);
            }
            model.dialog = Some(Dialog::Message(message));
        }
        (Dialog::Filter(mut input), _) => {
            edit_input(&mut input, key);
            set_filter(context, input.value().into());
            context.model.dialog = Some(Dialog::Filter(input));
        }
        (Dialog::Palette(palette), KeyCode::Enter) => run_selected_command(context, &palette),
        (Dialog::Palette(mut palette), _) => {
            let command_count = key_bindings::search_commands(model, palette.input.value()).len();
            palette.handle_key(key, command_count);
            model.dialog = Some(Dialog::Palette(palette));
        }
        (Dialog::Prompt(mut prompt), _) => match prompt.handle_key(key, model.results.reconciliation.as_ref()) {
            Some(task) => context.start_task(task),
            None => model.dialog = Some(Dialog::Prompt(prompt)),
        },
        (Dialog::Form(mut form), _) => match form.handle_key(key, model.time_zone(), model.now) {
            Some(request) => context.propose_request(request),
            None => model.dialog = Some(Dialog::Form(form)),
        },
        (Dialog::Confirmation(confirmation), _) => match confirmation.handle_key(key) {
            ConfirmationResult::Pending(confirmation) => model.dialog = Some(Dialog::Confirmation(confirmation)),
            ConfirmationResult::Declined => model.status_message = Some(i18n::op::declined()),
            ConfirmationResult::Confirmed(task) => context.start_task(*task),
        },
    }
}

fn set_filter(context: &mut UpdateContext<'_>, filter: String) {
    *context.model.list_state_mut() = ListState { filter, selected_index: 0 };
    if context.model.screen == Screen::Campaigns {
        // Moves the focus to the first row if the filter hides the focused campaign.
        handle_action(context, Action::MoveCursor(0));
    }
}

/// Runs the selected command of `palette`, after switching to a screen on which that command is bound.
fn run_selected_command(context: &mut UpdateContext<'_>, palette: &PaletteDialog) {
    let commands = key_bindings::search_commands(context.model, palette.input.value());
    let Some(binding) = commands.get(palette.selected_index) else { return };
    if !binding.is_bound_on(context.model.screen) {
        context.model.screen = binding.screens[0];
    }
    handle_action(context, binding.action);
}
