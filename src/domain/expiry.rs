//! Decides when an unpaid order has expired, if its creation time may be in another zone than the configured one.

use std::time::Duration;

use super::time::NaiveDateTime;
use super::{Order, TimeZone, Timestamp};

/// How far the clock of the shop may be ahead of the database's.
pub const MAX_CLOCK_SKEW: Duration = Duration::from_secs(300);

/// A time zone in which the shop may have written its naive creation times, and in which every order is younger than in
/// the configured zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AlternativeZone {
    pub zone: TimeZone,
    /// How much younger every order is in `zone`.
    pub shift: Duration,
    /// The creation time of the newest order, read in `zone`.
    pub newest_order_at: Timestamp,
}

impl AlternativeZone {
    /// Returns the zone of `candidates` that makes orders youngest without putting `newest`, the latest creation time,
    /// more than `MAX_CLOCK_SKEW` after `now`.
    pub fn find(
        newest: NaiveDateTime,
        configured_zone: TimeZone,
        candidates: &[TimeZone],
        now: Timestamp,
    ) -> Option<Self> {
        let configured_time = configured_zone.to_timestamp(newest);
        let latest_allowed = now + MAX_CLOCK_SKEW;
        let alternatives = candidates.iter().map(|zone| {
            let newest_order_at = zone.to_timestamp(newest);
            Self { zone: *zone, shift: newest_order_at.duration_since(configured_time), newest_order_at }
        });
        // A row that is in the future even in the configured zone rules out no zone.
        let is_allowed = |zone: &Self| zone.newest_order_at <= latest_allowed || configured_time > latest_allowed;
        alternatives.filter(|zone| !zone.shift.is_zero() && is_allowed(zone)).max_by_key(|zone| zone.shift)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExpiryRule {
    /// Unpaid orders created before this have expired, if the configured zone is right.
    pub cutoff: Timestamp,
    pub alternative_zone: Option<AlternativeZone>,
}

impl ExpiryRule {
    /// Returns whether `order` is past its deadline in both the configured zone and `alternative_zone`.
    pub fn has_expired(&self, order: &Order) -> bool {
        let shift = self.alternative_zone.map_or(Duration::ZERO, |zone| zone.shift);
        order.has_expired(Some(self.cutoff - shift))
    }

    /// Returns whether `order` is past its deadline in the configured zone, but not in `alternative_zone`.
    pub fn is_doubtful(&self, order: &Order) -> bool {
        order.has_expired(Some(self.cutoff)) && !self.has_expired(order)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternative_zone_excludes_zones_with_future_orders() {
        let parse_zone = |name: &str| name.parse::<TimeZone>().unwrap();
        let now = TimeZone::UTC.to_timestamp("2027-03-01T12:00:00".parse().unwrap());
        for (newest, configured, server, expected_hours) in [
            ("2027-03-01T11:59:50", "+08:00", "+00:00", Some(8)),
            ("2027-03-01T12:02:00", "+08:00", "+00:00", Some(8)),
            ("2027-03-01T19:30:00", "+08:00", "+00:00", None),
            ("2027-03-01T06:59:00", "+08:00", "-05:00", Some(13)),
            ("2027-03-01T11:59:00", "+08:00", "-05:00", Some(8)),
            ("2027-03-01T11:59:00", "+00:00", "+08:00", None),
            ("2099-01-01T00:00:00", "+08:00", "+00:00", Some(8)),
        ] {
            let candidates = [TimeZone::UTC, parse_zone(server)];
            let alternative = AlternativeZone::find(newest.parse().unwrap(), parse_zone(configured), &candidates, now);
            assert_eq!(
                alternative.map(|zone| zone.shift.as_secs() / 3600),
                expected_hours,
                "{newest} {configured} {server}"
            );
        }
    }
}
