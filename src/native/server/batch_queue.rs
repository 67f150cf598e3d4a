//! A queue of claims that wait to be sent to Redis, grouped into batches.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::SetOnce;

use super::response::ApiError;
use crate::native::{CLAIMS_PER_ROUND_TRIP, Claim, ClaimBatch, ClaimResult};

/// One error fails a whole batch, so a batch is no larger than what one round trip sends to Redis.
const MAX_BATCH_SIZE: usize = CLAIMS_PER_ROUND_TRIP;

/// A batch of claims that has no results yet.
#[derive(Default)]
pub struct PendingBatch {
    claims: ClaimBatch,
    claim_count: usize,
    results: Arc<SetOnce<Vec<ClaimResult>>>,
}

impl PendingBatch {
    pub fn claims(&self) -> &ClaimBatch {
        &self.claims
    }

    /// Wakes the batch's requests. `results` has one element per claim.
    pub fn complete(self, results: Vec<ClaimResult>) {
        // Cannot fail: this method consumes the only writer.
        _ = self.results.set(results);
    }
}

/// Fails the requests of a batch that was not completed, after a Redis error or a panic.
impl Drop for PendingBatch {
    fn drop(&mut self) {
        if !self.results.initialized() {
            _ = self.results.set(Vec::new());
        }
    }
}

/// Pending batches, oldest first. The limit on requests in flight bounds their number.
#[derive(Default)]
pub struct BatchQueue(VecDeque<PendingBatch>);

impl BatchQueue {
    pub fn push_claim(&mut self, claim: &Claim) -> ClaimResultHandle {
        if self.0.back().is_none_or(|batch| batch.claim_count == MAX_BATCH_SIZE) {
            self.0.push_back(PendingBatch::default());
        }
        let last_index = self.0.len() - 1;
        let batch = &mut self.0[last_index];
        batch.claims.push(claim.buyer.as_str(), claim.quantity, claim.id.as_str());
        batch.claim_count += 1;
        ClaimResultHandle { results: batch.results.clone(), index: batch.claim_count - 1 }
    }

    pub fn oldest_batch_size(&self) -> usize {
        self.0.front().map_or(0, |batch| batch.claim_count)
    }

    pub fn pop_oldest(&mut self) -> Option<PendingBatch> {
        self.0.pop_front()
    }
}

/// The future result of one claim. The claim is sent only while its `ClaimBatcher` is alive.
pub struct ClaimResultHandle {
    results: Arc<SetOnce<Vec<ClaimResult>>>,
    index: usize,
}

impl ClaimResultHandle {
    pub fn is_first_in_batch(&self) -> bool {
        self.index == 0
    }

    pub async fn wait(&self) -> Result<ClaimResult, ApiError> {
        self.results.wait().await.get(self.index).copied().ok_or(ApiError::Unavailable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Units;

    #[test]
    fn dropped_batch_fails_its_claims() {
        let mut queue = BatchQueue::default();
        let handle = queue.push_claim(&Claim::new("ann".into(), Units::ONE));
        drop(queue.pop_oldest());
        assert_eq!(futures_util::FutureExt::now_or_never(handle.wait()), Some(Err(ApiError::Unavailable)));
    }

    #[tokio::test]
    async fn failed_batch_does_not_affect_other_batches() {
        let mut queue = BatchQueue::default();
        let claims: Vec<_> = (0..2 * MAX_BATCH_SIZE + 2).map(|_| Claim::new("ann".into(), Units::ONE)).collect();
        let handles: Vec<_> = claims.iter().map(|claim| queue.push_claim(claim)).collect();
        let replies = [
            vec![ClaimResult::Accepted; MAX_BATCH_SIZE],
            Vec::new(),
            vec![ClaimResult::Accepted, ClaimResult::SoldOut],
        ];
        for (expected_claims, results) in claims.chunks(MAX_BATCH_SIZE).zip(replies) {
            let batch = queue.pop_oldest().unwrap();
            assert!(batch.claims == expected_claims.iter().collect());
            batch.complete(results);
        }
        assert!(queue.pop_oldest().is_none());

        let mut expected = vec![Ok(ClaimResult::Accepted); MAX_BATCH_SIZE];
        expected.extend([Err(ApiError::Unavailable); MAX_BATCH_SIZE]);
        expected.extend([Ok(ClaimResult::Accepted), Ok(ClaimResult::SoldOut)]);
        for (handle, expected) in handles.iter().zip(expected) {
            assert_eq!(handle.wait().await, expected);
        }
    }
}
