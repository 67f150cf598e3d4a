//! Campaigns with their Redis keys resolved, and the list of them.

use std::collections::HashSet;
use std::sync::Arc;

use super::keys::CampaignKeys;
use crate::domain::{Campaign, CampaignId};
use crate::error::{Error, Result};
use crate::i18n;
use crate::stores::sql::{IdType, Param};

pub const MAX_CAMPAIGN_COUNT: usize = 50_000;

/// A campaign with its Redis keys and the SQL type of its id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResolvedCampaign {
    pub definition: Campaign,
    pub keys: CampaignKeys,
    /// Whether the total comes from the ledger, rather than being recorded by an operator or unknown.
    pub ledger_has_total: bool,
    /// Every campaign that has the same holders key as this one, itself included. Empty if the key is not shared.
    pub holder_group: Arc<[ResolvedCampaign]>,
    id_type: IdType,
}

impl ResolvedCampaign {
    /// `id_type` is the SQL type in which queries receive the campaign's id.
    pub fn new(campaign: Campaign, keys: CampaignKeys, id_type: IdType) -> Self {
        Self {
            ledger_has_total: campaign.total.is_some(),
            definition: campaign,
            keys,
            holder_group: Arc::default(),
            id_type,
        }
    }

    /// Returns the other campaigns that use this campaign's holders key.
    pub fn list_peers(&self) -> impl Iterator<Item = &ResolvedCampaign> {
        self.holder_group.iter().filter(|peer| peer.id() != self.id())
    }

    /// Returns this campaign, then its peers.
    pub fn list_with_peers(&self) -> impl Iterator<Item = &ResolvedCampaign> {
        std::iter::once(self).chain(self.list_peers())
    }

    pub fn id(&self) -> &CampaignId {
        &self.definition.id
    }

    /// Returns the `:campaign` parameter of a query.
    pub fn to_sql_parameter(&self) -> (&'static str, Param) {
        ("campaign", Param::Id(self.id().to_string(), self.id_type))
    }
}

#[derive(Clone, Debug, Default)]
pub struct CampaignCatalog {
    /// Sorted by id.
    pub campaigns: Vec<ResolvedCampaign>,
    /// The error from reading the recorded totals, if a campaign needs one.
    pub totals_error: Option<Error>,
}

impl CampaignCatalog {
    /// Returns the campaigns with `ids`, in that order and without duplicates. Fails if an id is unknown.
    pub fn select_campaigns(&self, ids: &[CampaignId]) -> Result<Vec<ResolvedCampaign>> {
        let mut seen_ids = HashSet::new();
        let find_campaign = |id: &CampaignId| match self.campaigns.binary_search_by(|campaign| campaign.id().cmp(id)) {
            Ok(index) => Ok(self.campaigns[index].clone()),
            Err(_) => Err(Error::invalid_input(i18n::op::no_such_campaign(id))),
        };
        ids.iter().filter(|id| seen_ids.insert(*id)).map(find_campaign).collect()
    }
}
