//! The transactional outbox (`flashops_dues`). Each row is a pending give-back or payment deadline for a batch of
//! claims. Rows are keyed by `(campaign, mark)`, and `mark` only increases, so deleting a processed row never deletes
//! a later row for the same claim.

use super::campaign_row::{CampaignRow, build_campaign_param};
use crate::domain::{CampaignId, Timestamp};
use crate::error::{Error, Result};
use crate::i18n;
use crate::native::{ClaimBatch, NativeStore, NativeWriter};
use crate::stores::sql::{Param, Row, Transaction};

const READ_BATCH_SIZE: usize = 200;

/// The `kind` column of an outbox row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum OutboxEntryKind {
    GiveBack,
    /// A payment deadline: the claims that are still unpaid are released.
    Deadline,
}

/// One outbox row, or several merged rows of one campaign and kind.
#[derive(Clone, Debug)]
pub struct OutboxEntry {
    pub campaign: CampaignId,
    /// The `mark` of each row.
    sequence_numbers: Vec<i64>,
    pub claims: ClaimBatch,
}

/// Inserts an entry and increments the sequence number of `campaign`. The caller must hold the campaign's row lock,
/// and save `campaign` afterwards.
pub(super) async fn insert_entry(
    transaction: &mut Transaction,
    campaign: &mut CampaignRow,
    kind: OutboxEntryKind,
    due_at: Timestamp,
    claims: ClaimBatch,
) -> Result<OutboxEntry> {
    campaign.sequence_number += 1;
    let sql = "INSERT INTO flashops_dues (campaign, mark, kind, due_ms, claims) VALUES (:campaign, :mark, :kind, :due, :claims)";
    let values = [
        build_campaign_param(campaign.id()),
        ("mark", Param::Int(campaign.sequence_number)),
        ("kind", <&str>::from(kind).into()),
        ("due", Param::Int(due_at.as_millis())),
        ("claims", claims.0.as_str().into()),
    ];
    transaction.execute_sql(sql, &values).await?;
    Ok(OutboxEntry { campaign: campaign.id().clone(), sequence_numbers: vec![campaign.sequence_number], claims })
}

impl NativeStore {
    /// Returns the earliest entries of `kind` that are due by `until`, merged into one per campaign.
    pub async fn read_due_entries(
        &self,
        kind: OutboxEntryKind,
        until: Timestamp,
        excluded_campaigns: &[CampaignId],
    ) -> Result<Vec<OutboxEntry>> {
        let sql = format!(
            "SELECT campaign, mark, claims FROM flashops_dues WHERE kind = :kind AND due_ms <= :until \
             AND campaign NOT IN :except ORDER BY due_ms LIMIT {READ_BATCH_SIZE}"
        );
        let decode_row = |row: Row<'_>| {
            Some(OutboxEntry {
                campaign: row.get_text(0)?.as_str().into(),
                sequence_numbers: vec![row.get_integer(1)?],
                claims: ClaimBatch(row.get_text(2)?),
            })
        };
        // An SQL list cannot be empty, so it always includes the empty id, which no campaign has.
        let excluded_campaigns =
            excluded_campaigns.iter().map(CampaignId::as_str).chain([""]).map(Param::from).collect();
        let values = [
            ("kind", <&str>::from(kind).into()),
            ("until", Param::Int(until.as_millis())),
            ("except", Param::List(excluded_campaigns)),
        ];
        let entries: Option<Vec<_>> =
            self.database().query_rows(&sql, &values, decode_row).await?.into_iter().collect();
        let mut entries = entries.ok_or_else(|| Error::failed(i18n::native::odd_row("flashops_dues")))?;
        entries.sort_by(|a, b| a.campaign.cmp(&b.campaign));
        entries.dedup_by(|next, merged| {
            let is_same = next.campaign == merged.campaign;
            if is_same {
                merged.sequence_numbers.append(&mut next.sequence_numbers);
                merged.claims.0.extend(["\n", &next.claims.0]);
            }
            is_same
        });
        Ok(entries)
    }
}

impl NativeWriter {
    pub async fn delete_outbox_entry(&self, entry: &OutboxEntry) -> Result<()> {
        // Padding the list to a power of two keeps the server's cache of prepared statements small.
        let sequence_numbers =
            entry.sequence_numbers.iter().cycle().take(entry.sequence_numbers.len().next_power_of_two());
        let values = [
            build_campaign_param(&entry.campaign),
            ("marks", Param::List(sequence_numbers.copied().map(Param::Int).collect())),
        ];
        self.database()
            .execute("DELETE FROM flashops_dues WHERE campaign = :campaign AND mark IN :marks", &values)
            .await
            .map(drop)
    }
}
