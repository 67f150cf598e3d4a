//! Steps that span Redis and SQL: settling, cancelling, giving back and dead-lettering.

use std::time::Duration;

use super::ledger::RecordMode;
use super::{Claim, ClaimBatch, NativeWriter, OutboxEntry};
use crate::config::DEAD_LETTER_QUEUE_NAME;
use crate::domain::{CampaignId, OrderState, Units};
use crate::error::{Error, ErrorKind, Result};
use crate::i18n;

const CLAIMS_PER_TRANSACTION: usize = 5000;
const RETRY_DELAYS: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(800)];

/// The entries of a batch that belong in the dead letters.
pub struct DeadLetters<'a> {
    /// The claims that the ledger rejected, each with its error.
    failures: Vec<(Claim, Error)>,
    /// The buyer and the entry of each claim that cannot be parsed.
    malformed: Vec<(&'a str, &'a str)>,
}

impl DeadLetters<'_> {
    pub fn to_batches(&self) -> Vec<ClaimBatch> {
        let malformed = self.malformed.iter().map(|(buyer, entry)| ClaimBatch(format!("{buyer}\n{entry}")));
        malformed.chain([self.failures.iter().map(|(claim, _)| claim).collect()]).collect()
    }
}

impl NativeWriter {
    /// Gives back the claims of `outbox_entry`, deletes it, and returns the units given back. After a failure, the
    /// entry remains for a worker.
    pub async fn process_give_back(&self, outbox_entry: &OutboxEntry) -> Result<Units> {
        let units = self.give_back(&outbox_entry.campaign, &outbox_entry.claims).await?;
        self.delete_outbox_entry(outbox_entry).await?;
        Ok(units)
    }

    async fn record_and_update_redis(&self, campaign: &CampaignId, claims: &[Claim], mode: RecordMode) -> Result<()> {
        let outcome = self.record_claims(campaign, claims, mode).await?;
        // Errors are ignored: workers process every outbox entry, and reconcile every campaign that has changed.
        if outcome.needs_reconcile {
            _ = self.request_reconcile(campaign).await;
        }
        if let Some(outbox_entry) = &outcome.give_back {
            _ = self.process_give_back(outbox_entry).await;
        }
        Ok(())
    }

    /// Settles `claims` in one transaction. Claims that are already settled are skipped.
    pub async fn settle_claims(&self, campaign: &CampaignId, claims: &[Claim]) -> Result<()> {
        self.record_and_update_redis(campaign, claims, RecordMode::Settle).await
    }

    /// Releases `claim` if it is unpaid or not yet settled. A confirmed claim is not changed.
    pub async fn cancel_claim(&self, campaign: &CampaignId, claim: &Claim) -> Result<()> {
        let claims = std::slice::from_ref(claim);
        if self.find_claims_by_id(campaign, &[&claim.id]).await?.pop().is_some_and(|row| row.claim != *claim) {
            // Another claim has the same id, so this one can never get a row.
            return self.give_back(campaign, &claims.iter().collect()).await.map(drop);
        }
        self.record_and_update_redis(campaign, claims, RecordMode::InsertTombstone).await?;
        if let (_, Some(outbox_entry)) =
            self.release_claims(campaign, claims.to_vec(), OrderState::Unpaid, Units::ZERO).await?
        {
            // If this fails, a worker processes the outbox entry.
            _ = self.process_give_back(&outbox_entry).await;
        }
        Ok(())
    }

