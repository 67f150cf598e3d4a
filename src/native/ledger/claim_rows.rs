//! Bulk statements on `flashops_claims`. Each list is sent as one parameter that the server unpacks, so the SQL text
//! does not depend on its length. Each statement forces the index that it must use.

use super::campaign_row::{CampaignRow, build_campaign_param, read_campaign_row};
use crate::domain::{BuyerId, CampaignId, LedgerTotals, OrderId, OrderState, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::native::{Claim, ClaimBatch, NativeStore};
use crate::stores::RESPONSE_TIMEOUT;
use crate::stores::sql::{Dialect, Param, Row, Transaction};

/// Selects a campaign's orders, with the column names of an attached shop's order query.
pub const SELECT_ORDERS: &str =
    "SELECT id, buyer, quantity, state, settled_ms AS created_at FROM flashops_claims WHERE campaign = :campaign";
const COLUMNS: &str = "c.id, c.buyer, c.quantity, c.state";
const KEYS_PER_QUERY: usize = 4000;
const MYSQL_TEXT: &str = "VARCHAR(128) CHARACTER SET utf8mb4";

/// A row of `flashops_claims`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimRow {
    pub claim: Claim,
    pub state: OrderState,
}

#[derive(Clone, Copy)]
pub(super) enum LookupColumn {
    Id,
    Buyer,
}

/// Builds the error for the claim row `id`, which holds a value that flashops does not write.
pub fn build_invalid_row_error(id: &str) -> Error {
    Error::failed(i18n::labelled(format!("id = {}", id.escape_debug()), i18n::native::odd_row("flashops_claims")))
}

fn build_decode_error(row: Row<'_>) -> Error {
    // The id is reported as empty if it cannot be decoded either.
    build_invalid_row_error(&row.get_text(0).unwrap_or_default())
}

fn decode_text(row: Row<'_>, index: usize) -> Option<&str> {
    str::from_utf8(row.get_bytes(index)?).ok().filter(|text| ClaimBatch::is_encodable(text))
}

fn decode_row(row: Row<'_>) -> Option<ClaimRow> {
    let claim = Claim {
        id: decode_text(row, 0)?.into(),
        buyer: decode_text(row, 1)?.into(),
        quantity: Units(row.get_integer(2)?),
    };
    Some(ClaimRow { claim, state: OrderState::from_name(row.get_bytes(3)?)? })
}

fn encode_json(value: &impl serde::Serialize) -> Param {
    // Serializing lists of strings and integers cannot fail.
    Param::Text(serde_json::to_string(value).unwrap_or_default())
}

