//! The stricter reading of rules that depend on what a mount cannot know: the run, the time and a call's other arguments.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use crate::catalog::Action;
use crate::cedar::{BinaryOp, Evaluator, Expr, ExprKind, Literal, SlotEnv, UnaryOp, Value};
use crate::paths::TextPattern;
use crate::policy::Evaluation;
use crate::policy::rules::{Rule, RuleReads};

/// The value of a condition, where some of its tests have none yet. `&&` takes the least, and `||` the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Truth {
    False,
    Unknown,
    True,
}

/// What is known about every call that one sample call stands for.
pub(super) struct KnownFacts<'a> {
    pub action: &'a Action,
    /// The arguments that all those calls share.
    pub arguments: &'a [&'a str],
    /// Set for a path on the host below a folder that the sandbox has its own of. A permit that names that folder
    /// means the sandbox's.
    pub private_folder: Option<&'a str>,
}

/// The ids of the rules that apply to all the calls, and of those that may apply to some.
#[derive(Default)]
pub(super) struct StrictReading<'a> {
    pub forbids: BTreeSet<&'a str>,
    pub possible_forbids: BTreeSet<&'a str>,
    pub permits: BTreeSet<&'a str>,
    pub possible_permits: BTreeSet<&'a str>,
    /// Whether some party has no permit that applies to all the calls.
    pub lacks_permit: bool,
}

impl KnownFacts<'_> {
    pub(super) fn read<'a>(&self, evaluation: &Evaluation<'a>) -> StrictReading<'a> {
        let mut reading = StrictReading::default();
        for pair in &evaluation.pairs {
            let truths = evaluation.evaluating(pair, &evaluation.context(pair, false), |evaluator| {
                pair.rules.iter().map(|rule| self.rule_truth(rule, evaluator)).collect::<Vec<_>>()
            });
            let truths = truths.unwrap_or_else(|_| vec![Truth::Unknown; pair.rules.len()]);
            let mut has_permit = false;
            for (rule, truth) in pair.rules.iter().copied().zip(truths) {
                let ids = match (rule.is_forbid(), truth) {
                    (_, Truth::False) => continue,
                    (true, Truth::True) => &mut reading.forbids,
                    (true, Truth::Unknown) => &mut reading.possible_forbids,
                    (false, Truth::True) => &mut reading.permits,
                    (false, Truth::Unknown) => &mut reading.possible_permits,
                };
                ids.insert(rule.id.as_str());
                has_permit |= !rule.is_forbid() && truth == Truth::True;
            }
            reading.lacks_permit |= !has_permit;
        }
        reading
    }

    /// What the rule reads that differs between the calls, in words.
    pub(super) fn unknown_read(&self, reads: &RuleReads) -> Option<&'static str> {
        reads.context_paths().find_map(|path| self.unknown(path))
    }

    fn unknown(&self, path: &[SmolStr]) -> Option<&'static str> {
        let is_known = |name: &str| self.arguments.contains(&name) || !self.action.input.fields.contains_key(name);
        match path.first().map(SmolStr::as_str) {
            // No access to a mount is ever approved.
            Some("approved" | "agent" | "user" | "scopes" | "claims" | "sub_agent" | "confined" | "fills_trusted") => {
                None
            }
            // The members that toolgate adds for its own tests have names that no schema declares.
            Some(name) if name.contains(' ') => None,
            Some("input") if path.get(1).is_some_and(|name| is_known(name)) => None,
            Some("run" | "origin") => Some("the run"),
            Some("now" | "local") => Some("the time"),
            _ => Some("a call's other arguments"),
        }
    }

    fn rule_truth(&self, rule: &Rule, evaluator: &Evaluator<'_>) -> Truth {
        let private_folder = self.private_folder.filter(|_| !rule.is_forbid());
        if private_folder.is_some() && rule.scope_path() == private_folder {
            return Truth::False;
        }
        let Some(conditions) = &rule.conditions else { return Truth::True };
        if rule.lacks_folder.as_ref().is_some_and(|test| evaluate(test, evaluator) != Truth::False) {
            return if rule.is_forbid() { Truth::True } else { Truth::False };
        }
        if private_folder.is_none() && self.unknown_read(&rule.reads).is_none() {
            return evaluate(conditions, evaluator);
        }
        self.truth(conditions, evaluator, private_folder)
    }

    fn truth(&self, condition: &Expr, evaluator: &Evaluator<'_>, private_folder: Option<&str>) -> Truth {
        let of = |part: &Expr| self.truth(part, evaluator, private_folder);
        match condition.expr_kind() {
            ExprKind::And { left, right } => match of(left) {
                Truth::False => Truth::False,
                left => left.min(of(right)),
            },
            ExprKind::Or { left, right } => match of(left) {
                Truth::True => Truth::True,
                left => left.max(of(right)),
            },
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => match of(arg) {
                Truth::False => Truth::True,
                Truth::Unknown => Truth::Unknown,
                Truth::True => Truth::False,
            },
            ExprKind::If { test_expr, then_expr, else_expr } => match of(test_expr) {
                Truth::True => of(then_expr),
                Truth::False => of(else_expr),
                Truth::Unknown => Some(of(then_expr)).filter(|then| *then == of(else_expr)).unwrap_or(Truth::Unknown),
            },
            _ if self.unknown_read(&RuleReads::of_expression(condition)).is_some() => Truth::Unknown,
            _ => match private_folder {
                Some(folder) => evaluate_without(condition, evaluator, folder),
                None => evaluate(condition, evaluator),
            },
        }
    }
}

/// An error makes a forbid count, and a permit not.
fn evaluate(condition: &Expr, evaluator: &Evaluator<'_>) -> Truth {
    match evaluator.interpret(condition, &SlotEnv::new()) {
        Ok(value) if value == Value::from(true) => Truth::True,
        Ok(_) => Truth::False,
        Err(_) => Truth::Unknown,
    }
}

/// A test that holds only because it names the folder has no value.
fn evaluate_without(test: &Expr, evaluator: &Evaluator<'_>, folder: &str) -> Truth {
    let names_folder = match test.expr_kind() {
        ExprKind::BinaryApp { op: BinaryOp::In, arg1, arg2 } => match arg2.expr_kind() {
            ExprKind::Set(members) => {
                let each = members.iter().map(|member| Expr::is_in(Expr::clone(arg1), member.clone()));
                return each.map(|test| evaluate_without(&test, evaluator, folder)).max().unwrap_or(Truth::False);
            }
            ExprKind::Lit(Literal::EntityUID(uid)) => AsRef::<str>::as_ref(uid.eid()) == folder,
            _ => false,
        },
        ExprKind::Like { pattern, .. } => {
            TextPattern::like(pattern).pieces().first().is_some_and(|start| start.trim_end_matches('/') == folder)
        }
        _ => false,
    };
    let truth = evaluate(test, evaluator);
    if names_folder { truth.min(Truth::Unknown) } else { truth }
}
