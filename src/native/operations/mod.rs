//! The write operations that are specific to a native shop. Operators and workers share them.

mod block;
mod close;
mod create;
pub(super) mod dead_letters;
mod import;
mod import_columns;
mod import_headings;
mod import_remarks;
mod item;
mod maintenance;
pub(super) mod pause;
pub(super) mod release;
pub(super) mod repair;
mod resize;

pub use block::parse_blocks;
pub use create::{CampaignDraft, parse_id};
pub use import::ImportFile;
pub use maintenance::MaintenanceJobs;

use super::{BlockEntry, NativeShop, NativeWriter};
use crate::audit::{StepReport, StepResult};
use crate::domain::{CampaignId, ItemId, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::shop::{Proposal, ShopReader, WriteContext};
use crate::state::AffectedId;

/// A write that only a native shop supports.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Create(Box<CampaignDraft>),
    Import(ImportFile),
    SetItem(ItemId, Units),
    Resize(CampaignId, Units),
    Close(CampaignId),
    Block(Vec<BlockEntry>),
    Unblock(Vec<BlockEntry>),
}

/// Previews `request`. Writes nothing.
pub async fn propose(shop: &NativeShop, request: Request) -> Result<Proposal> {
    let zone = shop.config().get_time_zone();
    match request {
        Request::Create(draft) => create::propose(shop, vec![draft.into_definition(zone)?], Vec::new()).await,
        Request::Import(file) => {
            let import::ImportedCampaigns { definitions, notes } =
                import::read_campaigns(&file, zone, &shop.store().list_items().await?)?;
            create::propose(shop, definitions, notes).await
        }
        Request::SetItem(item, stock) => item::propose(shop, item, stock).await,
        Request::Resize(id, total) => resize::propose(shop, id, total).await,
        Request::Close(id) => close::propose(shop, id).await,
        Request::Block(blocks) => block::propose(shop, blocks, true).await,
        Request::Unblock(blocks) => block::propose(shop, blocks, false).await,
    }
}

/// Wraps the error of a Redis write whose change is already committed in SQL.
fn build_ledger_only_error(cause: Error) -> Error {
    Error::failed(i18n::native::only_in_ledger(cause))
}

/// The audit log entry that is recorded before a write runs.
struct AuditIntent<'a> {
    action: &'a str,
    campaign: Option<&'a CampaignId>,
    before: String,
    description: String,
}

impl WriteContext<'_, NativeShop> {
    /// Logs `intent`, runs `write`, and logs its result.
    async fn write<F: Future<Output = Result<StepResult>>>(
        self,
        intent: AuditIntent<'_>,
        write: impl FnOnce(NativeWriter) -> F,
    ) -> Result<StepReport> {
        self.write_with_ids(intent, Vec::new(), write).await
    }

    /// Like [`Self::write`], and also logs the buyer and order `ids` that the write will affect.
    async fn write_with_ids<F: Future<Output = Result<StepResult>>>(
        self,
        intent: AuditIntent<'_>,
        ids: Vec<AffectedId>,
        write: impl FnOnce(NativeWriter) -> F,
    ) -> Result<StepReport> {
        let permit = self
            .authorization
            .begin_audit_entry_with_ids(intent.action, intent.campaign, intent.before, intent.description, ids)
            .await?;
        let result = write(self.shop.store().create_writer(&permit)).await;
        Ok(permit.finish_audit_entry(result).await)
    }
}
