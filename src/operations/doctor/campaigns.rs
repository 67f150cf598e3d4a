//! Validates the mapping against the data of every open or recent campaign, with the evaluator that guards writes.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::{classify_precondition, classify_result};
use crate::domain::expiry::{ExpiryRule, MAX_CLOCK_SKEW};
use crate::domain::precondition::{CheckStatus, Precondition};
use crate::domain::{CounterState, Order, OrderState, Phase, Timestamp};
use crate::error::Result;
use crate::i18n::{self, check as message, precondition};
use crate::runtime::progress::Progress;
use crate::shop::expiry::{describe_alternative_zone, describe_ambiguous_zone};
use crate::shop::{
    CheckLevel, CheckResult, CheckScope, Checklist, Evaluation, OrderFilter, PreconditionEvaluator, ResolvedCampaign,
    ShopBackend, WriteKind,
};

/// With more campaigns than this, only the checks that do not pass are listed.
const MAX_DETAILED_CAMPAIGN_COUNT: usize = 5;
/// A newest order that is younger than this in another zone suggests that the shop writes in that zone.
const RECENT_ORDER_AGE: Duration = Duration::from_secs(3600);
/// A wrong `time_zone` can make an open campaign seem to start this far in the future.
const MAX_ZONE_ERROR: Duration = Duration::from_hours(26);

#[derive(Default)]
struct OrderSummary {
    order_count: usize,
    newest_at: Option<Timestamp>,
    unpaid_orders: Vec<Order>,
}

impl OrderSummary {
    fn add_order(&mut self, order: Order) {
        self.order_count += 1;
        self.newest_at = self.newest_at.max(order.created_at);
        if order.state == OrderState::Unpaid {
            self.unpaid_orders.push(order);
        }
    }
}

/// Returns the campaigns that may be open or still have their keys. If there are none, returns one campaign, and
/// prefers an upcoming one to an ended one.
fn select_campaigns(campaigns: &[ResolvedCampaign]) -> Vec<&ResolvedCampaign> {
    let now = Timestamp::now();
    let is_current = |campaign: &&ResolvedCampaign| {
        campaign.definition.get_phase(now + MAX_ZONE_ERROR) != Phase::Upcoming
            && campaign.definition.get_key_expiry().is_none_or(|expiry| expiry > now)
    };
    let current: Vec<_> = campaigns.iter().filter(is_current).collect();
    if current.is_empty() {
        Vec::from_iter(campaigns.iter().rev().min_by_key(|campaign| campaign.definition.get_phase(now)))
    } else {
        current
    }
}

async fn check_counter(
    shop: &dyn ShopBackend,
    campaign: &ResolvedCampaign,
    has_orders: bool,
) -> Result<Option<(CheckLevel, String)>> {
    let (Some(reading), Some(counter)) = (shop.read_counter(campaign).await?, &campaign.keys.counter) else {
        return Ok(None);
    };
    let is_selling = has_orders && campaign.definition.get_phase(Timestamp::now()) == Phase::Open;
    Ok(Some(match reading.state {
        CounterState::Unreadable(unreadable) => (CheckLevel::Fail, i18n::finding::unreadable(&unreadable)),
        state if state.is_missing() && is_selling => {
            (CheckLevel::Fail, message::counter_absent_in_sale(counter.format_label()))
        }
        state if state.is_missing() => (CheckLevel::Note, message::key_absent(counter.format_label())),
        present => {
            (CheckLevel::Pass, message::key_holds(counter.format_label(), i18n::format_or_unknown(present.raw())))
        }
    }))
}

async fn check_time_zone(
    shop: &dyn ShopBackend,
    campaign: &ResolvedCampaign,
    orders: &OrderSummary,
) -> Result<Option<(CheckLevel, String)>> {
    let now = Timestamp::now();
    let Some(newest_at) = orders.newest_at else { return Ok(None) };
    if newest_at > now + MAX_CLOCK_SKEW {
        return Ok(Some((
            CheckLevel::Fail,
            message::orders_in_future(i18n::format_whole_seconds(newest_at.duration_since(now))),
        )));
    }
    let Some(zone) = shop.read_alternative_zone(campaign).await? else { return Ok(None) };
    let rule =
        shop.read_expiry_cutoff(campaign).await?.map(|cutoff| ExpiryRule { cutoff, alternative_zone: Some(zone) });
    let is_doubtful = |order: &&Order| rule.is_some_and(|rule| rule.is_doubtful(order));
    Ok(match orders.unpaid_orders.iter().filter(is_doubtful).count() {
        0 if now.duration_since(zone.newest_order_at) > RECENT_ORDER_AGE => None,
        0 => Some((CheckLevel::Warn, describe_alternative_zone(shop.config(), zone))),
        doubtful_count => Some((CheckLevel::Fail, describe_ambiguous_zone(shop.config(), zone, doubtful_count))),
    })
}

