//! Enums with variants that no short scenario produces. The other modules pin the remaining enums.

use flashops::domain::plan::Action;
use flashops::domain::precondition::CheckStatus;
use flashops::domain::{AlertKind, FindingKind, OrderState};
use flashops::monitor::Freshness;
use flashops::native::CampaignStatus;
use flashops::shop::CheckLevel;
use flashops::state::{AlertChannel, AuditOutcome, BatchStage};
use serde::Serialize;
use serde_json::json;
use strum::{VariantArray, VariantNames};

use super::NameCatalog;

fn serialize_variant(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap().into()
}

/// Returns the JSON name of `variant`, and asserts that `Display` gives the same name.
fn get_common_name(variant: impl Serialize + ToString) -> String {
    let name = variant.to_string();
    assert_eq!(serialize_variant(variant), name);
    name
}

#[test]
fn json_enum_values_are_unchanged() {
    let actions = [
        Action::LowerCounter,
        Action::Adopt,
        Action::Settle,
        Action::ExtendExpiry,
        Action::SetRemaining,
        Action::ClearSoldOut,
        Action::Release,
        Action::Rebuild,
        Action::DropHolders,
        Action::GiveBack,
        Action::RaiseCounter,
        Action::Manual,
    ];
    let outcomes = [
        AuditOutcome::Done,
        AuditOutcome::NotNeeded,
        AuditOutcome::ManualAction,
        AuditOutcome::Refused,
        AuditOutcome::Failed,
        AuditOutcome::Cancelled,
        AuditOutcome::Unknown,
        AuditOutcome::Firing,
        AuditOutcome::Cleared,
    ];
    let statuses = [CheckStatus::Holds, CheckStatus::Assumed, CheckStatus::Unreadable, CheckStatus::Failed];
    let levels = [CheckLevel::Pass, CheckLevel::Note, CheckLevel::Warn, CheckLevel::Unknown, CheckLevel::Fail];
    let source_states =
        [Freshness::Pending, Freshness::Fresh, Freshness::Stale, Freshness::Failed, Freshness::Unsupported];
    let findings = FindingKind::VARIANTS.iter().map(|name| name.parse::<FindingKind>().unwrap());

    let mut catalog = NameCatalog::default();
    catalog.add_names("alerts", <AlertKind as VariantArray>::VARIANTS.iter().map(get_common_name));
    catalog.add_names("check levels", levels.map(serialize_variant));
    catalog.add_names("findings", findings.map(get_common_name));
    catalog.add_names("order states", OrderState::VARIANTS.iter().map(serialize_variant));
    catalog.add_names("outcomes", outcomes.map(get_common_name));
    catalog.add_names("precondition statuses", statuses.map(get_common_name));
    catalog.add_names("repair actions", actions.map(get_common_name));
    catalog.add_names("source states", source_states.map(serialize_variant));
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn sql_enum_values_are_unchanged() {
    let channels = [AlertChannel::Timeline, AlertChannel::Webhook, AlertChannel::Jobs];
    let batch_stages = [BatchStage::Begun, BatchStage::Released, BatchStage::Done];
    let campaign_phases = [CampaignStatus::Open, CampaignStatus::Closing, CampaignStatus::Closed];

    let mut catalog = NameCatalog::default();
    catalog.add_names("flashops_alerts.channel", channels.map(<&str>::from));
    catalog.add_names("flashops_campaigns.phase", campaign_phases.map(<&str>::from));
    catalog.add_names("flashops_claims.state", OrderState::VARIANTS.iter().map(<&str>::from));
    catalog.add_names("flashops_releases.stage", batch_stages.map(<&str>::from));
    insta::assert_snapshot!(catalog.render());
}
