//! What a confined agent can reach through the egress proxy, for `--dry-run`. The proxy judges each request anew.

use std::collections::BTreeSet;

use super::describe::table;
use super::judge::{LOG_ONLY, RulebookJudge, policies};
use super::question::{WallJudge, WallQuestion};
use crate::call::{Call, Decision, NET_SERVER, NetKind, NetRequest};
use crate::paths::Links;
use crate::policy::rules::entity_literals;
use crate::policy::{Shaped, entity_type};

/// A host that no rule names.
const OTHER_HOST: &str = "unnamed-host.example";
const MAX_HOSTS: usize = 500;

/// What can be reached and by which policy, in lines for a person.
pub fn describe_network(judge: &dyn WallJudge) -> anyhow::Result<String> {
    let answer = judge.answer(&WallQuestion { network: true, ..WallQuestion::default() })?;
    Ok(format!("Network (each request is judged when it is made):\n{}", table(answer.network)))
}

impl RulebookJudge<'_> {
    /// Each row has an action, some hosts and what their requests get. Hosts that get the same as any other have none.
    pub(super) fn network_rows(&self) -> Vec<[String; 3]> {
        if self.is_log_only_for(NET_SERVER) {
            return vec![["all".to_owned(), "any public host".to_owned(), format!("allowed by {LOG_ONLY}")]];
        }
        let mut rows: Vec<[String; 3]> = Vec::new();
        for kind in NetKind::ALL {
            let other = NetRequest { kind, host: OTHER_HOST.to_owned(), ..NetRequest::default() };
            let shaped = self.shape_request(&other);
            let rules = self.rulebook.rules_for(&shaped);
            let named = rules.iter().flat_map(|(rule, _)| entity_literals(rule.policy.condition_ref()));
            let named = named.map(|(uid, _)| uid).filter(|uid| *uid.entity_type() == entity_type("Host"));
            let hosts: BTreeSet<&str> = named.map(|uid| uid.eid().as_ref()).collect();
            let mut samples = vec![
                ("the model's provider".to_owned(), NetRequest { provider: true, ..other.clone() }),
                ("your package registries".to_owned(), NetRequest { registry: true, ..other.clone() }),
            ];
            for host in hosts.iter().take(MAX_HOSTS) {
                samples.push(((*host).to_owned(), NetRequest { host: (*host).to_owned(), ..other.clone() }));
            }
            let label = kind.action_id().trim_start_matches("net:");
            let of_others = self.reach(&shaped);
            let listed = rows.len();
            for (subject, request) in samples {
                let reach = self.reach(&self.shape_request(&request));
                match rows.iter_mut().skip(listed).find(|[_, _, known]| *known == reach) {
                    Some([_, subjects, _]) => subjects.extend([", ", &subject]),
                    None => rows.extend((reach != of_others).then(|| [label.to_owned(), subject, reach])),
                }
            }
            if hosts.len() > MAX_HOSTS {
                let subject = format!("{} more hosts", hosts.len() - MAX_HOSTS);
                rows.push([label.to_owned(), subject, "see the policies".to_owned()]);
            }
            let subject = if rows.len() > listed { "any other host" } else { "any host" };
            rows.push([label.to_owned(), subject.to_owned(), of_others]);
        }
        rows
    }

    fn shape_request(&self, request: &NetRequest) -> Shaped {
        self.rulebook.shape(&Call::net(self.caller.clone(), request), None, Links::AsText)
    }

    fn reach(&self, shaped: &Shaped) -> String {
        let verdict = self.decide(shaped);
        let reading = self.read_strictly(shaped, &["host", "registry", "provider"], None, |_| true);
        let usual = match verdict.decision {
            Decision::Allow => format!("allowed by {}", policies(&verdict.policies)),
            Decision::Hold => format!("needs approval by {}", policies(&verdict.policies)),
            _ if verdict.policies.is_empty() => match verdict.code() {
                Some(crate::call::Code::WritesOff) => return "refused: writes are switched off".to_owned(),
                _ => "refused: no permit".to_owned(),
            },
            _ => format!("refused by {}", policies(&verdict.policies)),
        };
        let mut depending = reading.possible_forbids;
        if reading.lacks_permit {
            depending.extend(reading.possible_permits);
        }
        match depending.is_empty() || !reading.forbids.is_empty() {
            true => usual,
            false => format!("{usual}; depends on the request or the run, by {}", policies(depending)),
        }
    }
}
