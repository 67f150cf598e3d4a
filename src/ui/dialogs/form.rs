//! The dialog that asks for several values.

use std::path::PathBuf;

use crossterm::event::{KeyCode, KeyEvent};
use tui_input::Input;

use super::{COMMAS, edit_input};
use crate::app::Request;
use crate::config::{parse_duration, parse_encoding, parse_ratio, parse_time, parse_units};
use crate::domain::{CampaignId, TimeZone, Timestamp};
use crate::i18n::{self, file, label, screen as messages};
use crate::load_test::{LoadProfile, LoadTestOptions};
use crate::native::operations::{CampaignDraft, ImportFile, Request as NativeRequest, parse_id};
use crate::operations::rollback::OrderSelection;
use crate::ui::index::offset_clamped;

/// The command that a form's values are for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FormKind {
    CreateCampaign,
    SetItem,
    LoadTest(CampaignId),
    ImportCampaigns,
    ReleaseFromFile(CampaignId),
}

#[derive(Debug)]
pub struct FormField {
    pub label: String,
    pub input: Input,
}

impl FormField {
    fn new(label: String) -> Self {
        Self { label, input: Input::default() }
    }

    fn with_value(label: String, initial_value: impl ToString) -> Self {
        Self { label, input: initial_value.to_string().into() }
    }
}

struct FieldError {
    field_index: usize,
    message: String,
}

#[derive(Debug)]
pub struct FormDialog {
    kind: FormKind,
    pub fields: Vec<FormField>,
    pub focus_index: usize,
    /// Why the submitted values were rejected. Cleared by the next key press.
    pub error: Option<String>,
}

impl FormDialog {
    pub(in crate::ui) fn new(kind: FormKind) -> Self {
        Self { fields: create_fields(&kind), kind, focus_index: 0, error: None }
    }

    pub fn title(&self) -> String {
        match &self.kind {
            FormKind::LoadTest(id) => i18n::drill::drill_title(id),
            FormKind::CreateCampaign => messages::new_campaign(),
            FormKind::SetItem => messages::main_stock(),
            FormKind::ImportCampaigns => messages::ask_import(),
            FormKind::ReleaseFromFile(id) => messages::ask_orders_file(id),
        }
    }

    /// Returns the request to propose if `key` submits valid values. Times are parsed in `time_zone`, and relative
    /// times are resolved against `now`.
    pub(in crate::ui) fn handle_key(&mut self, key: KeyEvent, time_zone: TimeZone, now: Timestamp) -> Option<Request> {
        self.error = None;
        match key.code {
            KeyCode::Down | KeyCode::Tab => self.focus_index = offset_clamped(self.focus_index, 1, self.fields.len()),
            KeyCode::Up | KeyCode::BackTab => {
                self.focus_index = offset_clamped(self.focus_index, -1, self.fields.len())
            }
            KeyCode::Enter => match self.build_request(time_zone, now) {
                Ok(request) => return Some(request),
                Err(error) => {
                    self.focus_index = error.field_index;
                    self.error = Some(error.message);
                }
            },
            _ => edit_input(self.get_focused_input(), key),
        }
        None
    }

    pub(super) fn get_focused_input(&mut self) -> &mut Input {
        &mut self.fields[self.focus_index].input
    }

