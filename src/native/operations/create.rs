//! Creates campaigns, for `campaign create` and `campaign import`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use async_trait::async_trait;

use crate::audit::{StepReport, StepResult};
use crate::config::parse_time;
use crate::domain::{ItemId, TimeZone, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, label, native as message};
use crate::native::{CampaignDefinition, NativeShop, NativeStore};
use crate::operations::action::CREATE;
use crate::shop::{ExecutionReport, Operation, Preview, Proposal, ShopReader, WriteContext};
use crate::state::AuditOutcome;

const MAX_ID_BYTES: usize = 64;
const MAX_NAME_CHARS: usize = 200;

/// A campaign as the operator entered it. `starts` and `ends` are parsed later, in the configured time zone.
#[derive(Clone, Debug, PartialEq)]
pub struct CampaignDraft {
    pub id: String,
    pub name: Option<String>,
    pub item: Option<String>,
    pub total: Units,
    /// Zero means no limit.
    pub buyer_limit: Units,
    pub starts: String,
    pub ends: String,
    pub pay_within: Option<Duration>,
}

/// Validates a campaign or item id. Ids appear unescaped in Redis keys and URLs.
pub fn parse_id(input: &str) -> Result<&str, String> {
    let is_allowed = |character: char| character.is_alphanumeric() || "-_.".contains(character);
    let is_valid =
        input.len() <= MAX_ID_BYTES && input.starts_with(char::is_alphanumeric) && input.chars().all(is_allowed);
    if is_valid { Ok(input) } else { Err(message::bad_id(i18n::truncate_to_width(input, 80), MAX_ID_BYTES)) }
}

impl CampaignDraft {
    /// Parses `starts` and `ends` in `zone`, and validates every field.
    pub fn into_definition(self, zone: TimeZone) -> Result<CampaignDefinition> {
        let now = Timestamp::now();
        let parse_input =
            |input: &str| parse_time(input, zone, now).map_err(|error| Error::invalid_input(format!("{error}.")));
        let starts_at = parse_input(&self.starts)?;
        let ends_at = parse_input(&self.ends)?;
        self.into_definition_with_times(starts_at, ends_at, zone).map_err(Error::invalid_input)
    }

    /// Validates the draft with `starts_at` and `ends_at` instead of its own times. `zone` is for error messages.
    pub(super) fn into_definition_with_times(
        self,
        starts_at: Timestamp,
        ends_at: Timestamp,
        zone: TimeZone,
    ) -> Result<CampaignDefinition, String> {
        let definition = CampaignDefinition {
            id: parse_id(&self.id)?.into(),
            item: self.item.as_deref().map(parse_id).transpose()?.map(Into::into),
            name: self.name.filter(|name| !name.is_empty()),
            total: self.total,
            buyer_limit: Some(self.buyer_limit).filter(|limit| limit.is_positive()),
            starts_at,
            ends_at,
            pay_within: self.pay_within,
        };
        if definition.name.as_ref().is_some_and(|name| name.chars().count() > MAX_NAME_CHARS || name.contains('\0')) {
            Err(message::bad_name(MAX_NAME_CHARS))
        } else if !definition.total.is_positive() {
            Err(message::no_units())
        } else if ends_at <= starts_at {
            Err(message::ends_first(i18n::format_date_time(ends_at, zone), i18n::format_date_time(starts_at, zone)))
        } else if definition.pay_within.is_some_and(|duration| duration < Duration::from_secs(1)) {
            Err(message::no_time_to_pay())
        } else {
            Ok(definition)
        }
    }
}

fn format_definition(definition: &CampaignDefinition, zone: TimeZone) -> String {
    let [starts, ends] =
        [definition.starts_at, definition.ends_at].map(|time| i18n::format_zoned_date_time(time, zone));
    let limit = definition.buyer_limit.map_or_else(label::none, |limit| limit.to_string());
    let payment = definition
        .pay_within
        .map_or_else(message::no_payment, |duration| message::pay_within(humantime::format_duration(duration)));
    let description = message::will_create(i18n::format_units(definition.total), starts, ends, limit, payment);
    let description = definition.item.as_ref().map_or(description.clone(), |item| message::of_item(description, item));
    definition.name.as_ref().map_or(description.clone(), |name| i18n::labelled(name, description))
}

