//! The last step of a release: returns the units of a committed batch to the counter.

use crate::attached::AttachedShop;
use crate::attached::stock_change::WriteStatus;
use crate::audit::WritePermit;
use crate::domain::Units;
use crate::error::Result;
use crate::shop::{Clearance, ShopReader, kind};
use crate::state::{BatchStage, ReleaseBatch};

pub struct GiveBackResult {
    /// The units added to the counter.
    pub units: Units,
    /// The counter after the write, or `None` if there is no counter.
    pub counter: Option<Units>,
}

/// Gives back the units of a committed `batch` and marks it as done. Returns `None` if the counter was raised or
/// recreated after the batch began.
pub async fn give_back(
    shop: &AttachedShop,
    permit: &WritePermit,
    clearance: &Clearance<kind::Release>,
    batch: &ReleaseBatch,
) -> Result<Option<GiveBackResult>> {
    let mut outcome = Some(GiveBackResult { units: Units::ZERO, counter: None });
    if clearance.campaign().keys.counter.is_some() {
        let write_result = shop.give_back_units(permit, clearance, batch).await?;
        let given_back_units = write_result
            .counter_after
            .zip(write_result.counter_before)
            .map(|(after, before)| after - before)
            .unwrap_or_default();
        outcome = (write_result.status == WriteStatus::Done)
            .then_some(GiveBackResult { units: given_back_units, counter: write_result.counter_after });
    }
    shop.clear_stale_sold_out_flags(permit, clearance).await?;
    shop.state().set_release_batch_stage(batch, BatchStage::Done).await?;
    Ok(outcome)
}
