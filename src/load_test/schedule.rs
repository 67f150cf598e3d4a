//! The load profile, and the schedule of claim requests that is derived from it.

use std::ops::Range;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// Range of the delay between a buyer's first request and its repeat.
const REPEAT_DELAY_MICROS: Range<u32> = 0..300_000;
/// Exponential decay rate of `LoadShape::Spike`: 67% of buyers arrive in the first 20% of the run.
const SPIKE_DECAY_RATE: f64 = 5.5;

// The variant names are flag values, and their doc comments are `--help` text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum LoadShape {
    /// The same rate throughout
    Steady,
    /// From nothing to twice the mean rate
    Ramp,
    /// Most buyers at the opening
    Spike,
}

impl LoadShape {
    /// Returns the fraction of the run by which `buyer_ratio` of the buyers have arrived (the inverse CDF).
    fn compute_time_ratio(self, buyer_ratio: f64) -> f64 {
        match self {
            Self::Steady => buyer_ratio,
            Self::Ramp => buyer_ratio.sqrt(),
            Self::Spike => -(1.0 - buyer_ratio * (1.0 - (-SPIKE_DECAY_RATE).exp())).ln() / SPIKE_DECAY_RATE,
        }
    }
}

/// The size and arrival distribution of the generated load.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadProfile {
    pub buyer_count: u32,
    pub duration_seconds: u32,
    pub shape: LoadShape,
    /// The fraction of buyers that send their claim twice.
    pub repeat_ratio: f64,
    /// The fraction of buyers that pay if their claim is accepted.
    pub payment_ratio: f64,
    /// Maximum number of concurrent claim requests.
    pub connection_count: u32,
    pub seed: u64,
}

impl Default for LoadProfile {
    fn default() -> Self {
        Self {
            buyer_count: 10_000,
            duration_seconds: 10,
            shape: LoadShape::Spike,
            repeat_ratio: 0.2,
            payment_ratio: 0.0,
            connection_count: 500,
            seed: 1,
        }
    }
}

impl LoadProfile {
    pub(super) fn duration(&self) -> Duration {
        Duration::from_secs(self.duration_seconds.into())
    }
}

/// One claim request. The derived order sorts by `offset_micros` first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScheduledRequest {
    offset_micros: u32,
    pub buyer_index: u32,
    pub should_pay: bool,
}

impl ScheduledRequest {
    /// The time from the start of the run at which the request is due.
    pub fn offset(self) -> Duration {
        Duration::from_micros(self.offset_micros.into())
    }
}

/// Returns the requests of `profile`, sorted by offset. The result is deterministic for a given `profile.seed`.
pub fn build_schedule(profile: &LoadProfile) -> Vec<ScheduledRequest> {
    let mut rng = SmallRng::seed_from_u64(profile.seed);
    let mut schedule = Vec::new();
    for buyer_index in 0..profile.buyer_count {
        let time_ratio = profile.shape.compute_time_ratio(f64::from(buyer_index) / f64::from(profile.buyer_count));
        let offset_micros = (time_ratio * f64::from(profile.duration_seconds) * 1e6) as u32;
        let request =
            ScheduledRequest { offset_micros, buyer_index, should_pay: rng.random::<f64>() < profile.payment_ratio };
        schedule.push(request);
        if rng.random::<f64>() < profile.repeat_ratio {
            let offset_micros = offset_micros + rng.random_range(REPEAT_DELAY_MICROS);
            schedule.push(ScheduledRequest { offset_micros, ..request });
        }
    }
    schedule.sort_unstable();
    schedule
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_schedule_distributes_requests_by_shape() {
        for (shape, expected_count) in [(LoadShape::Steady, 2000), (LoadShape::Ramp, 400), (LoadShape::Spike, 6699)] {
            let schedule = build_schedule(&LoadProfile { shape, repeat_ratio: 0.0, ..LoadProfile::default() });
            let early_count = schedule.partition_point(|request| request.offset() < Duration::from_secs(2));
            assert!(early_count.abs_diff(expected_count) <= 1, "{shape}: {early_count} requests in the first 2s");
            assert_eq!(schedule.len(), 10_000);
            assert!(schedule[9999].offset() <= Duration::from_secs(10));
        }
    }
}
