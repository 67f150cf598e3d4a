//! The command palette.

use crossterm::event::{KeyCode, KeyEvent};
use tui_input::Input;

use super::edit_input;
use crate::ui::index::offset_clamped;

/// A search query, and a cursor in the list of matching commands.
#[derive(Debug, Default)]
pub struct PaletteDialog {
    pub input: Input,
    pub selected_index: usize,
}

impl PaletteDialog {
    /// Moves the cursor within `command_count` matches, or edits the query and resets the cursor.
    pub(in crate::ui) fn handle_key(&mut self, key: KeyEvent, command_count: usize) {
        self.selected_index = match key.code {
            KeyCode::Down | KeyCode::Tab => offset_clamped(self.selected_index, 1, command_count),
            KeyCode::Up | KeyCode::BackTab => offset_clamped(self.selected_index, -1, command_count),
            _ => {
                edit_input(&mut self.input, key);
                0
            }
        };
    }
}
