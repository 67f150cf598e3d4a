//! The state that the collector tasks share.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::{mpsc, watch};

use super::sample_cache::SampleCache;
use super::{Sample, TimestampedSample};
use crate::domain::{CampaignId, Timestamp};
use crate::shop::{ResolvedCampaign, Shop};

/// The base polling interval. Every other interval is a multiple or a fraction of it.
pub(super) const TICK: Duration = Duration::from_secs(1);

/// The campaign that is on screen, which is read most often.
pub type FocusedCampaign = Option<CampaignId>;

#[derive(Clone)]
pub(super) struct CollectorContext {
    pub shop: Shop,
    pub focus: watch::Receiver<FocusedCampaign>,
    /// The most recently read campaigns, sorted by id.
    pub campaign_list: watch::Sender<Arc<Vec<ResolvedCampaign>>>,
    pub changed_campaigns: ChangedCampaigns,
    pub sample_cache: SampleCache,
    sender: mpsc::Sender<TimestampedSample>,
}

impl CollectorContext {
    pub fn new(shop: Shop, focus: watch::Receiver<FocusedCampaign>, sender: mpsc::Sender<TimestampedSample>) -> Self {
        Self {
            shop,
            focus,
            campaign_list: watch::Sender::default(),
            changed_campaigns: ChangedCampaigns::default(),
            sample_cache: SampleCache::default(),
            sender,
        }
    }

    /// Caches `sample`, and sends it with the current time and the time until its source is read again.
    pub async fn send_sample(&self, sample: Sample, next_in: Duration) {
        self.sample_cache.record_sample(&sample);
        // Sending fails only after `Collectors` is dropped, which also aborts this task.
        _ = self.sender.send(TimestampedSample { sample, taken_at: Timestamp::now(), next_due_in: next_in }).await;
    }

    pub fn find_focused_campaign(&self) -> Option<ResolvedCampaign> {
        let focus = self.focus.borrow();
        let focused_id = focus.as_ref()?;
        let campaigns = self.campaign_list.borrow();
        let index = campaigns.binary_search_by(|campaign| campaign.id().cmp(focused_id)).ok()?;
        Some(campaigns[index].clone())
    }
}

/// The campaigns whose counter or stock row has changed since their last order scan.
#[derive(Clone, Default)]
pub(super) struct ChangedCampaigns(Arc<Mutex<HashSet<CampaignId>>>);

impl ChangedCampaigns {
    pub fn with_lock<T>(&self, access: impl FnOnce(&mut HashSet<CampaignId>) -> T) -> T {
        access(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn mark_changed(&self, id: &CampaignId) {
        self.with_lock(|changed_ids| changed_ids.insert(id.clone()));
    }

    /// Marks each campaign that has the same index in both lists and whose row differs.
    pub fn mark_changed_rows(&self, previous_list: &[ResolvedCampaign], current_list: &[ResolvedCampaign]) {
        for (previous, current) in previous_list.iter().zip(current_list) {
            if previous.id() == current.id() && previous.definition != current.definition {
                self.mark_changed(current.id());
            }
        }
    }
}
