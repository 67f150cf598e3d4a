//! A list of order ids, matched against the ledger's.

use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use foldhash::HashMap;

use super::order_file::{Cell, read_cells};
use super::spreadsheet::{
    SPREADSHEET_PRECISION_DIGITS, exceeds_spreadsheet_precision, has_rounded_suffix, is_digits, is_scientific_notation,
    normalize_id,
};
use crate::domain::{CampaignId, OrderId};
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};

/// Bounds the memory of a list. A file of the maximum size holds about this many 18-digit ids.
const MAX_ID_COUNT: usize = 3_500_000;

struct ListedId {
    line: u64,
    /// The id as the operator wrote it.
    input: String,
    /// The ledger's order ids that match this id.
    matches: Vec<OrderId>,
    /// Whether this id equals another order's id after a spreadsheet has rounded it.
    may_be_rounded: bool,
}

#[derive(Default)]
pub struct OrderList {
    path: Option<PathBuf>,
    /// Keyed by the normalized id.
    ids: HashMap<String, ListedId>,
    /// Whether the ids are known not to be rounded: one is marked as text, or is long and has all its digits.
    preserves_digits: bool,
    /// The line number of each cell above the header row.
    title_lines: HashMap<String, u64>,
    /// An order whose id appears above the header row, and its line number.
    order_in_title: Option<(u64, OrderId)>,
}

impl OrderList {
    fn add_id(&mut self, line: u64, id: String, input: String) {
        self.ids.entry(id).or_insert(ListedId { line, input, matches: Vec::new(), may_be_rounded: false });
    }

    pub fn from_ids(ids: &[OrderId]) -> Self {
        let mut list = Self { preserves_digits: true, ..Self::default() };
        (0..).zip(ids).for_each(|(index, id)| list.add_id(index, id.to_string(), id.to_string()));
        list
    }

    pub fn from_file(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let mut list = Self { path: Some(path.into()), ..Self::default() };
        read_cells(path, encoding, |Cell { line, text: input, is_title }| {
            let (id, is_marked_as_text) = normalize_id(&input);
            if is_title {
                list.title_lines.insert(id, line);
            } else {
                list.preserves_digits |=
                    is_marked_as_text || exceeds_spreadsheet_precision(&id) && !has_rounded_suffix(&id);
                list.add_id(line, id, input);
            }
            if list.ids.len() + list.title_lines.len() > MAX_ID_COUNT {
                return Err(Error::invalid_input(i18n::file::too_many_order_ids(
                    path.display(),
                    i18n::format_number(MAX_ID_COUNT),
                )));
            }
            Ok(())
        })?;
        if list.ids.is_empty() { Err(Error::invalid_input(message::list_empty(path.display()))) } else { Ok(list) }
    }

    /// Records a match and returns `true` if the list contains `id`. Call it with each of the ledger's order ids.
    pub fn match_order_id(&mut self, id: &OrderId) -> bool {
        let text = id.as_str();
        if let Some(line) = self.title_lines.get(text) {
            self.order_in_title = Some((*line, id.clone()));
        }
        if !self.preserves_digits && exceeds_spreadsheet_precision(text) && !has_rounded_suffix(text) {
            // Some spreadsheets truncate the extra digits, and others round them. 15 digits always parse as a `u64`.
            let prefix: u64 = text[..SPREADSHEET_PRECISION_DIGITS].parse().unwrap_or_default();
            for prefix in [prefix, prefix + 1] {
                let rounded = format!("{prefix}{}", "0".repeat(text.len() - SPREADSHEET_PRECISION_DIGITS));
                if let Some(entry) = self.ids.get_mut(&rounded) {
                    entry.may_be_rounded = true;
                }
            }
        }
        let spellings = [
            Some(text.to_owned()),
            (!is_digits(text)).then(|| text.to_uppercase()),
            (!is_digits(text)).then(|| text.to_lowercase()),
        ];
        let matching_spelling = spellings.into_iter().flatten().find(|spelling| self.ids.contains_key(spelling));
        let Some(entry) = matching_spelling.and_then(|spelling| self.ids.get_mut(&spelling)) else { return false };
        if !entry.matches.contains(id) {
            entry.matches.push(id.clone());
        }
        true
    }

    pub fn is_fully_matched(&self) -> bool {
        self.ids.values().all(|entry| !entry.matches.is_empty())
    }

    /// Fails, naming the first invalid line, unless every id matches exactly one order of `campaign`.
    pub fn validate_matches(&self, campaign: &CampaignId) -> Result<()> {
        if let Some((path, (line, id))) = self.path.as_ref().zip(self.order_in_title.as_ref()) {
            return Err(Error::invalid_input(message::list_above_heading(path.display(), line, id)));
        }
        let mut invalid_entries: Vec<_> =
            self.ids.iter().filter(|(_, entry)| entry.matches.len() != 1 || entry.may_be_rounded).collect();
        invalid_entries.sort_by_key(|(_, entry)| entry.line);
        let Some((id, ListedId { line, input, matches, .. })) = invalid_entries.first() else { return Ok(()) };
        let input = i18n::truncate_to_width(input, 80);
        Err(Error::invalid_input(match self.path.as_deref().map(Path::display) {
            _ if matches.len() > 1 => message::ambiguous_order(input),
            None => message::unknown_orders(
                campaign,
                i18n::format_truncated_list(invalid_entries.iter().map(|(id, _)| id), invalid_entries.len()),
            ),
            Some(path) if is_scientific_notation(id) || has_rounded_suffix(id) => {
                message::list_rounded(path, line, input)
            }
            Some(path) => message::list_unknown(path, line, input, campaign),
        }))
    }
}
