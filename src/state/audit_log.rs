//! `flashops_audit`: the audit log of operators' writes and of alert transitions.

use serde::Serialize;

use super::database::StateDatabase;
use super::ids::{compute_digest, generate_id};
use crate::domain::precondition::Precondition;
use crate::domain::{CampaignId, Timestamp};
use crate::error::Result;
use crate::i18n::{self, label};
use crate::stores::sql::{NamedParams, Param, Row};

/// The result of an audited write, or the new state of an alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditOutcome {
    Done,
    NotNeeded,
    /// The operator must act manually.
    #[serde(rename = "for_person")]
    #[strum(serialize = "for_person")]
    ManualAction,
    Refused,
    Failed,
    Cancelled,
    /// Only the intent is recorded: the write is still running, or its result was never observed.
    Unknown,
    Firing,
    Cleared,
}

impl AuditOutcome {
    /// Returns the translated name.
    pub fn label(self) -> String {
        match self {
            Self::Done => label::done(),
            Self::NotNeeded => label::not_needed(),
            Self::ManualAction => label::for_person(),
            Self::Refused => label::refused(),
            Self::Failed => label::failed(),
            Self::Cancelled => label::cancelled(),
            Self::Unknown => label::unknown(),
            Self::Firing => label::firing(),
            Self::Cleared => label::cleared(),
        }
    }
}

/// One row of the audit log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AuditEntry {
    pub id: String,
    #[serde(rename = "at")]
    pub created_at: Timestamp,
    /// The `user@host` of the process that wrote the entry.
    pub operator: String,
    /// The name of the operator's action, or of the alert.
    pub action: String,
    pub campaign: Option<CampaignId>,
    pub reason: Option<String>,
    pub before: Option<String>,
    pub after: Option<String>,
    pub outcome: AuditOutcome,
    pub detail: Option<String>,
    /// The preconditions that the operator accepted if unreadable.
    pub assumed: Vec<Precondition>,
    /// The number of ids that `StateStore::list_affected_ids` returns for this entry.
    #[serde(skip)]
    pub affected_count: u64,
}

impl AuditEntry {
    /// Creates an entry with the current time, and the user and host of this process as its operator.
    pub fn new(action: impl ToString, campaign: Option<CampaignId>, outcome: AuditOutcome) -> Self {
        // An unknown user or host name is left empty, so that it cannot block a write.
        let user = std::env::var("SUDO_USER").or_else(|_| whoami::username()).unwrap_or_default();
        Self {
            id: generate_id(),
            created_at: Timestamp::now(),
            operator: format!("{user}@{}", whoami::hostname().unwrap_or_default()),
            action: action.to_string(),
            campaign,
            reason: None,
            before: None,
            after: None,
            outcome,
            detail: None,
            assumed: Vec::new(),
            affected_count: 0,
        }
    }

    /// Returns the detail, followed by the assumptions if there are any.
    pub fn describe_detail(&self) -> Option<String> {
        let assumed =
            (!self.assumed.is_empty()).then(|| i18n::precondition::assumed_names(i18n::format_list(&self.assumed)));
        self.detail.iter().cloned().chain(assumed).reduce(|detail, assumed| format!("{detail} {assumed}"))
    }

    pub fn is_alert(&self) -> bool {
        matches!(self.outcome, AuditOutcome::Firing | AuditOutcome::Cleared)
    }

    /// Returns whether the entry is relevant to `campaign`. `None` on either side matches every campaign.
    pub fn applies_to_campaign(&self, campaign: Option<&CampaignId>) -> bool {
        self.campaign.as_ref().zip(campaign).is_none_or(|(own, other)| own == other)
    }

