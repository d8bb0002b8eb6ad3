//! Keeps a conversation of Gemini CLI in one run.
//!
//! Gemini CLI takes a new session id when it falls back to another model, though the model keeps all that it has read.
//! The transcript stays the same, and its first line has the id that the conversation began with.

use std::fs::File;
use std::io::{BufReader, Read};

use serde::Deserialize;

const MAX_HEADER_BYTES: u64 = 64 << 10;

/// The first line of a transcript.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TranscriptHeader {
    session_id: String,
}

/// The id that the conversation began with, if the transcript's name shows that it is not `session`.
pub(super) fn first_session(transcript: &str, session: &str) -> Option<String> {
    let (_, start_of_id) = transcript.strip_suffix(".jsonl")?.rsplit_once('-')?;
    if session.starts_with(start_of_id) {
        return None;
    }
    let start = BufReader::new(File::open(transcript).ok()?.take(MAX_HEADER_BYTES));
    let header = TranscriptHeader::deserialize(&mut serde_json::Deserializer::from_reader(start)).ok()?;
    Some(header.session_id).filter(|id| id.starts_with(start_of_id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_id_leads_back_to_the_one_that_names_the_transcript() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("session-2027-01-04T09-30-aaaaaaaa.jsonl");
        let first = |session| first_session(file.to_str().unwrap(), session);
        assert_eq!(first("bbbbbbbb-2"), None);
        std::fs::write(&file, "{\"sessionId\":\"aaaaaaaa-1\",\"kind\":\"main\"}\n{\"id\":1}\n").unwrap();
        assert_eq!(first("bbbbbbbb-2").as_deref(), Some("aaaaaaaa-1"));
        assert_eq!(first("aaaaaaaa-1"), None);
        std::fs::write(&file, "{\"sessionId\":\"someone-else\"}\n").unwrap();
        assert_eq!(first("bbbbbbbb-2"), None);
    }
}
