//! `mapping_valid`: whether the config describes the data of an attached campaign.
//!
//! One scan of the orders and a sample of their holders are enough where they agree. Where they do not, a full
//! diagnosis distinguishes inconsistent data from an incorrect mapping.

use super::Evaluator;
use super::similar_keys::{Candidate, KeyType, Resemblance};
use crate::config::HolderFormat;
use crate::domain::counter::parse_stored_units;
use crate::domain::diagnose::diagnose;
use crate::domain::precondition::Precondition;
use crate::domain::{BuyerId, CounterState, LedgerTotals, Order, Units};
use crate::error::Result;
use crate::i18n::{self, precondition as message};
use crate::shop::keys::HolderKeys;
use crate::shop::{CheckResult, Evaluation, OrderFilter, ResolvedCampaign, ShopReader};

/// Maximum number of live orders whose holders are read.
const SAMPLE_SIZE: usize = 500;
/// Maximum number of buyers that are looked up in a key that the config does not name.
const CANDIDATE_SAMPLE_SIZE: usize = 10;

impl Evaluator<'_> {
    pub(super) async fn check_mapping(
        &self,
        evaluation: &mut Evaluation,
        mut visit: impl FnMut(Order) + Send,
    ) -> Result<()> {
        let mut sampled_buyers = Vec::new();
        let mut order_count = 0_usize;
        let sample = |order: Order| {
            order_count += 1;
            if order.state.is_live() && sampled_buyers.len() < SAMPLE_SIZE {
                sampled_buyers.push(order.buyer.clone());
            }
            visit(order);
        };
        let (ledger, id_types) =
            self.shop.ledger().read_orders(&evaluation.campaign, &OrderFilter::All, sample).await?;
        evaluation.ledger = ledger;
        evaluation.is_ledger_read = true;
        evaluation.id_types = id_types;
        let result = match self.check_keys(evaluation, &sampled_buyers).await? {
            Some(result) => result,
            None if ledger.known_total.is_none() => {
                CheckResult::holds(message::keys_agree(i18n::format_order_count(order_count)))
            }
            None => CheckResult::holds(message::mapping_holds(
                i18n::format_order_count(order_count),
                ledger.total().units(),
            )),
        };
        evaluation.set_result(Precondition::MappingValid, result);
        Ok(())
    }

    /// Returns `None` if the configured keys agree with the orders of `buyers`, and with the total.
    async fn check_keys(&self, evaluation: &mut Evaluation, buyers: &[BuyerId]) -> Result<Option<CheckResult>> {
        let ledger = evaluation.ledger;
        let mut results = Vec::new();
        match self.shop.read_counter(&evaluation.campaign).await?.map(|reading| reading.state) {
            Some(CounterState::Unreadable(cause)) => {
                return Ok(Some(CheckResult::failed(i18n::finding::unreadable(&cause))));
            }
            Some(state) if state.is_missing() && !buyers.is_empty() => {
                results.extend(self.check_absent_counter(&evaluation.campaign, &ledger).await?);
            }
            _ => {}
        }
        let mut needs_diagnosis = ledger.drift() != Units::ZERO;
        if let Some(holders) = evaluation.campaign.keys.holders.clone() {
            let buyer_ids: Vec<_> = buyers.iter().map(|buyer| buyer.as_str().as_bytes()).collect();
            // With no buyer to look up, any id shows whether the key has the configured type.
            let probed_ids = if buyers.is_empty() { &[b"0".as_slice()][..] } else { &buyer_ids };
            let held_units = match self.shop.read_held_units(&holders, probed_ids).await? {
                Ok(held_units) => held_units,
                Err(cause) => return Ok(Some(CheckResult::failed(i18n::finding::unreadable(&cause)))),
            };
            let is_plausible = |units: &Units| units.is_positive() && *units <= ledger.total().units();
            needs_diagnosis |= !buyers.is_empty() && !held_units.iter().all(is_plausible);
            evaluation.has_absent_holders = !buyers.is_empty() && !held_units.iter().any(|units| units.is_positive());
            if evaluation.has_absent_holders {
                results.push(self.check_absent_holders(&evaluation.campaign, &holders, buyers).await?);
            }
            let flag_value = self.shop.read_flag_value(&holders, &buyer_ids).await?;
            evaluation.campaign.keys.holders = Some(holders.with_flag_value(flag_value));
        }
        if needs_diagnosis {
            results.extend(self.diagnose_mapping(&evaluation.campaign).await?.map(CheckResult::failed));
        }
        Ok(results.into_iter().rev().max_by_key(|result| result.status))
    }

    async fn diagnose_mapping(&self, campaign: &ResolvedCampaign) -> Result<Option<String>> {
        let diagnosis = diagnose(&self.shop.collect_evidence(campaign, self.assumptions, self.progress).await?);
        Ok(match (&diagnosis.counter, diagnosis.find_total_doubt()) {
            (Some(CounterState::Unreadable(cause)), _) => Some(i18n::finding::unreadable(cause)),
            (_, Some(doubt)) => Some(message::describe_total_doubt(campaign.id(), doubt)),
            _ => None,
        })
    }

    /// An absent counter counts as lost, unless a key that resembles it holds a plausible count.
    pub(super) async fn check_absent_counter(
        &self,
        campaign: &ResolvedCampaign,
        ledger: &LedgerTotals,
    ) -> Result<Option<CheckResult>> {
        let Some(counter) = &campaign.keys.counter else { return Ok(None) };
        let redis = self.shop.require_redis()?;
        let key_type = if counter.field.is_some() { KeyType::Hash } else { KeyType::String };
        let expected = if self.shop.counts_sold() { ledger.live_units() } else { ledger.unsold_units() };
        let candidates =
            self.keyspace.find_candidates(redis, &counter.key, &campaign.keys.template_values, key_type).await?;
        for Candidate { key, resemblance } in candidates {
            let mut command = redis::cmd(if counter.field.is_some() { "HGET" } else { "GET" });
            let value: Option<Vec<u8>> = redis.read(command.arg(&key).arg(&counter.field)).await?;
            let Some(units) = value.and_then(|value| parse_stored_units(&value).ok()) else { continue };
            // Claims in flight move a counter away from the ledger, towards sold out.
            let in_flight = if self.shop.counts_sold() { units - expected } else { expected - units };
            let is_plausible = match resemblance {
                Resemblance::Misspelled => in_flight >= Units::ZERO || self.shop.counts_sold(),
                Resemblance::SameIds => in_flight >= Units::ZERO && in_flight + in_flight <= ledger.unsold_units(),
            };
            if is_plausible && !campaign.keys.sold_out.contains(&key) {
                return Ok(Some(build_result(resemblance, message::similar_counter_key(&counter.key, key, units))));
            }
        }
        Ok(Some(CheckResult::holds(message::key_is_lost(counter.format_label()))))
    }

    /// Absent holders count as lost, unless a key that resembles theirs holds most of `buyers`.
    async fn check_absent_holders(
        &self,
        campaign: &ResolvedCampaign,
        holders: &HolderKeys,
        buyers: &[BuyerId],
    ) -> Result<CheckResult> {
        let redis = self.shop.require_redis()?;
        let sample = &buyers[..buyers.len().min(CANDIDATE_SAMPLE_SIZE)];
        let mut parts = campaign.keys.template_values.clone();
        let (configured_key, key_type, membership_command) = match holders.form {
            HolderFormat::Set => (holders.prefix.clone(), KeyType::Set, Some("SISMEMBER")),
            HolderFormat::Hash => (holders.prefix.clone(), KeyType::Hash, Some("HEXISTS")),
            HolderFormat::Flag | HolderFormat::Count => {
                parts.push(sample[0].to_string());
                (format!("{}{}{}", holders.prefix, sample[0], holders.suffix), KeyType::String, None)
            }
        };
        let candidates = self.keyspace.find_candidates(redis, &configured_key, &parts, key_type).await?;
        for Candidate { key, resemblance } in candidates {
            let mut members = Vec::new();
            for buyer in sample {
                let is_member = match membership_command {
                    Some(command) => redis.read(redis::cmd(command).arg(&key).arg(buyer.as_str())).await?,
                    None => true,
                };
                members.extend(is_member.then_some(buyer));
            }
            if members.len() * 2 >= sample.len() {
                return Ok(build_result(resemblance, message::similar_holders_key(configured_key, key, members[0])));
            }
        }
        Ok(CheckResult::holds(message::key_is_lost(holders.describe())))
    }
}

/// A key with an unrelated name may have another purpose, which only the operator can know.
fn build_result(resemblance: Resemblance, evidence: String) -> CheckResult {
    match resemblance {
        Resemblance::Misspelled => CheckResult::failed(evidence),
        Resemblance::SameIds => CheckResult::unreadable(evidence),
    }
}
