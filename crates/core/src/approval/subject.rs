//! Which call an approval is for.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::call::{Call, CallId, raw_call_digest};
use crate::digest;
use crate::json::Raw;
use crate::policy::{Rulebook, Shaped};

/// The call that an approval is for.
///
/// Its fields have the names of the `requested` record's, so that the journal alone gives the digest again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApprovalSubject {
    pub run: String,
    pub agent: String,
    pub user: Option<String>,
    pub server: String,
    pub tool: String,
    pub resources: Vec<String>,
    pub arguments: Raw,
    pub arguments_sha256: Option<String>,
    #[serde(default)]
    pub redacted: bool,
}

impl ApprovalSubject {
    pub fn fingerprint(&self) -> [u8; 32] {
        let Self { run, agent, user, server, tool, resources, arguments, arguments_sha256, .. } = self;
        let named = Raw::of(&(run, agent, user, server, tool, resources, arguments_sha256));
        raw_call_digest(&[named.as_str()], &[arguments])
    }

    pub fn digest(&self, approval: CallId, policies: &[String], expires: Timestamp, seal: &str) -> [u8; 32] {
        let terms = Raw::of(&(approval, policies, expires, seal));
        digest::of_parts([b"toolgate approval 1".as_slice(), terms.as_str().as_bytes(), &self.fingerprint()])
    }
}

/// Equal for two calls exactly when one approval may stand for both: the same caller asks, in the same run, for the
/// same thing, and it leads to the same resources. The order of keys and the spelling of escapes play no part.
pub fn binding(call: &Call, shaped: &Shaped, rulebook: &Rulebook) -> [u8; 32] {
    let resources: Vec<_> = shaped.resources.iter().map(ToString::to_string).collect();
    let caller = &call.caller;
    let about = (caller.principal(), &caller.run, &call.server, call.method(), shaped.effect, resources, &shaped.links);
    // What the approver was shown of a playbook says nothing for the bare call, or for another call of the playbook.
    let step = call.step.as_ref().map(|step| {
        let arguments = step.found.as_ref().map(|(arguments, _)| arguments.canonical());
        Raw::of(&(&step.playbook, &step.version, step.number, arguments, step.first))
    });
    // A playbook's own approval is for the steps that the approver was shown.
    let version = rulebook.playbook_of(shaped).map(|playbook| Raw::of(&playbook.version));
    let about = Raw::of(&about);
    call.request_digest(&Vec::from_iter([&about].into_iter().chain(&step).chain(&version).map(Raw::as_str)))
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use super::binding;
    use crate::call::{Call, NetRequest};
    use crate::config::Config;
    use crate::paths::Links;
    use crate::policy::{Rulebook, Sources};

    #[test]
    fn an_approval_of_a_network_request_fits_a_retry_and_no_other() {
        let config = Config::parse("allow_writes: true", Path::new("/project/toolgate.yaml")).unwrap();
        let rulebook = Rulebook::compile(Arc::new(config), &Sources::default()).unwrap();
        let bound = |request: &NetRequest| {
            let call = Call::net(Arc::new(rulebook.config().caller("a")), request);
            binding(&call, &rulebook.shape(&call, None, Links::AsText), &rulebook)
        };
        let first = NetRequest {
            body_digest: Some("1".to_owned()),
            host: "example.com".to_owned(),
            port: 443,
            path: "/a".to_owned(),
            ..NetRequest::default()
        };
        assert_eq!(bound(&first), bound(&NetRequest { content: vec!["a later date".to_owned()], ..first.clone() }));
        let others = [
            NetRequest { body_digest: Some("2".to_owned()), ..first.clone() },
            NetRequest { path: "/b".to_owned(), ..first.clone() },
            NetRequest { query: "force".to_owned(), ..first.clone() },
            NetRequest { method: "DELETE".to_owned(), ..first.clone() },
            NetRequest { port: 8443, ..first.clone() },
            NetRequest { plain_http: true, ..first.clone() },
            NetRequest { refs: vec!["refs/heads/main".to_owned()], ..first.clone() },
        ];
        assert!(others.iter().all(|other| bound(other) != bound(&first)));
    }
}
