//! The ids that requests have named and that are not among the current campaigns. A refresh reads them by id,
//! so that a closed campaign costs nothing until it is requested.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::domain::CampaignId;
use crate::native::CampaignRow;

/// How long a campaign that was found stays in the snapshot.
const LOOKUP_TTL: Duration = Duration::from_secs(60);

/// Each id with the time of its latest request.
#[derive(Default)]
pub struct RequestedIds(Mutex<HashMap<CampaignId, Instant>>);

impl RequestedIds {
    fn lock_entries(&self) -> MutexGuard<'_, HashMap<CampaignId, Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_id(&self, id: CampaignId) {
        self.lock_entries().insert(id, Instant::now());
    }

    pub fn get_ids(&self) -> Vec<CampaignId> {
        self.lock_entries().keys().cloned().collect()
    }

    /// Removes the ids that have expired, and those that the query which began at `started_at` did not find.
    pub fn prune_ids(&self, started_at: Instant, found: &[CampaignRow]) {
        let found: foldhash::HashSet<_> = found.iter().map(CampaignRow::id).collect();
        self.lock_entries().retain(|id, requested_at| {
            *requested_at >= started_at || found.contains(id) && requested_at.elapsed() < LOOKUP_TTL
        });
    }
}
