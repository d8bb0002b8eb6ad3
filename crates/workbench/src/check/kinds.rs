//! Finds tests of `context.findings` for a kind of secret that is never detected.

use toolgate_core::cedar::{Expr, ExprKind, Literal};
use toolgate_core::policy::rules::compared_with;
use toolgate_core::policy::{Rulebook, Sources};
use toolgate_core::redact::{self, CANARY};
use toolgate_core::text::{excerpt, nearest};

use super::{CheckFinding, Severity, fault_in};

pub(crate) fn findings(rulebook: &Rulebook, sources: &Sources) -> Vec<CheckFinding> {
    let mut sought: Vec<&str> = rulebook.detector().kinds().collect();
    sought.extend((!rulebook.config().detection.canaries.is_empty()).then_some(CANARY));
    let built_in = redact::kinds();
    let mut findings = Vec::new();
    for rule in rulebook.rules().iter().chain(rulebook.log_only()) {
        let parts = rule.policy.non_scope_constraints().into_iter().flat_map(Expr::subexpressions);
        for named in parts.flat_map(|test| compared_with("findings", test)) {
            let ExprKind::Lit(Literal::String(kind)) = named.expr_kind() else { continue };
            let (severity, cause, near) = match kind.as_str() {
                kind if sought.contains(&kind) => continue,
                CANARY => (Severity::Warning, "no canary is planted".to_owned(), None),
                kind if built_in.contains(&kind) => {
                    (Severity::Warning, format!("`detection.ignore` leaves out `{kind}`"), None)
                }
                kind => {
                    let near = nearest(kind, sought.iter().copied());
                    (Severity::Error, format!("`{}` is no kind of secret", excerpt(kind)), near)
                }
            };
            let message = format!("{cause}, so policy `{}` tests for it in vain", rule.id);
            let fault = fault_in(rule, named.source_loc(), sources, message)
                .with_help(near.map(|near| format!("did you mean `{near}`?")));
            findings.push(CheckFinding { severity, kind: "unknown_kind", fault });
        }
    }
    findings
}
