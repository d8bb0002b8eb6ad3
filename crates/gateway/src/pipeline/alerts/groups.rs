//! Counting like events, so that a loop sends one message.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::time::Instant;
use toolgate_core::config::AlertTrigger;

use super::matching::Occurrence;

/// Beyond this, each trigger has one more group for all other agents and users.
const MAX_GROUPS: usize = 200;
/// How long the first event of a group waits for those that come with it.
const GATHER: Duration = Duration::from_secs(1);

/// Like events that one message tells of.
#[derive(Serialize)]
pub(super) struct AlertGroup {
    pub on: String,
    pub agent: Option<String>,
    pub user: Option<String>,
    /// Whether it stands for all the agents and users that there was no room for.
    pub others: bool,
    /// Whether an earlier message has told of this group.
    pub continued: bool,
    pub count: u64,
    pub first: Timestamp,
    pub last: Timestamp,
    /// The first of them.
    pub example: Map<String, Value>,
}

/// A group's events since its last message, and when the next may be sent.
struct GroupState {
    unsent: Option<AlertGroup>,
    due: Instant,
    was_sent: bool,
}

/// The group for all others has no source.
type TriggerAndSource = (String, Option<[Option<String>; 3]>);

/// The groups of one alert.
pub(super) struct AlertGroups {
    every: Duration,
    groups: BTreeMap<TriggerAndSource, GroupState>,
}

impl AlertGroups {
    pub(super) fn new(every: Duration) -> Self {
        Self { every, groups: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, trigger: &AlertTrigger, occurrence: &Occurrence<'_>, now: Instant) {
        let mut key = (trigger.to_string(), Some(occurrence.source()));
        if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&key) {
            key.1 = None;
        }
        let (time, others) = (occurrence.time(), key.1.is_none());
        let state = self.groups.entry(key).or_insert(GroupState { unsent: None, due: now + GATHER, was_sent: false });
        let continued = state.was_sent;
        let group = state.unsent.get_or_insert_with(|| {
            let [agent, user, _] = if others { Default::default() } else { occurrence.source() };
            let (on, example) = (trigger.to_string(), occurrence.example());
            AlertGroup { on, agent, user, others, continued, count: 0, first: time, last: time, example }
        });
        group.count += 1;
        group.last = time;
    }

    /// A group that was quiet for a whole period is forgotten, so its next event is sent at once.
    pub(super) fn take_due(&mut self, now: Instant) -> Vec<AlertGroup> {
        // The groups that one call has opened are due within moments of each other, and go together.
        let has_new = self.groups.values().any(|state| !state.was_sent && state.due <= now);
        let mut due = Vec::new();
        self.groups.retain(|_, state| {
            if state.due > now && (state.was_sent || !has_new) {
                return true;
            }
            (state.due, state.was_sent) = (now + self.every, true);
            state.unsent.take().map(|group| due.push(group)).is_some()
        });
        due
    }

    pub(super) fn take_all(&mut self) -> Vec<AlertGroup> {
        std::mem::take(&mut self.groups).into_values().filter_map(|state| state.unsent).collect()
    }
}

#[cfg(test)]
mod tests {
    use toolgate_core::call::{EventKind, Notice};
    use toolgate_core::json::{Object, Raw};

    use super::*;

    fn add(groups: &mut AlertGroups, user: &str, now: Instant) {
        let fields = Object::new().with("user", Raw::of(user));
        let notice = Notice { time: Timestamp::now(), event: EventKind::Stopped, fields };
        groups.add(&AlertTrigger::Named("stopped"), &Occurrence::Notice(&notice), now);
    }

    #[test]
    fn a_loop_is_told_of_once_in_each_period_and_no_event_is_lost() {
        let (mut groups, start, mut sent) = (AlertGroups::new(Duration::from_secs(60)), Instant::now(), Vec::new());
        for second in 0..400 {
            let now = start + Duration::from_secs(second);
            if second < 100 || second == 300 {
                add(&mut groups, "ann", now);
            }
            sent.extend(groups.take_due(now).into_iter().map(|group| (second, group.count, group.continued)));
        }
        assert_eq!(sent, [(1, 2, false), (61, 60, true), (121, 38, true), (301, 1, false)]);
        assert!(groups.groups.is_empty());
    }

    #[test]
    fn users_beyond_the_limit_share_one_group() {
        let (mut groups, now) = (AlertGroups::new(Duration::from_secs(60)), Instant::now());
        (0..5000).for_each(|user| add(&mut groups, &user.to_string(), now));
        let all = groups.take_all();
        assert_eq!((all.len(), all.iter().map(|group| group.count).sum::<u64>()), (MAX_GROUPS + 1, 5000));
        assert_eq!(all.iter().filter(|group| group.others && group.user.is_none()).count(), 1);
    }
}
