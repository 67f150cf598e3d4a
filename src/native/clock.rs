//! The stores' clocks. A process's own clock never decides a deadline, an order's time or a campaign's window.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::NativeStore;
use crate::domain::Timestamp;
use crate::error::Result;
use crate::stores::sql::Dialect;

const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// The timeout of a synchronization when there is an earlier sample to extrapolate from.
const RESYNC_TIMEOUT: Duration = Duration::from_millis(250);

/// A store's time, which the monotonic clock advances.
#[derive(Clone, Copy)]
pub struct ClockSample {
    time: Timestamp,
    received_at: Instant,
}

impl ClockSample {
    pub fn new(time: Timestamp) -> Self {
        Self { time, received_at: Instant::now() }
    }

    pub fn get_time(self) -> Timestamp {
        self.time + self.received_at.elapsed()
    }
}

#[derive(Clone, Copy)]
struct SyncState {
    sample: ClockSample,
    attempted_at: Instant,
}

/// Caches a store's time, so that reading it rarely costs a round trip.
#[derive(Default)]
pub(super) struct StoreClock(Mutex<Option<SyncState>>);

impl StoreClock {
    fn lock_state(&self) -> MutexGuard<'_, Option<SyncState>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the cached time, after running `query` if `SYNC_INTERVAL` has passed. Fails only if `query` has never
    /// succeeded.
    async fn read_time(&self, query: impl Future<Output = Result<Timestamp>>) -> Result<Timestamp> {
        let state = *self.lock_state();
        let sample = match state {
            Some(state) if state.attempted_at.elapsed() < SYNC_INTERVAL => return Ok(state.sample.get_time()),
            Some(state) => match tokio::time::timeout(RESYNC_TIMEOUT, query).await {
                Ok(Ok(time)) => ClockSample::new(time),
                Ok(Err(_)) | Err(_) => state.sample,
            },
            None => ClockSample::new(query.await?),
        };
        *self.lock_state() = Some(SyncState { sample, attempted_at: Instant::now() });
        Ok(sample.get_time())
    }
}

impl NativeStore {
    /// Returns Redis's time, which decides campaign windows. A `RedisSnapshot` has the time of the campaign's own
    /// node.
    pub async fn read_redis_time(&self) -> Result<Timestamp> {
        self.shared.redis_clock.read_time(Box::pin(self.redis().read_time())).await
    }

    /// Returns the time for orders and payment deadlines: the SQL server's, or Redis's for SQLite, which has no
    /// server.
    pub async fn read_ledger_time(&self) -> Result<Timestamp> {
        match self.database().dialect() {
            Dialect::Sqlite => self.read_redis_time().await,
            Dialect::MySql | Dialect::Postgres => {
                self.shared.sql_clock.read_time(Box::pin(self.database().read_time())).await
            }
        }
    }
}
