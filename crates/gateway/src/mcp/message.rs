//! One JSON-RPC message. Ids, params and results stay as they were written.

use bytes::Bytes;
use toolgate_core::json::{Object, Raw};
use toolgate_core::text;

use super::Reply;

/// A JSON-RPC request, notification or response.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Message {
    /// `id` is a string or an integer. Absent params are an empty object.
    Request { id: Raw, method: String, params: Object },
    /// A message that gets no response.
    Notification { method: String, params: Object },
    /// `id` is null in an error about a request whose id could not be read.
    Response { id: Raw, reply: Reply },
}

/// The error for valid JSON that is no JSON-RPC message.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct MalformedMessage {
    /// The id to answer under, or null.
    pub id: Raw,
    pub cause: String,
}

const MAX_METHOD_BYTES: usize = 256;
const MAX_ID_BYTES: usize = 1024;
const MEMBERS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

impl Message {
    /// Reads one message. A batch is an array of them: see `Raw::to_array`.
    pub fn parse(raw: &Raw) -> Result<Self, MalformedMessage> {
        let unreadable = |cause: String| MalformedMessage { id: Raw::NULL, cause };
        if !raw.bytes().starts_with(b"{") {
            return Err(unreadable("a message must be a JSON object".to_owned()));
        }
        let mut members = raw.to_object().map_err(|error| unreadable(error.to_string()))?;
        let id = members.remove("id");
        let answerable = id.clone().filter(is_id);
        let malformed =
            |cause: &str| MalformedMessage { id: answerable.clone().unwrap_or(Raw::NULL), cause: cause.to_owned() };

        if members.get("jsonrpc").is_none_or(|version| version.bytes().as_ref() != br#""2.0""#) {
            return Err(malformed("`jsonrpc` must be \"2.0\""));
        }
        if members.iter().any(|(key, _)| !MEMBERS.contains(&key) && MEMBERS.contains(&text::fold_case(key).as_str())) {
            return Err(malformed("a member's name differs from a JSON-RPC one only in case"));
        }
        if members.get("method").is_none() {
            // Some servers write both members, and make the unused one null.
            let reply = match (members.remove("result"), members.remove("error").filter(|error| !error.is_null())) {
                (Some(result), None) => Ok(result),
                (None, Some(error)) => Err(error),
                (Some(result), Some(error)) if result.is_null() => Err(error),
                _ => return Err(malformed("a message needs exactly one of `method`, `result` and `error`")),
            };
            return Ok(Self::Response { id: answerable.unwrap_or(Raw::NULL), reply });
        }
        let method = members.string("method").filter(|method| method.len() <= MAX_METHOD_BYTES);
        let method = method.ok_or_else(|| malformed("`method` must be a string of at most 256 bytes"))?;
        let params = match members.get("params").filter(|params| !params.is_null()) {
            None => Object::new(),
            Some(params) if !params.bytes().starts_with(b"{") => return Err(malformed("`params` must be an object")),
            Some(params) => params.to_object().map_err(|error| malformed(&format!("in `params`, {error}")))?,
        };
        match id {
            None => Ok(Self::Notification { method, params }),
            Some(id) if answerable.is_some() => Ok(Self::Request { id, method, params }),
            Some(_) => Err(malformed("`id` must be an integer, or a string of at most 1024 bytes")),
        }
    }

    pub fn notification(method: &str, params: Object) -> Self {
        Self::Notification { method: method.to_owned(), params }
    }

    /// The message's text, on one line and without a line ending.
    pub fn encode(&self) -> Bytes {
        self.framed(b"", b"")
    }

