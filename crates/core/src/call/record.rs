//! Reading a journal record back into the types that it was written from.

use jiff::Timestamp;
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{CallSummary, Caller, Code, Decided, Decision, DecisionKind, EventKind, Executed, Notice, Requested};
use crate::json::{Object, Raw};

/// A parsed record of the journal. Unknown members are ignored, and an unknown event is a notice.
#[derive(Debug)]
pub enum JournalRecord {
    Requested(RequestRecord),
    Decided(DecisionRecord),
    Executed(OutcomeRecord),
    Notice { seq: i64, notice: Notice },
}

/// An `Event` with its place in the journal.
#[derive(Debug)]
pub struct CallRecord<D> {
    pub seq: i64,
    pub time: Timestamp,
    pub about: CallSummary,
    pub detail: D,
}

pub type RequestRecord = CallRecord<Requested<Box<Caller>>>;
pub type DecisionRecord = CallRecord<Decided>;
pub type OutcomeRecord = CallRecord<Executed>;

impl DecisionRecord {
    /// What the rules said. A person's refusal of a held call is not theirs.
    pub fn decision(&self) -> Decision {
        match (self.detail.kind, self.detail.code) {
            (DecisionKind::Permitted, _) => Decision::Allow,
            (DecisionKind::Held, _) | (_, Some(Code::ApprovalRequired | Code::ApprovalRejected)) => Decision::Hold,
            // With policies behind it, this code means that too many approvals were open.
            (_, Some(Code::RateLimited)) if !self.detail.policies.is_empty() => Decision::Hold,
            (DecisionKind::Denied, _) => Decision::Deny,
        }
    }

    /// Whether the call went ahead after this decision.
    pub fn went_ahead(&self) -> bool {
        self.detail.kind == DecisionKind::Permitted
            || (self.detail.kind == DecisionKind::Denied && !self.about.enforced)
    }

    /// Whether it names an approval, or leaves that to the harness's own prompt.
    pub fn has_approval(&self) -> bool {
        self.detail.approval.is_some() || !self.detail.prompted.is_empty()
    }

    /// Every cause of a denial.
    pub fn codes(&self) -> impl Iterator<Item = Code> {
        self.detail.code.into_iter().chain(self.detail.causes.iter().skip(1).map(|cause| cause.code))
    }
}

// A record is `seq`, `time` and `event`, then `CallSummary`, then the detail. Reading them in that order takes one pass,
// where serde's `flatten` and `tag` would buffer every member and could not keep the arguments' text.
impl<'de> Deserialize<'de> for JournalRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RecordVisitor)
    }
}

struct RecordVisitor;

impl<'de> Visitor<'de> for RecordVisitor {
    type Value = JournalRecord;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a journal record")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<JournalRecord, A::Error> {
        let seq = next_member(&mut map, "seq")?;
        let time = next_member(&mut map, "time")?;
        let event = next_member(&mut map, "event")?;
        let kind = match event {
            EventKind::Requested => return call_record(seq, time, map).map(JournalRecord::Requested),
            EventKind::Executed => return call_record(seq, time, map).map(JournalRecord::Executed),
            EventKind::Permitted => DecisionKind::Permitted,
            EventKind::Held => DecisionKind::Held,
            EventKind::Denied => DecisionKind::Denied,
            _ => {
                let mut fields = Object::new();
                while let Some((key, value)) = map.next_entry::<String, Raw>()? {
                    fields.set(&key, value);
                }
                return Ok(JournalRecord::Notice { seq, notice: Notice { time, event, fields } });
            }
        };
        let mut record: DecisionRecord = call_record(seq, time, map)?;
        record.detail.kind = kind;
        Ok(JournalRecord::Decided(record))
    }
}

fn next_member<'de, A: MapAccess<'de>, T: Deserialize<'de>>(map: &mut A, key: &'static str) -> Result<T, A::Error> {
    if map.next_key::<&str>()? == Some(key) { map.next_value() } else { Err(A::Error::missing_field(key)) }
}

fn call_record<'de, A, D>(seq: i64, time: Timestamp, map: A) -> Result<CallRecord<D>, A::Error>
where
    A: MapAccess<'de>,
    D: Deserialize<'de>,
{
    let mut members = CallMembers { map, is_in_detail: false, first_detail_key: None };
    let about = CallSummary::deserialize(MapAccessDeserializer::new(&mut members))?;
    let detail = D::deserialize(MapAccessDeserializer::new(&mut members))?;
    Ok(CallRecord { seq, time, about, detail })
}

