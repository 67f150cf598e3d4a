//! The dialog that shows the preview of a write and asks the operator to confirm it.

use crossterm::event::{KeyCode, KeyEvent};
use tui_input::Input;

use super::edit_input;
use crate::audit::{Confirmation, list_unconfirmed_subjects, parse_confirmed_subjects};
use crate::domain::precondition::{Assumptions, Precondition};
use crate::i18n::{self, screen as messages};
use crate::shop::Proposal;
use crate::ui::Task;
use crate::ui::index::offset_clamped;

const PARAGRAPHS_PER_PAGE: isize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfirmationFieldKind {
    /// The names of the affected campaigns or queue. Present only in production.
    Names,
    /// The preconditions to assume. Present only if some precondition cannot be read.
    Assumptions,
    /// The reason to record in the audit log.
    Reason,
}

#[derive(Debug)]
pub struct ConfirmationField {
    pub kind: ConfirmationFieldKind,
    pub input: Input,
}

struct FieldError {
    kind: ConfirmationFieldKind,
    message: String,
}

/// The state of a confirmation after a key press.
pub enum ConfirmationResult {
    Pending(Box<ConfirmationDialog>),
    Declined,
    /// Holds the task that executes the proposal.
    Confirmed(Box<Task>),
}

/// A proposal that awaits confirmation. Cancel is selected initially, so that no single key press starts a write.
#[derive(Debug)]
pub struct ConfirmationDialog {
    pub proposal: Box<Proposal>,
    /// Which button is selected: the one that confirms, or else Cancel.
    pub is_confirm_selected: bool,
    /// Never empty: the last field is always the reason.
    pub fields: Vec<ConfirmationField>,
    pub focus_index: usize,
    /// The index of the first visible paragraph of the preview.
    pub scroll_offset: usize,
    pub error: Option<String>,
}

impl ConfirmationDialog {
    pub(in crate::ui) fn new(proposal: Box<Proposal>, is_production: bool) -> Self {
        let has_unreadable = !proposal.preview.list_unreadable_preconditions().is_empty();
        let kinds = [
            is_production.then_some(ConfirmationFieldKind::Names),
            has_unreadable.then_some(ConfirmationFieldKind::Assumptions),
            Some(ConfirmationFieldKind::Reason),
        ];
        let fields =
            kinds.into_iter().flatten().map(|kind| ConfirmationField { kind, input: Input::default() }).collect();
        Self { proposal, is_confirm_selected: false, fields, focus_index: 0, scroll_offset: 0, error: None }
    }

    pub(in crate::ui) fn handle_key(mut self: Box<Self>, key: KeyEvent) -> ConfirmationResult {
        match key.code {
            KeyCode::Enter if !self.is_confirm_selected => return ConfirmationResult::Declined,
            KeyCode::Enter => match self.build_confirmation() {
                Ok(confirmation) => {
                    return ConfirmationResult::Confirmed(Box::new(Task::Execute(self.proposal, confirmation)));
                }
                Err(error) => {
                    self.focus_index = self.find_field_index(error.kind).unwrap_or(0);
                    self.error = Some(error.message);
                }
            },
            KeyCode::Tab | KeyCode::BackTab => self.is_confirm_selected = !self.is_confirm_selected,
            KeyCode::Left | KeyCode::Right => self.is_confirm_selected = key.code == KeyCode::Right,
            KeyCode::Up => self.focus_index = offset_clamped(self.focus_index, -1, self.fields.len()),
            KeyCode::Down => self.focus_index = offset_clamped(self.focus_index, 1, self.fields.len()),
            KeyCode::PageUp => self.scroll_by(-PARAGRAPHS_PER_PAGE),
            KeyCode::PageDown => self.scroll_by(PARAGRAPHS_PER_PAGE),
            _ => {
                edit_input(self.get_focused_input(), key);
                self.error = None;
            }
        }
        ConfirmationResult::Pending(self)
    }

    pub(super) fn get_focused_input(&mut self) -> &mut Input {
        &mut self.fields[self.focus_index].input
    }

    fn find_field_index(&self, kind: ConfirmationFieldKind) -> Option<usize> {
        self.fields.iter().position(|field| field.kind == kind)
    }

    /// Returns the trimmed value of the field `kind`, or an empty string if the dialog has no such field.
    fn get_value(&self, kind: ConfirmationFieldKind) -> &str {
        self.find_field_index(kind).map_or("", |index| self.fields[index].input.value().trim())
    }

    fn parse_assumptions(&self) -> Result<Assumptions, String> {
        let input = self.get_value(ConfirmationFieldKind::Assumptions);
        let names = input.split([' ', ',', '，']).filter(|name| !name.is_empty());
        let unreadable = i18n::format_list(self.proposal.preview.list_unreadable_preconditions());
        let describe_error = |name| i18n::precondition::unknown_name(name, &unreadable);
        names.map(|name| name.parse::<Precondition>().map_err(|_| describe_error(name))).collect()
    }

    /// Validates the fields and returns the operator's confirmation.
    fn build_confirmation(&self) -> Result<Confirmation, FieldError> {
        let confirmed = parse_confirmed_subjects(self.get_value(ConfirmationFieldKind::Names));
        let is_production = self.find_field_index(ConfirmationFieldKind::Names).is_some();
        let missing_names = list_unconfirmed_subjects(is_production, &self.proposal.preview.subjects, &confirmed);
        if !missing_names.is_empty() {
            let message =
                messages::still_to_type(i18n::format_truncated_list(missing_names.iter(), missing_names.len()));
            return Err(FieldError { kind: ConfirmationFieldKind::Names, message });
        }
        let assumptions = self
            .parse_assumptions()
            .map_err(|message| FieldError { kind: ConfirmationFieldKind::Assumptions, message })?;
        let reason = Some(self.get_value(ConfirmationFieldKind::Reason).to_owned()).filter(|reason| !reason.is_empty());
        Ok(Confirmation { confirmed_subjects: confirmed, reason, assumptions })
    }

    fn scroll_by(&mut self, offset: isize) {
        self.scroll_offset = offset_clamped(self.scroll_offset, offset, self.count_paragraphs());
    }

    fn count_paragraphs(&self) -> usize {
        let preview = &self.proposal.preview;
        let (checks, summary) = preview.summarize_preconditions();
        preview.changes.len()
            + checks.len()
            + summary.iter().len()
            + preview.notes.len()
            + self.proposal.skipped_steps.len()
    }
}