/// A table expression `j` with the single column `value`, and the parameter `:list` that fills it.
struct ListTable {
    table: String,
    list_param: (&'static str, Param),
}

fn build_list_table(dialect: Dialect, values: &[&str]) -> ListTable {
    let (table, value) = match dialect {
        Dialect::MySql => {
            (format!("JSON_TABLE(:list, '$[*]' COLUMNS (value {MYSQL_TEXT} PATH '$')) j"), encode_json(&values))
        }
        Dialect::Postgres => {
            ("unnest(string_to_array(:list, chr(10))) j (value)".into(), Param::Text(values.join("\n")))
        }
        Dialect::Sqlite => ("json_each(:list) j".into(), encode_json(&values)),
    };
    ListTable { table, list_param: ("list", value) }
}

/// Returns the rows whose `lookup_column` is in `keys`, which must be distinct.
pub(super) async fn find_rows(
    transaction: &mut Transaction,
    campaign: &CampaignId,
    lookup_column: LookupColumn,
    keys: &[&str],
) -> Result<Vec<ClaimRow>> {
    let ListTable { table, list_param } = build_list_table(transaction.dialect(), keys);
    let (column, index) = match lookup_column {
        LookupColumn::Id => ("id", "PRIMARY"),
        LookupColumn::Buyer => ("buyer", "flashops_by_buyer"),
    };
    let from = match (transaction.dialect(), lookup_column) {
        (Dialect::MySql, _) => format!(
            "{table} STRAIGHT_JOIN flashops_claims c FORCE INDEX ({index}) ON c.campaign = :campaign AND c.{column} = CAST(j.value AS BINARY)"
        ),
        // OFFSET keeps the planner from turning the lookups into a scan of the campaign.
        (Dialect::Postgres, LookupColumn::Id) => {
            format!(
                "{table}, LATERAL (SELECT * FROM flashops_claims WHERE id = j.value OFFSET 0) c WHERE c.campaign = :campaign"
            )
        }
        (Dialect::Postgres, LookupColumn::Buyer) => {
            format!(
                "{table}, LATERAL (SELECT * FROM flashops_claims WHERE campaign = :campaign AND buyer = j.value OFFSET 0) c"
            )
        }
        (Dialect::Sqlite, LookupColumn::Id) => {
            format!("{table} CROSS JOIN flashops_claims c ON c.campaign = :campaign AND c.id = j.value")
        }
        (Dialect::Sqlite, LookupColumn::Buyer) => {
            format!(
                "{table} CROSS JOIN flashops_claims c INDEXED BY {index} ON c.campaign = :campaign AND c.buyer = j.value"
            )
        }
    };
    let sql = format!("SELECT {COLUMNS} FROM {from}");
    let values = [build_campaign_param(campaign), list_param];
    transaction
        .query_rows(&sql, &values, |row| decode_row(row).ok_or_else(|| build_decode_error(row)))
        .await?
        .into_iter()
        .collect()
}

pub(super) async fn insert_rows(
    transaction: &mut Transaction,
    campaign: &CampaignId,
    claims: &[&Claim],
    state: OrderState,
    settled_at: Timestamp,
) -> Result<()> {
    if claims.is_empty() {
        return Ok(());
    }
    let mut values = vec![
        build_campaign_param(campaign),
        ("state", state.name().into()),
        ("at", Param::Int(settled_at.as_millis())),
    ];
    let rows = || {
        ("list", encode_json(&claims.iter().map(|claim| (&claim.id, &claim.buyer, claim.quantity)).collect::<Vec<_>>()))
    };
    let source = match transaction.dialect() {
        Dialect::MySql => {
            values.push(rows());
            format!(
                "j.id, j.buyer, j.quantity FROM JSON_TABLE(:list, '$[*]' COLUMNS (id {MYSQL_TEXT} PATH '$[0]', \
                 buyer {MYSQL_TEXT} PATH '$[1]', quantity INTEGER PATH '$[2]')) j"
            )
        }
        Dialect::Sqlite => {
            values.push(rows());
            "value ->> 0, value ->> 1, value ->> 2 FROM json_each(:list)".into()
        }
        Dialect::Postgres => {
            let column = |part: fn(&Claim) -> &str| {
                Param::Text(claims.iter().map(|claim| part(claim)).collect::<Vec<_>>().join("\n"))
            };
            let quantities = serde_json::to_string(&claims.iter().map(|claim| claim.quantity).collect::<Vec<_>>());
            // Serializing integers cannot fail.
            values.extend([
                ("ids", column(|claim| claim.id.as_str())),
                ("buyers", column(|claim| claim.buyer.as_str())),
                ("quantities", quantities.unwrap_or_default().trim_matches(['[', ']']).into()),
            ]);
            "j.* FROM unnest(string_to_array(:ids, chr(10)), string_to_array(:buyers, chr(10)), \
             string_to_array(:quantities, ',')::integer[]) j"
                .into()
        }
    };
    let sql = format!(
        "INSERT INTO flashops_claims (campaign, state, settled_ms, id, buyer, quantity) SELECT :campaign, :state, :at, {source}"
    );
    transaction.execute_sql(&sql, &values).await.map(drop)
}

/// Changes the claims in `ids` that are in the state `from` to the state `to`, and returns their number.
pub(super) async fn change_state(
    transaction: &mut Transaction,
    campaign: &CampaignId,
    ids: &[&str],
    from: OrderState,
    to: OrderState,
) -> Result<u64> {
    let ListTable { table, list_param } = build_list_table(transaction.dialect(), ids);
    let sql = match transaction.dialect() {
        Dialect::MySql => format!(
            "UPDATE {table} STRAIGHT_JOIN flashops_claims c FORCE INDEX (PRIMARY) ON c.campaign = :campaign \
             AND c.id = CAST(j.value AS BINARY) SET c.state = :to WHERE c.state = :from"
        ),
        // `campaign || ''` keeps the planner from finding the rows through the index that starts with `campaign`.
        Dialect::Postgres => "UPDATE flashops_claims SET state = :to WHERE id = ANY (string_to_array(:list, chr(10))) \
             AND campaign || '' = :campaign AND state = :from"
            .into(),
        Dialect::Sqlite => format!(
            "UPDATE flashops_claims SET state = :to WHERE campaign = :campaign AND id IN (SELECT value FROM {table}) AND state = :from"
        ),
    };
    transaction
        .execute_sql(
            &sql,
            &[build_campaign_param(campaign), list_param, ("from", from.name().into()), ("to", to.name().into())],
        )
        .await
}

impl NativeStore {
    async fn find_rows(
        &self,
        campaign: &CampaignId,
        lookup_column: LookupColumn,
        mut keys: Vec<&str>,
    ) -> Result<Vec<ClaimRow>> {
        keys.sort_unstable();
        keys.dedup();
        let mut found = Vec::new();
        for page in keys.chunks(KEYS_PER_QUERY) {
            let mut snapshot = self.database().begin_snapshot(RESPONSE_TIMEOUT).await?;
            let rows = find_rows(&mut snapshot, campaign, lookup_column, page).await;
            found.extend(snapshot.finish(rows).await?);
        }
        Ok(found)
    }

