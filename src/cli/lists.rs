//! The `campaign list`, `buyer`, `audit` and `dead-letters` commands.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::args::{DeadLetterArgs, DeadLetterCommand};
use super::output::{Output, format_table, or_placeholder};
use super::progress::run_with_progress;
use super::{ExitCode, write};
use crate::app::{App, Request};
use crate::audit::format_change;
use crate::domain::{BuyerId, Campaign, CampaignId, TimeZone, Timestamp};
use crate::error::Result;
use crate::i18n::{self, format_or_dash, label};
use crate::operations::{self, dead_letters};
use crate::shop::{DeadLetterAction, Shop};
use crate::state::AuditEntry;

fn build_campaign_document(campaign: &Campaign, now: Timestamp) -> Value {
    json!({
        "id": campaign.id,
        "name": campaign.name,
        "phase": campaign.get_phase(now),
        "total": campaign.total,
        "ledger_remaining": campaign.remaining,
        "buyer_limit": campaign.buyer_limit,
        "starts_at": campaign.starts_at,
        "ends_at": campaign.ends_at,
        "pay_within_seconds": campaign.payment_timeout.map(|duration| duration.as_secs()),
        "closed": campaign.returned.is_some(),
        "returned": campaign.returned,
    })
}

fn build_campaign_row(campaign: &Campaign, now: Timestamp, zone: TimeZone) -> Vec<String> {
    let format_time =
        |time: Option<Timestamp>| format_or_dash(time.map(|time| i18n::format_zoned_date_time(time, zone)));
    let state = if campaign.returned.is_some() {
        label::closed()
    } else if campaign.is_paused {
        label::paused()
    } else {
        label::phase(campaign.get_phase(now))
    };
    vec![
        campaign.id.to_string(),
        format_or_dash(campaign.name.as_ref()),
        state,
        i18n::format_or_unknown(campaign.total),
        format_or_dash(campaign.remaining),
        format_time(campaign.starts_at),
        format_time(campaign.ends_at),
    ]
}

pub async fn list_campaigns(shop: &Shop, output: Output) -> Result<ExitCode> {
    let catalog = shop.read_full_catalog().await?;
    let now = Timestamp::now();
    let zone = shop.config().get_time_zone();
    let campaigns = catalog.campaigns.iter().map(|resolved| &resolved.definition);
    let documents = campaigns.clone().map(|campaign| build_campaign_document(campaign, now));
    let rows = campaigns.map(|campaign| build_campaign_row(campaign, now, zone));
    let headings = vec![
        label::campaign(),
        label::name(),
        label::phase_heading(),
        label::total(),
        label::remaining(),
        label::starts(),
        label::ends(),
    ];
    let format_lines = || or_placeholder(format_table(headings, rows.collect()), i18n::finding::no_campaigns);
    output.print_result(|| json!({ "campaigns": documents.collect::<Vec<_>>() }), format_lines);
    let Some(failure) = &catalog.totals_error else {
        return Ok(ExitCode::Success);
    };
    output.print_diagnostics(&[i18n::finding::not_seen(failure)]);
    Ok(ExitCode::Incomplete)
}

pub async fn trace_buyer(shop: &Shop, campaign: &CampaignId, buyer: BuyerId, output: Output) -> Result<ExitCode> {
    let trace = run_with_progress(async |progress| {
        operations::buyer_trace::trace_buyer(shop.as_ref(), campaign, buyer, progress).await
    })
    .await?;
    let format_lines = || {
        let details = trace.render_lines(shop.config().get_time_zone()).into_iter().map(|line| format!("  {line}"));
        [i18n::finding::story_title(&trace.buyer, campaign)]
            .into_iter()
            .chain(details)
            .chain([trace.conclusion.clone()])
            .collect()
    };
    output.print_result(|| json!(trace), format_lines);
    Ok(if trace.unseen.is_empty() { ExitCode::Success } else { ExitCode::Incomplete })
}

async fn build_entry_document(shop: &Shop, entry: &AuditEntry) -> Result<Value> {
    let ids = shop.state().list_affected_ids(entry).await?;
    let mut seen_buyers = HashSet::new();
    let buyers = ids.iter().filter_map(|id| id.buyer.as_ref()).filter(|buyer| seen_buyers.insert(*buyer));
    let mut document = json!(entry);
    document["buyers"] = buyers.map(BuyerId::as_str).collect();
    document["orders"] = ids.iter().filter_map(|id| Some(id.order.as_ref()?.as_str())).collect();
    Ok(document)
}

pub async fn list_audit_entries(
    shop: &Shop,
    campaign: Option<CampaignId>,
    limit: u32,
    output: Output,
) -> Result<ExitCode> {
    let mut entries = shop.state().list_audit_entries(campaign.as_ref(), limit).await?;
    entries.reverse();
    let build_row = |entry: &AuditEntry| {
        let change = format_change(&entry.before, &entry.after).or(entry.before.clone());
        vec![
            i18n::format_zoned_date_time(entry.created_at, shop.config().get_time_zone()),
            entry.operator.clone(),
            format_or_dash(entry.campaign.as_ref()),
            i18n::translate_identifier(&entry.action),
            entry.outcome.label(),
            format_or_dash(change),
            format_or_dash(entry.reason.as_ref()),
            format_or_dash(entry.describe_detail()),
        ]
    };
    let headings = [
        label::time,
        label::operator,
        label::campaign,
        label::action,
        label::outcome,
        label::change,
        label::reason,
        label::detail,
    ];
    let format_lines = || {
        or_placeholder(
            format_table(headings.map(|get_heading| get_heading()).into(), entries.iter().map(build_row).collect()),
            i18n::screen::audit_empty,
        )
    };
    let mut documents = Vec::new();
    // Only the JSON output lists the affected ids, which cost one query per entry.
    if output.json {
        for entry in &entries {
            documents.push(build_entry_document(shop, entry).await?);
        }
    }
    output.print_result(|| Value::from_iter([("entries", documents)]), format_lines);
    Ok(ExitCode::Success)
}

pub async fn run_dead_letter_command(app: &App, command: DeadLetterCommand, output: Output) -> Result<ExitCode> {
    let shop = app.shop();
    let (action, DeadLetterArgs { queue, id: ids, consent }) = match command {
        DeadLetterCommand::List(args) => (DeadLetterAction::List, args),
        DeadLetterCommand::Replay(args) => (DeadLetterAction::Replay, args),
        DeadLetterCommand::Discard(args) => (DeadLetterAction::Discard, args),
    };
    let source = dead_letters::find_queue(shop.as_ref(), queue.as_deref())?;
    // Where listing redelivers messages, it is a write too.
    if action != DeadLetterAction::List || source.is_read_a_delivery() {
        return write::run(
            app,
            Request::DeadLetters(dead_letters::DeadLetterRequest { queue, action, ids }),
            consent,
            output,
        )
        .await;
    }
    let backlog = source.read_depth().await?.backlog();
    let mut messages = source.peek_messages().await?;
    let unlisted_count = backlog.saturating_sub(messages.len() as u64);
    messages.retain(|message| ids.is_empty() || ids.contains(&message.id));
    output.print_result(
        || json!({ "messages": messages, "unlisted": unlisted_count }),
        || or_placeholder(write::format_dead_letters(&messages), i18n::op::no_letters),
    );
    if unlisted_count > 0 {
        output.print_diagnostics(&[i18n::op::letters_unlisted(i18n::format_message_count(unlisted_count))]);
    }
    Ok(ExitCode::Success)
}
