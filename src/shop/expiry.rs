//! Messages for orders whose time zone is ambiguous.

use crate::config::Config;
use crate::domain::expiry::AlternativeZone;
use crate::domain::{TimeZone, Timestamp};
use crate::i18n::{self, precondition as message};

/// Describes the newest order's age in the configured time zone and in `alternative`.
pub fn describe_alternative_zone(config: &Config, alternative: AlternativeZone) -> String {
    let age = Timestamp::now().duration_since(alternative.newest_order_at);
    message::zone_readings(
        config.shop.time_zone.unwrap_or(TimeZone::UTC).format_current_offset(),
        i18n::format_whole_seconds(age + alternative.shift),
        alternative.zone.format_current_offset(),
        i18n::format_whole_seconds(age),
    )
}

/// Explains why `order_count` orders do not count as expired.
pub fn describe_ambiguous_zone(config: &Config, alternative: AlternativeZone, order_count: usize) -> String {
    message::zone_doubt(i18n::format_order_count(order_count), describe_alternative_zone(config, alternative))
}
