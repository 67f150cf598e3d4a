//! Checks the invariants of a native campaign from its stores alone, with none of the product's code.

use std::collections::{BTreeSet, HashMap};

use super::TestEnvironment;
use super::native::{HOLDERS, JOURNAL};

pub struct ClaimRow {
    pub buyer: String,
    pub quantity: i64,
    pub state: String,
}

impl ClaimRow {
    pub fn is_live(&self) -> bool {
        self.state == "unpaid" || self.state == "confirmed"
    }
}

/// Returns the claim rows of campaign `s1` by claim id.
pub fn read_claim_rows(env: &TestEnvironment) -> HashMap<String, ClaimRow> {
    let rows = env.sql.execute("SELECT id, buyer, quantity, state FROM flashops_claims WHERE campaign = 's1'");
    rows.into_iter()
        .map(|row| {
            (
                row[0].clone(),
                ClaimRow { buyer: row[1].clone(), quantity: row[2].parse().unwrap(), state: row[3].clone() },
            )
        })
        .collect()
}

/// Checks the invariants that always hold: live units are within `total`, and each buyer's within `limit`. Returns the
/// live units.
pub fn check_limits(rows: &HashMap<String, ClaimRow>, total: i64, limit: i64) -> Result<i64, String> {
    let mut by_buyer = HashMap::<_, i64>::new();
    rows.values().filter(|row| row.is_live()).for_each(|row| *by_buyer.entry(&row.buyer).or_default() += row.quantity);
    match (by_buyer.values().sum(), by_buyer.iter().find(|(_, units)| **units > limit)) {
        (live, _) if live > total => Err(format!("oversold: {live} of {total}")),
        (_, Some((buyer, units))) => Err(format!("over the limit: {buyer} has {units}")),
        (live, None) => Ok(live),
    }
}

/// Checks the invariants that hold when no claim is in flight: Redis and the ledger agree, and the journal is empty.
pub fn check_balance(env: &TestEnvironment, total: i64, limit: i64) -> Result<(), String> {
    let rows = read_claim_rows(env);
    let live = check_limits(&rows, total, limit)?;
    let ordered: BTreeSet<_> = rows
        .iter()
        .filter(|(_, row)| row.is_live())
        .map(|(id, row)| format!("{} {}:{id}", row.buyer, row.quantity))
        .collect();
    let mut holders: HashMap<String, String> = env.query_redis(&format!("HGETALL {HOLDERS}"));
    let sum = holders.remove("");
    let held: BTreeSet<_> = holders
        .iter()
        .flat_map(|(buyer, holder)| holder.split(' ').map(move |entry| format!("{buyer} {entry}")))
        .collect();
    let actual = (env.read_counter(), env.read_remaining(), sum, env.query_redis::<i64>(&format!("XLEN {JOURNAL}")));
    if actual != (Some(total - live), total - live, Some(live.to_string()), 0) {
        return Err(format!(
            "with {live} of {total} live, the counter, remaining, held sum and journal are {actual:?}"
        ));
    }
    held.symmetric_difference(&ordered).next().map_or(Ok(()), |claim| Err(format!("only one store has {claim}")))
}

#[track_caller]
pub fn wait_for_balance(env: &TestEnvironment, total: i64, limit: i64) {
    let started_at = std::time::Instant::now();
    while let Err(violation) = check_balance(env, total, limit) {
        assert!(started_at.elapsed() < 2 * super::TEST_TIMEOUT && !violation.starts_with("over"), "{violation}");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}
