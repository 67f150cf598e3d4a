//! Fails requests immediately after a timeout, so that a thousand campaigns do not each wait for a hung server.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::CONNECT_TIMEOUT;
use crate::error::{Error, ErrorKind, Result};

const CACHE_TTL: Duration = Duration::from_secs(2);

/// The most recent timeout of one server.
#[derive(Default)]
pub struct TimeoutCache {
    last_timeout: Mutex<Option<CachedTimeout>>,
}

struct CachedTimeout {
    error: Error,
    failed_at: Instant,
}

impl TimeoutCache {
    fn lock_last_timeout(&self) -> MutexGuard<'_, Option<CachedTimeout>> {
        self.last_timeout.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `request`, or returns the cached error if a request timed out within `CACHE_TTL`.
    /// A connection error that arrives sooner than `CONNECT_TIMEOUT` is cheap to repeat, and is not cached.
    pub async fn run_or_fail_fast<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some(cached) = self.lock_last_timeout().as_ref().filter(|cached| cached.failed_at.elapsed() < CACHE_TTL)
        {
            return Err(cached.error.clone());
        }
        let started_at = Instant::now();
        let result = request.await;
        if let Err(error) = &result
            && error.kind == ErrorKind::Unreachable
            && started_at.elapsed() >= CONNECT_TIMEOUT
        {
            *self.lock_last_timeout() = Some(CachedTimeout { error: error.clone(), failed_at: Instant::now() });
        }
        result
    }
}