    /// Applies `parse` to the trimmed value of the field at `field_index`.
    fn parse_field<T>(&self, field_index: usize, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, FieldError> {
        parse(self.fields[field_index].input.value().trim()).map_err(|message| FieldError { field_index, message })
    }

    /// Like `parse_field`, but returns `None` for an empty field.
    fn parse_optional_field<T>(
        &self,
        field_index: usize,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, FieldError> {
        self.parse_field(field_index, |input| (!input.is_empty()).then(|| parse(input)).transpose())
    }

    /// Parses the fields. The indexes follow the order in `create_fields`.
    fn build_request(&self, time_zone: TimeZone, now: Timestamp) -> Result<Request, FieldError> {
        let validate_id = |input: &str| parse_id(input).map(String::from);
        let validate_time = |input: &str| parse_time(input, time_zone, now).map(|_| input.to_owned());
        let parse_text = |input: &str| Ok(input.to_owned());
        Ok(match &self.kind {
            FormKind::ImportCampaigns => Request::Native(NativeRequest::Import(ImportFile {
                path: self.parse_field(0, parse_path)?,
                encoding: self.parse_optional_field(1, parse_encoding)?,
                ignored_columns: self.parse_field(2, |input| Ok(split_column_names(input)))?,
            })),
            FormKind::ReleaseFromFile(id) => Request::Rollback(
                id.clone(),
                OrderSelection::File {
                    path: self.parse_field(0, parse_path)?,
                    encoding: self.parse_optional_field(1, parse_encoding)?,
                },
            ),
            FormKind::LoadTest(id) => Request::LoadTest(Box::new(LoadTestOptions {
                campaign: id.clone(),
                profile: LoadProfile {
                    buyer_count: self.parse_field(0, parse_count)?,
                    duration_seconds: self.parse_field(1, parse_count)?,
                    shape: self.parse_field(2, |input| input.parse().map_err(|_| i18n::drill::bad_shape()))?,
                    repeat_ratio: self.parse_field(3, parse_ratio)?,
                    payment_ratio: self.parse_field(4, parse_ratio)?,
                    ..LoadProfile::default()
                },
                url: self.parse_optional_field(5, parse_text)?,
                template_path: self.parse_optional_field(6, parse_path)?,
                tokens_path: self.parse_optional_field(7, parse_path)?,
                accepted_substring: self.parse_optional_field(8, parse_text)?,
            })),
            FormKind::SetItem => {
                let item_id = self.parse_field(0, validate_id)?;
                let stock = self.parse_field(1, parse_units)?;
                Request::Native(NativeRequest::SetItem(item_id.as_str().into(), stock))
            }
            FormKind::CreateCampaign => {
                let draft = CampaignDraft {
                    id: self.parse_field(0, validate_id)?,
                    total: self.parse_field(1, parse_units)?,
                    starts: self.parse_field(2, validate_time)?,
                    ends: self.parse_field(3, validate_time)?,
                    buyer_limit: self.parse_field(4, parse_units)?,
                    pay_within: self.parse_optional_field(5, parse_duration)?,
                    name: self.parse_optional_field(6, parse_text)?,
                    item: self.parse_optional_field(7, validate_id)?,
                };
                // An error here involves several fields, so the focus does not move.
                if let Err(error) = draft.clone().into_definition(time_zone) {
                    return Err(FieldError { field_index: self.focus_index, message: error.message });
                }
                Request::Native(NativeRequest::Create(Box::new(draft)))
            }
        })
    }
}

fn create_fields(kind: &FormKind) -> Vec<FormField> {
    match kind {
        FormKind::CreateCampaign => vec![
            FormField::new(messages::id()),
            FormField::new(messages::field_total()),
            FormField::with_value(messages::field_starts(), "+1h"),
            FormField::with_value(messages::field_ends(), "+2h"),
            FormField::with_value(messages::field_limit(), 1),
            FormField::new(messages::field_pay_within()),
            FormField::new(messages::field_name()),
            FormField::new(messages::field_item()),
        ],
        FormKind::SetItem => vec![FormField::new(label::item()), FormField::new(label::stock())],
        FormKind::ImportCampaigns => vec![
            FormField::new(file::field_path()),
            FormField::new(file::field_encoding()),
            FormField::new(file::field_ignored_columns()),
        ],
        FormKind::ReleaseFromFile(_) => {
            vec![FormField::new(file::field_path()), FormField::new(file::field_encoding())]
        }
        FormKind::LoadTest(_) => {
            let defaults = LoadProfile::default();
            let format_percent = |ratio: f64| format!("{:.0}%", ratio * 100.0);
            vec![
                FormField::with_value(messages::field_buyers(), defaults.buyer_count),
                FormField::with_value(messages::field_seconds(), defaults.duration_seconds),
                FormField::with_value(messages::field_shape(), defaults.shape),
                FormField::with_value(messages::field_repeat(), format_percent(defaults.repeat_ratio)),
                FormField::with_value(messages::field_pay(), format_percent(defaults.payment_ratio)),
                FormField::new(messages::field_url()),
                FormField::new(messages::field_template()),
                FormField::new(messages::field_tokens()),
                FormField::new(messages::field_accepted()),
            ]
        }
    }
}

/// Parses a count, saturating at `u32::MAX`.
fn parse_count(input: &str) -> Result<u32, String> {
    parse_units(input).map(|count| count.0.try_into().unwrap_or(u32::MAX))
}

fn parse_path(input: &str) -> Result<PathBuf, String> {
    if input.is_empty() { Err(messages::type_something()) } else { Ok(input.into()) }
}

fn split_column_names(input: &str) -> Vec<String> {
    input.split(COMMAS).map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}
