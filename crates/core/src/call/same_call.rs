//! Telling whether two calls are the same, however their JSON is spelled.
//!
//! Each use of the digest has a scope of its own. The digests are stored, so a scope cannot change.

use super::{Call, CallTarget};
use crate::digest;
use crate::json::{Json, Raw};

/// A digest of a call's `values` within a `scope`, such as its server and tool.
/// The order of keys and the spelling of escapes and numbers play no part.
pub(crate) fn call_digest(scope: &[&str], values: &[&Json]) -> [u8; 32] {
    digest_of_texts(scope, values.iter().map(|value| value.canonical()))
}

/// The same for values that are not parsed yet. One that can be read in two ways counts as it is written.
pub(crate) fn raw_call_digest(scope: &[&str], values: &[&Raw]) -> [u8; 32] {
    let text = |value: &&Raw| Json::parse(value).map_or_else(|_| value.as_str().to_owned(), |json| json.canonical());
    digest_of_texts(scope, values.iter().map(text))
}

fn digest_of_texts(scope: &[&str], values: impl Iterator<Item = String>) -> [u8; 32] {
    let values: Vec<_> = values.collect();
    digest::of_parts(scope.iter().copied().chain(values.iter().map(String::as_str)))
}

impl Call {
    /// A digest of what it asks for, as it was sent. It binds an approval, or a later round, to this request.
    pub fn request_digest(&self, scope: &[&str]) -> [u8; 32] {
        raw_call_digest(scope, &["name", "uri", "arguments"].map(|key| self.param_or_empty(key)))
    }

    /// Equal for a hook's call and the request that it announces. The gateway's own calls and later rounds have none.
    pub fn announcement_digest(&self) -> Option<[u8; 32]> {
        if self.continues.is_some() || self.errand.is_some() || self.step.is_some() {
            return None;
        }
        match &self.target {
            CallTarget::Tool(tool) => {
                let arguments = Json::parse(self.param_or_empty("arguments")).ok()?;
                Some(call_digest(&[&self.server, tool], &[&arguments]))
            }
            CallTarget::Resource(uri) if self.method == "resources/read" => {
                Some(call_digest(&[&self.server, uri], &[]))
            }
            _ => None,
        }
    }

    /// The key under which a run counts this call's repeats. `arguments` are those that policies see.
    pub(crate) fn repeat_digest(&self, arguments: &Json) -> u128 {
        let (CallTarget::Tool(target) | CallTarget::Resource(target) | CallTarget::Prompt(target)) = &self.target
        else {
            return 0;
        };
        let digest = call_digest(&[&self.server, &self.method, target], &[arguments]);
        u128::from_be_bytes(digest.first_chunk().copied().unwrap_or_default())
    }

    fn param_or_empty(&self, key: &str) -> &Raw {
        static EMPTY: Raw = Raw::EMPTY_OBJECT;
        self.params.get(key).filter(|value| !value.is_null()).unwrap_or(&EMPTY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Caller;

    #[test]
    fn stored_digests_keep_their_values_in_any_spelling() {
        for spelling in [r#"{"a":"x","b":true}"#, r#"{ "b": true, "a": "\u0078" }"#] {
            let arguments = Raw::constant(spelling);
            let call = Call::tool(Caller::local().into(), "s".into(), "t".into(), Some(arguments.clone()));
            assert_eq!(
                hex::encode(call.request_digest(&["s", "tools/call"])),
                "eeaeaa13f560dc125dc3bb6f614c5a89dcdcc6cca154e16688691a9c966c4f62"
            );
            assert_eq!(
                hex::encode(call.announcement_digest().unwrap()),
                "f274277f8acfec0f498ff0d2ef79ea7832b92d3282ae6e2eff91e3cba9d3d8b3"
            );
            assert_eq!(call.repeat_digest(&Json::parse(&arguments).unwrap()), 0x180c07444dce7827d9b03694f0220dad);
        }
    }
}
