//! Generates the ids and hashed keys of state store rows.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::domain::Timestamp;

/// Returns the SHA-1 of `parts` in hexadecimal. Each part is prefixed with its length, so that moving a boundary
/// between parts changes the result.
pub fn compute_digest(parts: &[&[u8]]) -> String {
    let mut hash = sha1_smol::Sha1::new();
    for part in parts {
        hash.update(&(part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.digest().to_string()
}

/// Returns an id that is unique across processes. The ids of one process sort in the order of their creation.
pub(super) fn generate_id() -> String {
    static NEXT_MICROS: AtomicI64 = AtomicI64::new(0);
    NEXT_MICROS.fetch_max(Timestamp::now().as_millis() * 1000, Relaxed);
    format!("{:017}{:016x}", NEXT_MICROS.fetch_add(1, Relaxed), rand::random::<u64>())
}
