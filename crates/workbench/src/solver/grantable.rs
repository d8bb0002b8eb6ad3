//! Changes to who can grant a group, and for how long. What the group then permits is compared call by call.

use super::report::DiffFinding;
use super::side::Side;

pub(super) fn grantable(new: &Side, old: &Side) -> Vec<DiffFinding> {
    let mut findings = Vec::new();
    for (group, now) in &new.config().grantable {
        let Some(was) = old.config().grantable.get(group) else { continue };
        let added: Vec<_> = now.operators.iter().filter(|name| !was.operators.contains(name)).cloned().collect();
        if !added.is_empty() {
            let message = format!("it can now be granted by {}", added.join(", "));
            findings.push(DiffFinding::setting(format!("grantable.{group}.operators"), message));
        }
        if now.max.0 > was.max.0 {
            findings.push(DiffFinding::setting(format!("grantable.{group}.max"), "a grant can now last longer"));
        }
    }
    findings
}
