//! A time series in bounded memory. Older ranges are downsampled to fewer points.

use std::time::Duration;

use crate::domain::Timestamp;

/// Downsampling keeps points at least their age divided by this ratio apart: about 1,000 points for a month.
const AGE_TO_SPACING_RATIO: i64 = 80;
/// The number of appended points after which the series is downsampled.
const DOWNSAMPLE_INTERVAL: u8 = 100;

#[derive(Clone, Copy, Debug)]
struct Point {
    millis: i64,
    value: f64,
}

#[derive(Clone, Debug, Default)]
pub struct TimeSeries {
    /// Sorted by time, oldest first.
    points: Vec<Point>,
    points_since_downsampling: u8,
}

impl TimeSeries {
    /// Appends `value`, or overwrites the last value if `at` is not later than the last point.
    pub fn push(&mut self, at: Timestamp, value: f64) {
        let now = at.as_millis();
        match &mut self.points[..] {
            [.., last] if last.millis >= now => last.value = value,
            // A constant range needs only its two end points, so an idle campaign uses no additional memory.
            [.., before, last] if before.value == value && last.value == value => last.millis = now,
            _ => {
                self.points.push(Point { millis: now, value });
                self.points_since_downsampling += 1;
            }
        }
        if self.points_since_downsampling == DOWNSAMPLE_INTERVAL {
            self.points_since_downsampling = 0;
            self.points.dedup_by(|next, kept| next.millis - kept.millis < (now - next.millis) / AGE_TO_SPACING_RATIO);
        }
    }

    pub fn first_timestamp(&self) -> Option<Timestamp> {
        self.points.first().map(|point| Timestamp::from_millis(point.millis))
    }

    pub fn last_timestamp(&self) -> Option<Timestamp> {
        self.points.last().map(|point| Timestamp::from_millis(point.millis))
    }

    /// Returns the linearly interpolated value at `timestamp`: the last value after the last point, and `None` before
    /// the first.
    pub fn get_value_at(&self, timestamp: Timestamp) -> Option<f64> {
        let time = timestamp.as_millis();
        let next_index = self.points.partition_point(|point| point.millis <= time);
        let before = self.points.get(next_index.checked_sub(1)?)?;
        let interpolate = |after: &Point| {
            before.value
                + (after.value - before.value) * (time - before.millis) as f64 / (after.millis - before.millis) as f64
        };
        Some(self.points.get(next_index).map_or(before.value, interpolate))
    }

    /// Returns the change per second over the part of `from..to` that the series covers.
    pub fn get_rate(&self, from: Timestamp, to: Timestamp) -> Option<f64> {
        let from = from.max(self.first_timestamp()?);
        let to = to.min(self.last_timestamp()?);
        (to > from).then(|| {
            Some((self.get_value_at(to)? - self.get_value_at(from)?) / to.duration_since(from).as_secs_f64())
        })?
    }

    /// Returns the change per second over the `window` that ends at the last point.
    pub fn get_latest_rate(&self, window: Duration) -> Option<f64> {
        let last = self.last_timestamp()?;
        self.get_rate(last - window, last)
    }

    /// Returns the change since `from`, or since the first point if that is later. Zero for an empty series.
    pub fn get_change_since(&self, from: Timestamp) -> f64 {
        let compute_change = || Some(self.points.last()?.value - self.get_value_at(from.max(self.first_timestamp()?))?);
        compute_change().unwrap_or(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn downsampling_bounds_point_count_and_preserves_total_change() {
        let mut series = TimeSeries::default();
        let at_second = |seconds: i64| Timestamp::from_millis(seconds * 1000);
        let month_seconds = 30 * 86_400;
        (0..=month_seconds).for_each(|seconds| series.push(at_second(seconds), (3 * seconds) as f64));
        assert!(series.points.len() < 1100, "{}", series.points.len());
        assert_eq!(series.get_change_since(at_second(0)), (3 * month_seconds) as f64);
        assert_eq!(series.get_rate(at_second(month_seconds - 2), at_second(month_seconds)), Some(3.0));
        assert_eq!(series.get_value_at(at_second(-1)), None);
    }
}
