//! Counts over time, in steps that grow with the journal's span.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::CallCounts;

const MAX_STEPS: i64 = 72;
const DAY: i64 = 86_400;
/// In seconds. Each divides the next, so that steps merge exactly. After the last they double.
const STEPS: [i64; 11] = [1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, DAY, 7 * DAY];

/// Call counts over time, in steps that grow with the journal's span.
pub(super) struct Trend {
    pub step: i64,
    /// By the second at which the step starts.
    counts: BTreeMap<i64, CallCounts>,
}

impl Default for Trend {
    fn default() -> Self {
        Self { step: 1, counts: BTreeMap::new() }
    }
}

impl Trend {
    pub(crate) fn add(&mut self, time: Timestamp, counts: &CallCounts) {
        self.add_at(time.as_second(), counts);
        while self.span().is_some_and(|(first, last)| (last - first) / self.step >= MAX_STEPS) {
            self.step = STEPS.into_iter().find(|step| *step > self.step).unwrap_or(self.step * 2);
            std::mem::take(&mut self.counts).iter().for_each(|(second, counts)| self.add_at(*second, counts));
        }
    }

    fn add_at(&mut self, second: i64, counts: &CallCounts) {
        self.counts.entry(second - second.rem_euclid(self.step)).or_default().add(counts);
    }

    fn span(&self) -> Option<(i64, i64)> {
        Some((*self.counts.first_key_value()?.0, *self.counts.last_key_value()?.0))
    }

    /// Every step from the first to the last, the empty ones too.
    pub(crate) fn steps(&self) -> Vec<(Timestamp, CallCounts)> {
        let starts = self.span().into_iter().flat_map(|(first, last)| (first..=last).step_by(self.step as usize));
        let step =
            |start| Some((Timestamp::from_second(start).ok()?, self.counts.get(&start).copied().unwrap_or_default()));
        starts.filter_map(step).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_merge_and_lose_no_call_when_the_clock_jumps() {
        let mut trend = Trend::default();
        for second in (0..1000).map(|call| 1_800_000_000 + call * 977).chain([5]) {
            trend.add(Timestamp::from_second(second).unwrap(), &CallCounts { calls: 1, ..CallCounts::default() });
        }
        assert!(trend.steps().len() <= 72);
        assert_eq!(trend.steps().iter().map(|(_, counts)| counts.calls).sum::<u64>(), 1001);
    }
}