    /// The message on one line, between `before` and `after`, in one buffer.
    pub fn framed(&self, before: &[u8], after: &[u8]) -> Bytes {
        let size = match self {
            Self::Request { params, .. } | Self::Notification { params, .. } => params.size_hint(),
            Self::Response { reply: Ok(body) | Err(body), .. } => body.bytes().len(),
        };
        let mut out = Vec::with_capacity(before.len() + size + after.len() + 96);
        out.extend_from_slice(before);
        self.write_head(&mut out);
        match self {
            Self::Request { params, .. } | Self::Notification { params, .. } if params.is_empty() => {}
            Self::Request { params, .. } | Self::Notification { params, .. } => {
                out.extend_from_slice(br#","params":"#);
                params.write(&mut out);
            }
            Self::Response { reply: Ok(body) | Err(body), .. } => out.extend_from_slice(body.bytes()),
        }
        // In JSON a line break can only stand between tokens, where a space does as well.
        let text = out.get_mut(before.len()..).unwrap_or_default();
        if memchr::memchr2(b'\n', b'\r', text).is_some() {
            text.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
        }
        out.push(b'}');
        out.extend_from_slice(after);
        out.into()
    }

    /// The same text as `framed` in pieces, of which a large result is one, shared and not copied.
    pub fn chunks(&self, before: &[u8], after: &[u8]) -> Vec<Bytes> {
        match self {
            Self::Response { reply: Ok(body) | Err(body), .. } if body.bytes().len() > 16 << 10 => {
                let mut head = before.to_vec();
                self.write_head(&mut head);
                vec![head.into(), body.on_one_line().bytes().clone(), [b"}", after].concat().into()]
            }
            _ => vec![self.framed(before, after)],
        }
    }

    /// Everything before the params or the body.
    fn write_head(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"jsonrpc":"2.0""#);
        if let Self::Request { id, .. } | Self::Response { id, .. } = self {
            out.extend_from_slice(br#","id":"#);
            out.extend_from_slice(id.bytes());
        }
        match self {
            Self::Request { method, .. } | Self::Notification { method, .. } => {
                out.extend_from_slice(br#","method":"#);
                // Writing a string to a vector cannot fail.
                let _ = serde_json::to_writer(&mut *out, method);
            }
            Self::Response { reply: Ok(_), .. } => out.extend_from_slice(br#","result":"#),
            Self::Response { reply: Err(_), .. } => out.extend_from_slice(br#","error":"#),
        }
    }
}

/// One item of a result's `content`.
pub(crate) fn text_block(text: &str) -> Raw {
    Object::new().with("type", Raw::of("text")).with("text", Raw::of(text)).into()
}

fn is_id(id: &Raw) -> bool {
    let text = id.bytes();
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    text.len() <= MAX_ID_BYTES + 2 && (text.starts_with(b"\"") || digits.iter().all(u8::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Message, MalformedMessage> {
        Message::parse(&Raw::parse(text.to_owned().into(), 64).unwrap())
    }

    #[test]
    fn ids_keep_their_type_and_digits() {
        for id in [r#""1""#, "0", "-4", "9007199254740993", "123456789012345678901234567890"] {
            let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"m","params":{{"n":1.10}}}}"#);
            assert_eq!(parse(&text).unwrap().encode(), text);
        }
    }

    #[test]
    fn what_is_no_message_is_refused_under_its_id() {
        for (text, id, cause) in [
            (r#"[]"#, "null", "JSON object"),
            (r#"{"id":1,"method":"m"}"#, "1", "`jsonrpc`"),
            (r#"{"jsonrpc":"2.0","id":null,"method":"m"}"#, "null", "`id`"),
            (r#"{"jsonrpc":"2.0","id":1.5,"method":"m"}"#, "null", "`id`"),
            (r#"{"jsonrpc":"2.0","id":1,"method":"m","params":[]}"#, "1", "`params`"),
            (r#"{"jsonrpc":"2.0","id":1,"method":"m","Method":"n"}"#, "1", "only in case"),
            (r#"{"jsonrpc":"2.0","id":1,"method":"m","method":"n"}"#, "null", "twice"),
            (r#"{"jsonrpc":"2.0","id":"a","result":{},"error":{}}"#, r#""a""#, "exactly one"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.id.as_str() == id && error.cause.contains(cause), "{text}: {error:?}");
        }
    }

    #[test]
    fn a_message_of_any_size_is_written_on_one_line() {
        for size in [1, 100_000] {
            let text = format!("{{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{{\r\n\"a\":\"{}\"}}}}", "x".repeat(size));
            let framed = parse(&text).unwrap().chunks(b"data: ", b"\n").concat();
            let line = framed.strip_prefix(b"data: ").unwrap().strip_suffix(b"\n").unwrap();
            assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
            let value = |text: &[u8]| serde_json::from_slice::<serde_json::Value>(text).unwrap();
            assert_eq!(value(line), value(text.as_bytes()));
        }
    }
}
