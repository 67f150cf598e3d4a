//! Detects holders that format buyer ids differently from the ledger, such as `101L` for buyer `101`.

use foldhash::HashMap;

use super::counter::DecodeError;
use super::ids::is_number;

/// Maximum number of unknown members that are searched for a buyer id.
const MAX_MEMBER_COUNT: usize = 200;
/// Maximum length of a member that is searched for a buyer id.
const MAX_MEMBER_BYTES: usize = 160;
/// With this many ids on each side and none in common, the holders are not this campaign's buyers.
const MIN_DISJOINT_COUNT: usize = 3;

/// The ids on which the holders and the ledger disagree.
pub struct UnmatchedIds<'a> {
    /// Members of the holders that have no order.
    pub unknown_members: Vec<&'a [u8]>,
    /// Buyers that have a live order and no holder.
    pub unheld_buyers: Vec<&'a [u8]>,
    /// Whether any member equals the buyer of any order.
    pub has_match: bool,
    /// Whether the members come from one key. A key pattern can also match keys that are not holders.
    pub is_single_key: bool,
    /// The number of queued messages that may be claims of this campaign.
    pub queued_count: u64,
}

/// Returns whether `index` lies between two characters of `text` that cannot belong to one number or word.
fn is_token_boundary(text: &[u8], index: usize) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    let Some(left) = text[..index].last() else { return true };
    let Some(right) = text.get(index) else { return true };
    !(left.is_ascii_digit() && right.is_ascii_digit() || is_letter(left) && is_letter(right))
}

/// Returns every substring of `text` that starts and ends at a token boundary.
pub fn list_tokens(text: &[u8]) -> Vec<&[u8]> {
    let boundaries: Vec<_> = (0..=text.len()).filter(|index| is_token_boundary(text, *index)).collect();
    let mut tokens = Vec::new();
    for (index, start) in boundaries.iter().enumerate() {
        tokens.extend(boundaries[index + 1..].iter().map(|end| &text[*start..*end]));
    }
    tokens
}

/// Removes the letter case, hyphens and leading zeros of `id`.
fn normalize_id(id: &[u8]) -> Vec<u8> {
    let significant = id.iter().filter(|byte| **byte != b'-').skip_while(|byte| **byte == b'0');
    significant.map(u8::to_ascii_lowercase).collect()
}

impl UnmatchedIds<'_> {
    /// Returns an error with a member and the buyer id that it contains or should resemble.
    pub fn find_format_mismatch(&self) -> Option<DecodeError> {
        let (member, buyer) = self.find_decorated_member().or_else(|| self.find_unrelated_member())?;
        Some(DecodeError::MemberFormat {
            member: String::from_utf8_lossy(member).into_owned(),
            buyer: String::from_utf8_lossy(buyer).into_owned(),
        })
    }

    fn find_decorated_member(&self) -> Option<(&[u8], &[u8])> {
        if self.unknown_members.is_empty() {
            return None;
        }
        let buyers: HashMap<_, _> = self.unheld_buyers.iter().map(|buyer| (normalize_id(buyer), *buyer)).collect();
        let members = self.unknown_members.iter().filter(|member| member.len() <= MAX_MEMBER_BYTES);
        members.take(MAX_MEMBER_COUNT).find_map(|member| {
            let mut tokens = list_tokens(member).into_iter().map(normalize_id).filter(|token| !token.is_empty());
            Some((*member, *tokens.find_map(|token| buyers.get(&token))?))
        })
    }

    fn find_unrelated_member(&self) -> Option<(&[u8], &[u8])> {
        let member = *self.unknown_members.first()?;
        let buyer = *self.unheld_buyers.first()?;
        let count_numbers = |ids: &[&[u8]]| ids.iter().filter(|id| is_number(id)).count();
        let has_only_numbers = |ids: &[&[u8]]| count_numbers(ids) == ids.len();
        let differs_in_type = has_only_numbers(&self.unheld_buyers) && count_numbers(&self.unknown_members) == 0
            || has_only_numbers(&self.unknown_members) && count_numbers(&self.unheld_buyers) == 0;
        let is_large = self.unknown_members.len().min(self.unheld_buyers.len()) >= MIN_DISJOINT_COUNT;
        // After Redis has lost its data, every holder can belong to a claim that is still queued.
        let may_be_queued = self.queued_count >= self.unknown_members.len() as u64;
        let is_unrelated = if differs_in_type { self.is_single_key } else { is_large && !may_be_queued };
        (is_unrelated && !self.has_match).then_some((member, buyer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_mismatch(members: &str, buyers: &str, has_match: bool) -> Option<String> {
        let ids = UnmatchedIds {
            unknown_members: members.split_whitespace().map(str::as_bytes).collect(),
            unheld_buyers: buyers.split_whitespace().map(str::as_bytes).collect(),
            has_match,
            is_single_key: true,
            queued_count: 0,
        };
        let DecodeError::MemberFormat { member, buyer } = ids.find_format_mismatch()? else { return None };
        Some(format!("{member} {buyer}"))
    }

    #[test]
    fn decorated_id_is_detected_among_matching_members() {
        for (member, buyer) in [
            ("101L", "101"),
            ("user:101", "101"),
            ("7_101", "101"),
            ("101.0", "101"),
            ("000101", "101"),
            ("ANN", "ann"),
            ("u:ann@example.com", "ann@example.com"),
            ("6ba7b8109dad11d180b400c04fd430c8", "6ba7b810-9dad-11d1-80b4-00c04fd430c8"),
        ] {
            assert_eq!(find_mismatch(member, &format!("555 {buyer}"), true), Some(format!("{member} {buyer}")));
        }
    }

    #[test]
    fn same_format_ids_are_not_a_format_mismatch() {
        for (members, buyers, has_match) in [
            ("1011 2101", "101", false),
            ("13", "11 12", false),
            ("21 22 23", "11 12 13", true),
            ("init", "101", true),
            ("101L", "", false),
            ("joann", "ann", false),
        ] {
            assert_eq!(find_mismatch(members, buyers, has_match), None, "{members} / {buyers}");
        }
    }

    #[test]
    fn disjoint_id_sets_are_a_format_mismatch() {
        assert_eq!(find_mismatch("21 22 23", "11 12 13", false).as_deref(), Some("21 11"));
        assert_eq!(find_mismatch("ann", "11", false).as_deref(), Some("ann 11"));
    }
}