    pub async fn find_claims_by_id(&self, campaign: &CampaignId, ids: &[&OrderId]) -> Result<Vec<ClaimRow>> {
        self.find_rows(campaign, LookupColumn::Id, ids.iter().map(|id| id.as_str()).collect()).await
    }

    pub async fn find_claim_rows(&self, campaign: &CampaignId, claims: &[Claim]) -> Result<Vec<ClaimRow>> {
        self.find_rows(campaign, LookupColumn::Id, claims.iter().map(|claim| claim.id.as_str()).collect()).await
    }

    pub async fn find_claims_by_buyer(&self, campaign: &CampaignId, buyers: &[&BuyerId]) -> Result<Vec<ClaimRow>> {
        self.find_rows(campaign, LookupColumn::Buyer, buyers.iter().map(|buyer| buyer.as_str()).collect()).await
    }

    /// Calls `visit` with the buyer, quantity and id of each live order. Returns the campaign's row and the order
    /// totals from the same snapshot.
    pub async fn scan_live_orders(
        &self,
        campaign: &CampaignId,
        mut visit: impl FnMut(&str, Units, &str) + Send,
    ) -> Result<(CampaignRow, LedgerTotals)> {
        let mut snapshot = self.database().begin_snapshot(self.shared.scan_timeout).await?;
        let values = [build_campaign_param(campaign)];
        let campaign_row = read_campaign_row(&mut snapshot, campaign, "").await?;
        let mut ledger = campaign_row.to_campaign().build_empty_ledger();
        let mut visit_row = |row: Row<'_>| {
            let quantity = Units(row.get_integer(2)?);
            let state = OrderState::from_name(row.get_bytes(3)?)?;
            ledger.add_order(state, quantity);
            if state.is_live() {
                visit(decode_text(row, 1)?, quantity, decode_text(row, 0)?);
            }
            Some(())
        };
        let statement = self
            .database()
            .parse_statement(&format!("SELECT {COLUMNS} FROM flashops_claims c WHERE campaign = :campaign"));
        snapshot.for_each_row(&statement, &values, |row| visit_row(row).ok_or_else(|| build_decode_error(row))).await?;
        snapshot.finish(Ok((campaign_row, ledger))).await
    }
}
