//! A native shop's dead letters are claims. A replay settles one, and a discard releases it.

use crate::error::{Error, Result};
use crate::i18n;
use crate::native::{Claim, NativeWriter};
use crate::queues::Message;
use crate::shop::DeadLetterAction;

/// Settles the claim in `letter` if `action` is a replay, and otherwise releases it.
pub async fn resolve_claim(writer: NativeWriter, letter: &Message, action: DeadLetterAction) -> Result<()> {
    let entry = format!("{}:{}", letter.quantity.0, i18n::format_or_dash(letter.order.as_ref()));
    let claim = letter.buyer.as_ref().and_then(|buyer| Claim::parse(buyer.as_str(), &entry));
    match (letter.campaign.as_ref().zip(claim), action) {
        (Some((campaign, claim)), DeadLetterAction::Replay) => writer.settle_claims(campaign, &[claim]).await,
        (None, DeadLetterAction::Replay) => Err(Error::failed(i18n::native::cannot_replay(&letter.id))),
        // A campaign that is not in the ledger has nothing to release, so only a store failure is an error.
        (Some((campaign, claim)), _) => writer
            .cancel_claim(campaign, &claim)
            .await
            .or_else(|error| if error.is_store_failure() { Err(error) } else { Ok(()) }),
        (None, _) => Ok(()),
    }
}
