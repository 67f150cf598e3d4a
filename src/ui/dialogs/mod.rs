//! The state and input handling of each dialog. Dialogs do not access the model: they return a result, which
//! `dialog_handler` applies.

mod confirmation;
mod form;
mod message;
mod palette;
mod prompt;

pub(super) use confirmation::ConfirmationResult;
pub use confirmation::{ConfirmationDialog, ConfirmationFieldKind};
use crossterm::event::{Event, KeyEvent};
pub use form::FormDialog;
pub(super) use form::FormKind;
pub use message::MessageDialog;
pub use palette::PaletteDialog;
pub use prompt::PromptDialog;
pub(super) use prompt::PromptKind;
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

/// The ASCII comma, and the full-width comma that Chinese input methods produce.
const COMMAS: [char; 2] = [',', '，'];

/// A modal dialog, which receives the keys while it is open.
#[derive(Debug)]
pub enum Dialog {
    Help,
    Palette(PaletteDialog),
    /// The input for the filter of the current screen's list.
    Filter(Input),
    Prompt(PromptDialog),
    Form(Box<FormDialog>),
    Confirmation(Box<ConfirmationDialog>),
    Message(MessageDialog),
}

impl Dialog {
    /// Returns the input that has the text cursor, or `None` if the dialog has no input.
    pub(super) fn get_focused_input(&mut self) -> Option<&mut Input> {
        match self {
            Self::Filter(input) => Some(input),
            Self::Palette(palette) => Some(&mut palette.input),
            Self::Prompt(prompt) => Some(&mut prompt.input),
            Self::Form(form) => Some(form.get_focused_input()),
            Self::Confirmation(confirmation) => Some(confirmation.get_focused_input()),
            Self::Help | Self::Message(_) => None,
        }
    }
}

/// Applies `key` to `input` as a line-editing key.
pub(super) fn edit_input(input: &mut Input, key: KeyEvent) {
    input.handle_event(&Event::Key(key));
}