/// A call record's members as two maps in a row: the first ends at the key with which a detail begins.
struct CallMembers<'de, A> {
    map: A,
    is_in_detail: bool,
    /// That key, until the second map has given it.
    first_detail_key: Option<&'de str>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for CallMembers<'de, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        let key = match self.first_detail_key.take() {
            Some(key) => Some(key),
            None => self.map.next_key()?,
        };
        if !self.is_in_detail && matches!(key, Some("arguments" | "approval" | "code" | "policies" | "outcome")) {
            self.is_in_detail = true;
            self.first_detail_key = key;
            return Ok(None);
        }
        key.map(|key| seed.deserialize(BorrowedStrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::EventDetail;

    const ID: &str = r#""01ARZ3NDEKTSV4RRFFQ69G5FAV""#;
    const ABOUT: &str = r#""call":ID,"run":"r","agent":"a","user":"u","server":"s","tool":"t","method":"m",
        "resources":["x"],"enforced":true,"rulebook":"b","trace_id":"1","span_id":"2","precheck_of":ID,
        "precheck":{"n":1.10},"precheck_settings":"p","repeat_of":ID"#;
    /// Every member of every event, in the order in which 0.1.0 wrote them.
    const DETAILS: [(&str, &str); 5] = [
        (
            "requested",
            r#""arguments":{"z":1e400,"code":9007199254740993},"arguments_sha256":"d","arguments_bytes":3,
            "circumstance":"barred","redacted":true,"findings":["f"],"detection":"d","effect":"write",
            "links":[["a","b"]],"continues":ID,"announced":true,"decide_only":true,"owner":"o","chain":["c"],
            "task":"t","versions":{"model":"m"},"caller":{"agent":{"id":"a"},"run":"r"}"#,
        ),
        (
            "held",
            r#""approval":ID,"message":"m","policies":[],"log_only":[{"policy":"p","decision":"deny"}],
            "digest":"d","seal":"s","expires":"2027-01-04T08:30:02Z""#,
        ),
        ("permitted", r#""policies":["p"],"approval":ID,"log_only":[{"policy":"p","decision":"deny"}],"labels":["l"]"#),
        (
            "denied",
            r#""code":"forbidden","message":"m","policies":[],"approval":ID,"causes":[{"code":"stopped","message":"m"}],
            "log_only":[{"policy":"p","decision":"allow"}],"labels":["l"]"#,
        ),
        (
            "executed",
            r#""outcome":"failed","reported":true,"duration_ms":1.5,"result_bytes":2,"result_sha256":"d",
            "input_required":true,"code":"upstream_failed","findings":["f"],"labels":["l"]"#,
        ),
    ];

    fn object(members: &str) -> String {
        format!("{{{members}}}").replace([' ', '\n'], "").replace("ID", ID)
    }

    fn read(event: &str, members: &str) -> serde_json::Result<JournalRecord> {
        serde_json::from_str(&object(&format!(
            r#""seq":7,"time":"2027-01-04T08:30:02.114Z","event":"{event}",{members}"#
        )))
    }

    fn written_again(record: JournalRecord) -> [String; 2] {
        let parts = match record {
            JournalRecord::Requested(it) => [Raw::of(&it.about), Raw::of(&it.detail)],
            JournalRecord::Decided(it) => [Raw::of(&it.about), Raw::of(&EventDetail::Decided(it.detail))],
            JournalRecord::Executed(it) => [Raw::of(&it.about), Raw::of(&EventDetail::Executed(it.detail))],
            JournalRecord::Notice { notice, .. } => panic!("{notice:?}"),
        };
        parts.map(|part| part.as_str().to_owned())
    }

    #[test]
    fn a_released_record_is_written_again_byte_for_byte() {
        for (event, detail) in DETAILS {
            let record = read(event, &format!("{ABOUT},{detail}")).unwrap();
            assert_eq!(written_again(record), [object(ABOUT), object(detail)], "{event}");
        }
    }

    #[test]
    fn unknown_members_are_ignored_wherever_they_stand() {
        let about = ABOUT.replace(r#""trace_id""#, r#""new":{"code":1},"trace_id""#);
        for (event, detail) in DETAILS {
            let record = read(event, &format!(r#""first":1,{about},"between":[],{detail},"hash":"h""#)).unwrap();
            assert_eq!(written_again(record), [object(ABOUT), object(detail)], "{event}");
        }
    }

    #[test]
    fn an_unknown_event_is_a_notice_whatever_its_members_mean() {
        let Ok(JournalRecord::Notice { seq, notice }) = read("invented", r#""run":5,"by":"ann""#) else { panic!() };
        assert_eq!((seq, notice.event), (7, EventKind::Other));
        assert_eq!([notice.member::<String>("run"), notice.member("by")], ["", "ann"]);
    }

    #[test]
    fn a_call_record_that_lacks_a_part_is_an_error() {
        for (event, detail) in DETAILS {
            assert!(read(event, ABOUT).is_err() && read(event, detail).is_err(), "{event}");
        }
    }
}