/// Returns a note on each item's main stock change. Fails if an item is unknown or has too little stock.
async fn preview_items(store: &NativeStore, definitions: &[CampaignDefinition]) -> Result<Vec<String>> {
    let mut required_by_item = BTreeMap::<&ItemId, Units>::new();
    for definition in definitions {
        definition.item.iter().for_each(|item| *required_by_item.entry(item).or_default() += definition.total);
    }
    let items = store.list_items().await?;
    let build_note = |(item, required): (&ItemId, Units)| match items.get(item) {
        None => Err(Error::invalid_input(message::no_such_item(item))),
        Some(stock) if *stock < required => {
            Err(Error::refused(message::item_short(item, i18n::format_units(required))))
        }
        Some(stock) => Ok(message::main_stock_moves(item, stock, *stock - required)),
    };
    required_by_item.into_iter().map(build_note).collect()
}

/// Previews the creation of `definitions`. An identical existing campaign is skipped, and a different one is an error.
pub async fn propose(
    shop: &NativeShop,
    mut definitions: Vec<CampaignDefinition>,
    notes: Vec<String>,
) -> Result<Proposal> {
    let store = shop.store();
    let requested_ids: Vec<_> = definitions.iter().map(|definition| definition.id.clone()).collect();
    let existing: HashMap<_, _> =
        store.find_campaigns(&requested_ids).await?.into_iter().map(|row| (row.id().clone(), row.definition)).collect();
    let mut skipped_steps = Vec::new();
    for definition in definitions.extract_if(.., |definition| existing.contains_key(&definition.id)) {
        if existing.get(&definition.id) != Some(&definition) {
            return Err(Error::invalid_input(message::id_taken(&definition.id)));
        }
        skipped_steps.push(
            StepResult::new(AuditOutcome::NotNeeded, message::already_created())
                .into_report(CREATE, Some(&definition.id)),
        );
    }
    // Campaigns can be created while Redis is down, so a Redis error skips the check for leftover keys.
    let ids: Vec<_> = definitions.iter().map(|definition| &definition.id).collect();
    let snapshots = store.read_snapshots(&ids).await.unwrap_or_default();
    if let Some((id, _)) = ids.iter().zip(snapshots).find(|(_, snapshot)| !snapshot.is_empty()) {
        return Err(Error::invalid_input(message::keys_left_over(
            id,
            i18n::format_list(store.build_campaign_keys(id)),
        )));
    }

    let mut preview = Preview::new(message::create_title(i18n::format_campaign_count(definitions.len())));
    definitions.iter().for_each(|definition| {
        preview.add_change(&definition.id, format_definition(definition, shop.config().get_time_zone()), None)
    });
    let ended_notes = definitions
        .iter()
        .filter(|definition| definition.ends_at <= Timestamp::now())
        .map(|definition| message::already_over(&definition.id));
    preview.notes = preview_items(store, &definitions).await?.into_iter().chain(ended_notes).chain(notes).collect();
    let operation = (!definitions.is_empty())
        .then(|| Box::new(CreateOperation { shop: shop.clone(), definitions }) as Box<dyn Operation>);
    Ok(Proposal::from_parts(preview, skipped_steps, operation))
}

async fn create_campaigns(
    context: WriteContext<'_, NativeShop>,
    definitions: &[CampaignDefinition],
) -> Result<Vec<StepReport>> {
    let store = context.shop.store();
    let zone = context.shop.config().get_time_zone();
    let mut permits = Vec::new();
    context.progress.begin_stage(message::creating(), Some(definitions.len()));
    for definition in definitions {
        match context
            .authorization
            .begin_audit_entry(CREATE, Some(&definition.id), label::none(), format_definition(definition, zone))
            .await
        {
            Ok(permit) => permits.push(permit),
            Err(cause) => {
                // No write was sent, so the outcome of the logged intents is known, even if `cause` is a timeout.
                let error = Error::failed(i18n::file::audit_insert_failed(&definition.id, cause));
                for permit in permits {
                    permit.finish_audit_entry(Err(error.clone())).await;
                }
                return Err(error);
            }
        }
        context.progress.advance(1);
    }
    let result = match (permits.first(), context.progress.ensure_not_cancelled()) {
        (Some(permit), Ok(())) => store.create_writer(permit).create_campaigns(definitions).await,
        (_, cancellation) => cancellation,
    };
    let mut steps = Vec::new();
    for (definition, permit) in definitions.iter().zip(permits) {
        let step_result =
            StepResult::done(format_definition(definition, zone), label::none(), i18n::op::total_is(definition.total));
        steps.push(permit.finish_audit_entry(result.clone().map(|()| step_result)).await);
    }
    Ok(steps)
}

/// Creates campaigns in one transaction.
struct CreateOperation {
    shop: NativeShop,
    definitions: Vec<CampaignDefinition>,
}

#[async_trait]
impl Operation for CreateOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        create_campaigns(context, &self.definitions).await.map(ExecutionReport::from)
    }
}
