//! `order_expired`: whether orders are past their deadline in every time zone that the data allows.

use crate::attached::AttachedShop;
use crate::domain::Order;
use crate::domain::expiry::ExpiryRule;
use crate::i18n::{self, precondition as message};
use crate::shop::expiry::describe_ambiguous_zone;
use crate::shop::{CheckResult, ResolvedCampaign, ShopReader};

pub(super) struct ExpiryCounts {
    rule: Option<ExpiryRule>,
    expired_count: usize,
    doubtful_count: usize,
}

impl ExpiryCounts {
    pub fn new(rule: Option<ExpiryRule>) -> Self {
        Self { rule, expired_count: 0, doubtful_count: 0 }
    }

    pub fn add(&mut self, order: &Order) {
        if let Some(rule) = self.rule {
            self.expired_count += usize::from(rule.has_expired(order));
            self.doubtful_count += usize::from(rule.is_doubtful(order));
        }
    }

    /// Orders that have expired in every zone are released even while younger ones are in doubt.
    pub fn check(&self, shop: &AttachedShop, campaign: &ResolvedCampaign) -> CheckResult {
        match self.rule.and_then(|rule| rule.alternative_zone) {
            Some(zone) if self.expired_count == 0 && self.doubtful_count > 0 => {
                CheckResult::failed(describe_ambiguous_zone(shop.config(), zone, self.doubtful_count))
            }
            _ => {
                let deadline = i18n::format_or_dash(campaign.definition.payment_timeout.map(i18n::format_duration));
                CheckResult::holds(message::orders_expired(i18n::format_order_count(self.expired_count), deadline))
            }
        }
    }
}