    /// Settles `parts`, bisecting each part that the ledger rejects. Returns the claims that are rejected on their
    /// own.
    async fn bisect_rejected_claims<'a>(
        &self,
        campaign: &CampaignId,
        mut parts: Vec<&'a [Claim]>,
    ) -> Result<Vec<(&'a Claim, Error)>> {
        let mut failures = Vec::new();
        while let Some(part) = parts.pop() {
            let error = match self.settle_claims(campaign, part).await {
                Err(error) if error.kind == ErrorKind::StatementRejected => error,
                Err(error) => return Err(error),
                Ok(()) => continue,
            };
            // If the ledger also rejects an empty batch, the cause is an outage and not these claims.
            self.record_claims(campaign, &[], RecordMode::Settle).await?;
            match part {
                [claim] => failures.push((claim, error)),
                _ => parts.extend(part.rchunks(part.len().div_ceil(2))),
            }
        }
        Ok(failures)
    }

    /// Writes each claim to the ledger or to the dead letters, and returns the cause of each dead letter. An error
    /// indicates an outage, and the call can be repeated.
    pub async fn settle_or_dead_letter(&self, campaign: &CampaignId, batches: &[ClaimBatch]) -> Result<Vec<String>> {
        self.write_dead_letters(campaign, &self.settle_batches(campaign, batches).await?).await
    }

    /// Settles `batches` and returns the entries that must be dead-lettered. Succeeds even if Redis is unreachable.
    pub async fn settle_batches<'a>(
        &self,
        campaign: &CampaignId,
        batches: &'a [ClaimBatch],
    ) -> Result<DeadLetters<'a>> {
        let mut claims = Vec::new();
        let mut malformed = Vec::new();
        for (buyer, entry) in batches.iter().flat_map(ClaimBatch::pairs) {
            match Claim::parse(buyer, entry) {
                Some(claim) => claims.push(claim),
                None => malformed.push((buyer, entry)),
            }
        }
        let mut failures =
            match self.bisect_rejected_claims(campaign, claims.chunks(CLAIMS_PER_TRANSACTION).rev().collect()).await {
                // The ledger has no such campaign.
                Err(error) if error.kind == ErrorKind::InvalidInput => {
                    return Ok(DeadLetters {
                        failures: claims.iter().map(|claim| (claim.clone(), error.clone())).collect(),
                        malformed,
                    });
                }
                failures => failures?,
            };
        for delay in RETRY_DELAYS {
            if !failures.is_empty() {
                tokio::time::sleep(delay).await;
                let single_claims = failures.iter().map(|(claim, _)| std::slice::from_ref(*claim)).collect();
                failures = self.bisect_rejected_claims(campaign, single_claims).await?;
            }
        }
        Ok(DeadLetters {
            failures: failures.into_iter().map(|(claim, error)| (claim.clone(), error)).collect(),
            malformed,
        })
    }

    /// Appends `dead_letters` to the dead-letter stream, and returns the cause of each.
    pub async fn write_dead_letters(
        &self,
        campaign: &CampaignId,
        dead_letters: &DeadLetters<'_>,
    ) -> Result<Vec<String>> {
        let DeadLetters { failures, malformed } = dead_letters;
        for (Claim { id, buyer, quantity }, error) in failures {
            let quantity = quantity.0.to_string();
            let fields =
                [("buyer", buyer.as_str()), ("claim", id.as_str()), ("quantity", &quantity), ("cause", &error.message)];
            self.write_dead_letter(campaign.as_str(), &fields).await?;
        }
        for (buyer, entry) in malformed {
            let batch = ClaimBatch(format!("{buyer}\n{entry}"));
            self.write_dead_letter(campaign.as_str(), &[("body", &batch.0), ("cause", &i18n::native::not_a_claim())])
                .await?;
            // Another caller of the claim script may have deducted units for this entry, which can never become an
            // order.
            if !buyer.is_empty() && Claim::split_entry(entry).is_some() {
                self.give_back(campaign, &batch).await?;
            }
        }
        let causes = failures.iter().map(|(claim, error)| i18n::labelled(&claim.id, error));
        Ok(causes.chain(malformed.iter().map(|_| i18n::native::not_a_claim())).collect())
    }

    async fn write_dead_letter(&self, campaign: &str, fields: &[(&str, &str)]) -> Result<()> {
        let key = self.build_shop_key(DEAD_LETTER_QUEUE_NAME);
        self.redis().write(redis::cmd("XADD").arg(key).arg(&["*", "campaign", campaign]).arg(fields)).await
    }
}
