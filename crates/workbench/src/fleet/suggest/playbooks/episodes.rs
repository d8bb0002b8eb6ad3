//! Cuts a run into episodes: the writes of one piece of work, with the reads that bear on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use toolgate_core::call::{CallId, Caller, Effect, Executed};
use toolgate_core::catalog::Action;
use toolgate_core::json::Json;
use toolgate_core::policy::careful::result_json;
use toolgate_core::policy::{Resource, Shaped};

/// A longer pause ends an episode.
const MAX_PAUSE: SignedDuration = SignedDuration::from_mins(10);
const MAX_CALLS: usize = 24;
const MAX_ARGUMENTS_BYTES: usize = 2048;
const MAX_FIELDS: usize = 48;
const MAX_FIELD_BYTES: usize = 200;
const MAX_FIELD_DEPTH: usize = 4;
/// The step of a field's path that stands for a list's first item.
pub(super) const FIRST_ITEM: &str = "[0]";

/// The keys that lead to a text, a whole number or a Boolean in a result. It is empty for a result that is only that.
pub(super) type FieldPath = Vec<String>;

/// A call that went ahead.
#[derive(Clone)]
pub(super) struct EpisodeCall {
    pub id: CallId,
    pub time: Timestamp,
    pub caller: Arc<Caller>,
    pub action: Arc<Action>,
    pub effect: Effect,
    pub arguments: BTreeMap<String, Json>,
    pub resources: Vec<Resource>,
    /// Absent unless its result was recorded.
    pub fields: Option<BTreeMap<FieldPath, Json>>,
    /// Whether it succeeded, broke no rule and is recorded whole.
    pub is_usable: bool,
    pub is_tainted: bool,
}

impl EpisodeCall {
    pub(super) fn new(id: CallId, time: Timestamp, caller: Arc<Caller>, shaped: Shaped) -> Option<Self> {
        let is_usable = shaped.size <= MAX_ARGUMENTS_BYTES;
        let given = shaped.arguments.members().iter().filter(|(_, value)| is_usable && *value != Json::Null);
        Some(Self {
            id,
            time,
            caller,
            arguments: given.cloned().collect(),
            action: shaped.action?,
            effect: shaped.effect,
            resources: if is_usable { shaped.resources } else { Vec::new() },
            fields: None,
            is_usable,
            is_tainted: false,
        })
    }

    pub(super) fn take_result(&mut self, executed: &Executed) {
        let result = executed.result.as_ref().filter(|_| !executed.result_cut).and_then(result_json);
        self.fields = result.map(|result| {
            let mut fields = BTreeMap::new();
            add_fields(&result, &mut Vec::new(), &mut fields);
            fields
        });
    }

    pub(super) fn is_write(&self) -> bool {
        self.effect != Effect::Read
    }

    fn is_of_tool(&self, other: &Self) -> bool {
        self.action.id == other.action.id
    }
}

fn add_fields(json: &Json, path: &mut FieldPath, fields: &mut BTreeMap<FieldPath, Json>) {
    if fields.len() >= MAX_FIELDS || path.len() > MAX_FIELD_DEPTH {
        return;
    }
    let is_plain = |key: &str| {
        key.len() <= 64
            && key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let inner: Vec<(&str, &Json)> = match json {
        Json::Object(members) => {
            members.iter().map(|(key, value)| (key.as_str(), value)).filter(|(key, _)| is_plain(key)).collect()
        }
        Json::Array(items) => Vec::from_iter(items.first().map(|first| (FIRST_ITEM, first))),
        Json::String(text)
            if text.len() > MAX_FIELD_BYTES || text.contains("[masked]") || text.contains("[redacted]") =>
        {
            return;
        }
        Json::Number(number) if number.scaled(0).is_none() => return,
        Json::Null => return,
        _ => {
            fields.insert(path.clone(), json.clone());
            return;
        }
    };
    for (key, value) in inner {
        path.push(key.to_owned());
        add_fields(value, path, fields);
        path.pop();
    }
}

/// The latest calls of one agent in one run.
#[derive(Default)]
pub(super) struct Episode(Vec<EpisodeCall>);

impl Episode {
    /// Gives the episode that the call ends, if it begins another.
    pub(super) fn push(&mut self, call: EpisodeCall) -> Option<Self> {
        let has_paused = self.0.last().is_some_and(|last| call.time.duration_since(last.time) > MAX_PAUSE);
        let is_full = self.0.len() >= MAX_CALLS;
        let start = match self.start_of_repeat(&call) {
            _ if has_paused => Some(self.0.len()),
            Some(start) => Some(start),
            // Without a write, only the oldest read goes. With one, the latest reads may lead to the next.
            None if is_full => {
                Some(self.0.iter().rposition(EpisodeCall::is_write).map_or(1, |last| (last + 1).max(MAX_CALLS / 2)))
            }
            None => None,
        };
        let ended = start.map(|start| Self(self.0.drain(..start).collect()));
        self.0.push(call);
        ended
    }

    /// Where the work begins anew, if this is a write that has been made before. That is at the reads which are made
    /// again before it. Two writes of one tool with nothing between belong together if they are on the same thing.
    fn start_of_repeat(&self, call: &EpisodeCall) -> Option<usize> {
        let before =
            self.0.iter().rfind(|earlier| call.is_write() && earlier.is_write() && earlier.is_of_tool(call))?;
        let last_write = self.0.iter().rposition(EpisodeCall::is_write)?;
        let leading = self.0.iter().take_while(|read| !read.is_write());
        let again = leading.filter_map(|read| self.0.iter().rposition(|later| later.is_of_tool(read)));
        let is_on_the_same = before.resources == call.resources && before.arguments != call.arguments;
        again.filter(|position| *position > last_write).min().or((!is_on_the_same).then_some(self.0.len()))
    }

    /// Its writes, and the reads that share a value with them. It is empty if a write failed.
    pub(super) fn related_calls(self) -> Vec<EpisodeCall> {
        let writes = || self.0.iter().filter(|call| call.is_write());
        let Some(last_write) = self.0.iter().rposition(EpisodeCall::is_write) else { return Vec::new() };
        if writes().any(|write| !write.is_usable) {
            return Vec::new();
        }
        let is_about_another = |read: &EpisodeCall| {
            read.arguments.iter().any(|(name, value)| {
                let mut written = writes().filter_map(|write| write.arguments.get(name)).peekable();
                written.peek().is_some() && written.all(|other| other != value)
            })
        };
        let mut wanted: Vec<_> = writes().flat_map(|write| write.arguments.values()).collect();
        let mut kept: Vec<&EpisodeCall> = Vec::new();
        // Backwards, so that of several reads with one tool the last before a write is kept.
        for call in self.0.iter().take(last_write + 1).rev() {
            let mut values = call.arguments.values().chain(call.fields.iter().flat_map(BTreeMap::values));
            let is_related = values.any(|value| !matches!(value, Json::Bool(_)) && wanted.contains(&value));
            let is_made_again = kept.iter().rev().take_while(|it| !it.is_write()).any(|later| later.is_of_tool(call));
            if call.is_write() || (is_related && !is_made_again && !is_about_another(call)) {
                wanted.extend(call.arguments.values());
                kept.push(call);
            }
        }
        kept.reverse();
        // After the writes, only a read that looks again at what was read before them.
        let looks_again = |read: &&EpisodeCall| {
            kept.iter().any(|earlier| earlier.is_of_tool(read) && earlier.arguments == read.arguments)
        };
        let check = self.0.iter().skip(last_write + 1).find(looks_again);
        kept.into_iter().chain(check).cloned().collect()
    }
}
