//! Finds Redis keys that the config does not name, but that resemble a configured key. Redis cannot tell a mistyped key
//! from an empty or lost one, so the other keys in the keyspace are the only evidence.

use tokio::sync::OnceCell;

use crate::domain::member_format::list_tokens;
use crate::error::Result;
use crate::shop::keys::KEY_PREFIX;
use crate::stores::redis::{Redis, SCAN_PAGE_SIZE, ignore_permission_error};

/// Maximum number of `SCAN` pages read from each node.
const MAX_PAGE_COUNT: usize = 5000;
/// Maximum number of key names kept from one scan.
const MAX_KEY_COUNT: usize = 500_000;
/// Maximum number of keys returned for one configured key.
const MAX_CANDIDATE_COUNT: usize = 100;

#[derive(Clone, Copy, strum::IntoStaticStr, strum::EnumCount)]
#[strum(serialize_all = "lowercase")]
pub(super) enum KeyType {
    String,
    Set,
    Hash,
    List,
}

/// How closely the name of a key resembles a configured key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Resemblance {
    /// Apart from case and punctuation, it is one edit away.
    Misspelled,
    /// It has the same ids in another template.
    SameIds,
}

pub(super) struct Candidate {
    pub key: String,
    pub resemblance: Resemblance,
}

/// The key names of each type, scanned at most once.
#[derive(Default)]
pub(super) struct KeyspaceCache([OnceCell<Vec<String>>; <KeyType as strum::EnumCount>::COUNT]);

/// Returns whether `candidate` is `key` with another id in place of `part`.
fn is_sibling(key: &str, part: &str, candidate: &str) -> bool {
    key.match_indices(part).any(|(start, _)| {
        let other_part =
            candidate.strip_prefix(&key[..start]).and_then(|end| end.strip_suffix(&key[start + part.len()..]));
        other_part.is_some_and(|other_part| !other_part.contains(':'))
    })
}

/// Compares `candidate` with `key`, whose template is filled with `parts`.
fn compute_resemblance(key: &str, parts: &[String], candidate: &str) -> Option<Resemblance> {
    let used_parts = || parts.iter().filter(|part| key.contains(*part));
    let has_part = |part: &String| {
        candidate.contains(part)
            && list_tokens(candidate.as_bytes()).contains(&part.as_bytes())
            && !is_sibling(key, part, candidate)
    };
    if candidate == key || !used_parts().all(has_part) {
        return None;
    }
    let select = |text: &str, predicate: fn(&char) -> bool| text.chars().filter(predicate).collect::<String>();
    let letters = |text| select(text, |character| character.is_alphabetic()).to_lowercase();
    let digits = |text| select(text, char::is_ascii_digit);
    let count_numbers = |text: &str| {
        let words = text.split(|character: char| !character.is_alphanumeric());
        words.filter(|word| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())).count()
    };
    let is_misspelled = candidate.len().abs_diff(key.len()) <= 4
        && digits(candidate) == digits(key)
        && strsim::osa_distance(&letters(key), &letters(candidate)) <= 1;
    if is_misspelled {
        return Some(Resemblance::Misspelled);
    }
    // A further number is the id of a buyer or an order.
    let has_same_ids = used_parts().next().is_some() && count_numbers(candidate) <= count_numbers(key);
    has_same_ids.then_some(Resemblance::SameIds)
}

/// Returns the key names that `SCAN` with the option `filter` lists. They include keys that this user may not read.
pub(super) async fn scan_key_names(redis: &Redis, filter: [&str; 2]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for node in redis.list_primaries().await? {
        let mut cursor = 0_u64;
        for _ in 0..MAX_PAGE_COUNT {
            let mut scan = redis::cmd("SCAN");
            scan.arg(cursor).arg("COUNT").arg(SCAN_PAGE_SIZE).arg(&filter);
            let page = async { redis.read_on_node(node.as_ref(), &scan).await?.parse_next::<(u64, Vec<Vec<u8>>)>() };
            let Some((next_cursor, keys)) = ignore_permission_error(page.await)? else { return Ok(names) };
            let shop_keys = keys.into_iter().filter(|key| !key.starts_with(KEY_PREFIX.as_bytes()));
            names.extend(shop_keys.filter_map(|key| String::from_utf8(key).ok()));
            cursor = next_cursor;
            if cursor == 0 || names.len() >= MAX_KEY_COUNT {
                break;
            }
        }
    }
    Ok(names)
}

impl KeyspaceCache {
    /// Returns the readable keys of `key_type` that resemble `key`, the closest first. `parts` fill its template.
    pub async fn find_candidates(
        &self,
        redis: &Redis,
        key: &str,
        parts: &[String],
        key_type: KeyType,
    ) -> Result<Vec<Candidate>> {
        let scan = || scan_key_names(redis, ["TYPE", key_type.into()]);
        let names = self.0[key_type as usize].get_or_try_init(scan).await?;
        let mut matches: Vec<_> =
            names.iter().filter_map(|name| Some((compute_resemblance(key, parts, name)?, name))).collect();
        matches.sort();
        let mut candidates = Vec::new();
        for (resemblance, name) in matches.into_iter().take(MAX_CANDIDATE_COUNT) {
            if ignore_permission_error(redis.read::<bool>(redis::cmd("EXISTS").arg(name)).await)? == Some(true) {
                candidates.push(Candidate { key: name.clone(), resemblance });
            }
        }
        Ok(candidates)
    }
}

#[cfg(test)]
mod tests {
    use super::Resemblance::{Misspelled, SameIds};
    use super::*;

    #[test]
    fn resemblance_needs_the_same_ids_in_another_template() {
        for (key, part, candidate, expected) in [
            ("seckill:orders:7", "7", "seckill:order:7", Some(Misspelled)),
            ("seckill:odrer:7", "7", "seckill:order:7", Some(Misspelled)),
            ("Seckill_Order_7", "7", "seckill:order:7", Some(Misspelled)),
            ("sale:TEA:buyer", "TEA", "sale:TEA:buyers", Some(Misspelled)),
            ("flash:inventory:7", "7", "seckill:stock:7", Some(SameIds)),
            ("seckill:stock:7", "7", "seckill:v2:stock:7", Some(SameIds)),
            ("seckill:order:7", "7", "seckill:order:7", None),
            ("seckill:order:7", "7", "seckill:order:8", None),
            ("seckill:order:7", "7", "seckill:order:17", None),
            ("seckill:stock:7", "7", "seckill:lock:7:101", None),
            ("sale:A:stock", "A", "sale:B:stock", None),
            ("stock:IP15", "IP15", "stock:IP15P", None),
            ("stock:TEE:left", "TEE", "stock:TEE-L:left", None),
            ("stock", "7", "views", None),
        ] {
            assert_eq!(compute_resemblance(key, &[part.into()], candidate), expected, "{key} {candidate}");
        }
    }
}
