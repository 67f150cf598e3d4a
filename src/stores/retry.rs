//! The retry limits and delays of all store clients.

use std::time::Duration;

/// A bounded backoff schedule. The caller decides which failures are safe to retry.
#[derive(Clone, Copy)]
pub(super) struct RetryPolicy {
    /// The delay before each retry. Its length is the maximum number of retries.
    delays_millis: &'static [u64],
}

impl RetryPolicy {
    /// For a SQL transaction that lost a deadlock or timed out on a lock.
    pub const TRANSACTION_CONFLICT: Self = Self { delays_millis: &[5, 20, 100, 400] };
    /// For a Redis read on a connection that the server closed while it was idle.
    pub const DROPPED_CONNECTION: Self = Self { delays_millis: &[0] };
    /// For a Redis Cluster command on a slot that is being migrated.
    pub const SLOT_MIGRATION: Self = Self { delays_millis: &[50, 100, 150, 200, 250, 300] };

    /// Yields the delay before each retry, and ends when the retries are exhausted.
    pub fn iter_delays(self) -> impl Iterator<Item = Duration> {
        self.delays_millis.iter().copied().map(Duration::from_millis)
    }

    /// Calls `attempt` until it succeeds, its error fails `is_retryable`, or the retries are exhausted.
    pub async fn run_with_retries<T, E, F: Future<Output = Result<T, E>>>(
        self,
        is_retryable: fn(&E) -> bool,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, E> {
        let mut delays = self.iter_delays();
        loop {
            let delay = match attempt().await {
                Err(error) if is_retryable(&error) => delays.next().ok_or(error)?,
                result => return result,
            };
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn run_with_retries_stops_at_success_permanent_error_or_limit() {
        let policy = RetryPolicy { delays_millis: &[0, 1] };
        let transient = Err("transient");
        let permanent = Err("permanent");
        for (results, expected_attempt_count) in [
            ([Ok(()), transient, transient, transient], 1),
            ([transient, Ok(()), transient, transient], 2),
            ([transient, permanent, Ok(()), Ok(())], 2),
            ([transient, transient, transient, Ok(())], 3),
        ] {
            let mut attempt_count = 0;
            let attempt = || {
                attempt_count += 1;
                std::future::ready(results[attempt_count - 1])
            };
            let actual = policy.run_with_retries(|error| *error == "transient", attempt).await;
            assert_eq!(actual, results[expected_attempt_count - 1]);
            assert_eq!(attempt_count, expected_attempt_count);
        }
    }
}