    fn to_sql_values(&self) -> [(&'static str, Param); 11] {
        [
            ("id", self.id.as_str().into()),
            ("at", Param::Int(self.created_at.as_millis())),
            ("operator", self.operator.as_str().into()),
            ("action", self.action.as_str().into()),
            ("campaign", self.campaign.as_ref().map(CampaignId::as_str).into()),
            ("key", build_campaign_key_param(self.campaign.as_ref())),
            ("reason", self.reason.as_deref().into()),
            ("before", self.before.as_deref().into()),
            ("after", self.after.as_deref().into()),
            ("outcome", Param::Text(self.outcome.to_string())),
            ("detail", self.detail.as_deref().into()),
        ]
    }

    fn from_row(row: Row<'_>) -> Option<Self> {
        Some(Self {
            id: row.get_text(0)?,
            created_at: Timestamp::from_millis(row.get_integer(1)?),
            operator: row.get_text(2)?,
            action: row.get_text(3)?,
            campaign: row.get_text(4).as_deref().map(CampaignId::from),
            reason: row.get_text(5),
            before: row.get_text(6),
            after: row.get_text(7),
            outcome: row.get_text(8)?.parse().ok()?,
            detail: row.get_text(9),
            // Names that this build does not know are skipped, so that the entry stays readable.
            assumed: row
                .get_text(10)
                .iter()
                .flat_map(|names| names.split(' '))
                .filter_map(|name| name.parse().ok())
                .collect(),
            affected_count: row.get_integer(11).unwrap_or(0).try_into().ok()?,
        })
    }
}

/// Returns the value that identifies `campaign` in the audit log. It is not scoped to the shop, because the scope
/// includes the counter's key, and a campaign's history must survive a rename of that key.
pub(super) fn build_audit_campaign_key(campaign: &CampaignId) -> String {
    compute_digest(&[campaign.as_str().as_bytes()])
}

fn build_campaign_key_param(campaign: Option<&CampaignId>) -> Param {
    campaign.map(build_audit_campaign_key).map(Param::Text).into()
}

/// The first ten columns that `AuditEntry::from_row` reads, in order.
const COLUMNS: &str = "id, at_ms, operator, action, campaign, reason, before_text, after_text, outcome, detail";

pub(super) async fn insert_entry(database: &StateDatabase, entry: &AuditEntry) -> Result<()> {
    let sql = format!(
        "INSERT INTO flashops_audit ({COLUMNS}, campaign_key)
             VALUES (:id, :at, :operator, :action, :campaign, :reason, :before, :after, :outcome, :detail, :key)"
    );
    database.execute(&sql, &entry.to_sql_values()).await.map(drop)
}

pub(super) async fn update_outcome(database: &StateDatabase, entry: &AuditEntry) -> Result<()> {
    let sql =
        "UPDATE flashops_audit SET before_text = :before, after_text = :after, outcome = :outcome, detail = :detail
                   WHERE id = :id AND outcome = 'unknown'";
    database.execute(sql, &entry.to_sql_values()).await.map(drop)
}

/// Returns the entries that `clauses`, which follow `FROM`, select.
async fn select_entries(database: &StateDatabase, clauses: &str, values: NamedParams<'_>) -> Result<Vec<AuditEntry>> {
    let sql = if !database.has_detail_tables().await? {
        format!("SELECT {COLUMNS}, NULL, NULL FROM flashops_audit {clauses}")
    } else {
        format!(
            "SELECT {COLUMNS}, assumed, affected_count
                 FROM flashops_audit LEFT JOIN flashops_audit_details USING (id) {clauses}"
        )
    };
    database.query_rows(&sql, values, AuditEntry::from_row).await
}

pub(super) async fn find_entry(database: &StateDatabase, id: &str) -> Result<Option<AuditEntry>> {
    Ok(select_entries(database, "WHERE id = :id", &[("id", id.into())]).await?.pop())
}

pub(super) async fn find_entries_by_action(
    database: &StateDatabase,
    campaign: &CampaignId,
    actions: &[String],
) -> Result<Vec<AuditEntry>> {
    let actions = Param::List(actions.iter().cloned().map(Param::Text).collect());
    let values = [("key", build_campaign_key_param(Some(campaign))), ("actions", actions)];
    select_entries(database, "WHERE campaign_key = :key AND action IN :actions ORDER BY id", &values).await
}

pub(super) async fn list_newest_entries(
    database: &StateDatabase,
    campaign: Option<&CampaignId>,
    max_count: u32,
) -> Result<Vec<AuditEntry>> {
    let filter = if campaign.is_some() { "WHERE campaign_key = :key" } else { "" };
    let clauses = format!("{filter} ORDER BY id DESC LIMIT {max_count}");
    select_entries(database, &clauses, &[("key", build_campaign_key_param(campaign))]).await
}