fn check_mapping(evaluation: &Evaluation) -> Option<(CheckLevel, String)> {
    let campaign = evaluation.campaign();
    let check = evaluation.list_checks().into_iter().find(|check| check.precondition == Precondition::MappingValid)?;
    Some(match &campaign.keys.holders {
        Some(holders) if check.status != CheckStatus::Failed && evaluation.has_absent_holders() => {
            // A shop may delete its keys once a campaign has ended.
            let has_ended = campaign.definition.get_phase(Timestamp::now()) == Phase::Ended;
            let mut detail = precondition::absent_holders(holders.describe());
            if check.status == CheckStatus::Unreadable {
                detail = format!("{detail} {}", check.evidence);
            }
            (if has_ended { CheckLevel::Warn } else { CheckLevel::Fail }, detail)
        }
        _ => classify_precondition(CheckResult { status: check.status, evidence: check.evidence }),
    })
}

async fn check_campaign(
    shop: &dyn ShopBackend,
    evaluator: &dyn PreconditionEvaluator,
    campaign: &ResolvedCampaign,
    is_redis_reachable: bool,
    checks: &mut Checklist,
) -> Result<()> {
    let id = campaign.id();
    let mut orders = OrderSummary::default();
    let mut add_order = |order| orders.add_order(order);
    let mapping = if is_redis_reachable {
        check_mapping(&evaluator.evaluate(campaign, &[WriteKind::Lower], Some(&mut add_order)).await?)
    } else {
        shop.ledger().read_orders(campaign, &OrderFilter::All, add_order).await.map(|_| None)?
    };
    checks.add_campaign_check(
        id,
        "orders",
        (CheckLevel::Pass, message::read_orders(i18n::format_order_count(orders.order_count))),
    );
    let counter = if is_redis_reachable { check_counter(shop, campaign, orders.order_count > 0).await? } else { None };
    let total = campaign.definition.total.is_none().then(|| (CheckLevel::Note, i18n::op::needs_total(id)));
    let queues = (campaign.keys.counter.is_some() && !shop.queues().is_declared(id))
        .then(|| (CheckLevel::Fail, i18n::finding::queues_undeclared()));
    let outcomes = [
        (
            "mapping_valid",
            mapping.filter(|mapping| shop.capabilities().has_custom_mapping && Some(mapping) != counter.as_ref()),
        ),
        ("time_zone", check_time_zone(shop, campaign, &orders).await?),
        ("total", total),
        ("counter", counter),
        ("queues", queues),
    ];
    for (name, outcome) in outcomes {
        outcome.into_iter().for_each(|outcome| checks.add_campaign_check(id, name, outcome));
    }
    Ok(())
}

pub(super) async fn check_campaigns(
    shop: &dyn ShopBackend,
    evaluator: &dyn PreconditionEvaluator,
    is_redis_reachable: bool,
    progress: &Progress,
) -> Result<Checklist> {
    let mut checks = Checklist::default();
    let catalog = match shop.read_catalog(None).await {
        Ok(catalog) => catalog,
        Err(error) => {
            checks.add_check("campaigns", (CheckLevel::Fail, error.message));
            return Ok(checks);
        }
    };
    checks.add_check(
        "campaigns",
        (CheckLevel::Pass, message::read_campaigns(i18n::format_campaign_count(catalog.campaigns.len()))),
    );
    let campaigns = select_campaigns(&catalog.campaigns);
    let Some(first_campaign) = campaigns.first() else { return Ok(checks) };
    if shop.db().sqlite_file().is_none() {
        let role = evaluator.check_primary(first_campaign).await;
        let (level, detail) = role.map_or_else(|error| classify_result(Err(error)), classify_precondition);
        // A read-only config may monitor a replica.
        checks.add_check(
            "ledger_current",
            (if shop.config().read_only { level.min(CheckLevel::Warn) } else { level }, detail),
        );
    }
    checks.0.extend(shop.run_checks(CheckScope::Indexes(first_campaign)).await?.0);

    progress.begin_stage(i18n::op::checking(), Some(campaigns.len()));
    let run_campaign_checks = |campaign: &ResolvedCampaign| {
        let campaign = campaign.clone();
        async move {
            let mut checks = Checklist::default();
            if let Err(error) = check_campaign(shop, evaluator, &campaign, is_redis_reachable, &mut checks).await {
                checks.add_campaign_check(campaign.id(), "orders", (CheckLevel::Fail, error.message));
            }
            progress.advance(1);
            checks.0
        }
    };
    let pending_checks: Vec<_> = campaigns.iter().map(|campaign| run_campaign_checks(campaign)).collect();
    let mut campaign_checks =
        stream::iter(pending_checks).buffered(shop.capabilities().max_concurrent_campaigns).concat().await;
    if campaigns.len() > MAX_DETAILED_CAMPAIGN_COUNT {
        campaign_checks.retain(|check| check.level != CheckLevel::Pass);
        checks.add_check(
            "campaigns",
            (CheckLevel::Pass, message::checked_campaigns(i18n::format_campaign_count(campaigns.len()))),
        );
    }
    checks.0.extend(campaign_checks);
    Ok(checks)
}
