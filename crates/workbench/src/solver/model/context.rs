//! `context`, as far as one rule reads it.

use std::collections::BTreeMap;

use smol_str::SmolStr;
use toolgate_core::cedar::Expr;
use toolgate_core::policy::rules::{CALLED_SERVER, RuleReads};
use toolgate_core::policy::uid;

use toolgate_core::sql::NO_ACCESS;

use super::entities::{CLAIMS, CallEntity};
use super::value::{Symbolic, SymbolicUid};
use super::variables::VariableKey;
use super::{Modelled, SideModel, SymbolicRequest};
use crate::solver::formula::{any, yes};
use crate::solver::side::SymbolicCaller;

const MEMBERS: &[&str] = &[
    "playbook",
    "input",
    "run",
    "agent",
    "user",
    "now",
    "local",
    "approved",
    "keys",
    "scopes",
    "claims",
    "sub_agent",
    "precheck",
    "findings",
    "confined",
    "origin",
    "access",
    "fills_trusted",
];
const RUN_MEMBERS: [&str; 9] = ["id", "calls", "writes", "bytes_out", "repeats", "seconds", "labels", "called", "seen"];

impl SideModel<'_> {
    /// The context, and whether something that the rule depends on has no exact form.
    pub(super) fn context(
        &self,
        reads: &RuleReads,
        pair: &SymbolicRequest<'_>,
        parties: &[CallEntity],
        approved: bool,
    ) -> Modelled<(Symbolic, Expr)> {
        self.check_members(reads)?;
        let (variables, mut gaps, mut members) = (&self.call.variables, Vec::new(), BTreeMap::new());
        for name in MEMBERS.iter().copied().filter(|name| reads.needs(&[name])) {
            let value = match name {
                "input" => self.input(reads, &mut gaps)?,
                "run" => self.run(reads, &mut gaps),
                "precheck" => match self.precheck(reads) {
                    Some(values) => values,
                    None => continue,
                },
                "now" => Symbolic::Term(variables.of_type(VariableKey::Now, "datetime")),
                "local" => self.local_time(reads),
                "approved" => Symbolic::Term(Expr::val(approved)),
                "sub_agent" => Symbolic::Term(variables.flag(VariableKey::SubAgent)),
                "playbook" => self.playbook(),
                "confined" => Symbolic::Term(variables.flag(VariableKey::Confined)),
                "origin" => self.origin(&pair.store, pair.resource)?,
                "access" => pair.resource.access.clone().unwrap_or_else(|| Symbolic::Term(Expr::val(NO_ACCESS))),
                "fills_trusted" => Symbolic::Term(Expr::val(self.action.fills_trusted)),
                "claims" => Symbolic::Entity(SymbolicUid::new(CLAIMS, Expr::val("token"))),
                "scopes" if *self.call.who == SymbolicCaller::Token => {
                    Symbolic::Set(variables.texts(VariableKey::Scopes))
                }
                "scopes" => Symbolic::List(Vec::new()),
                "findings" => Symbolic::Set(variables.texts(VariableKey::Findings)),
                "keys" => {
                    gaps.extend(self.overfull(reads, &["keys"]));
                    Symbolic::Set(variables.texts(VariableKey::Keys))
                }
                _ => {
                    let party = parties.iter().find(|party| party.reference.type_name.eq_ignore_ascii_case(name));
                    let Some(party) = party else { continue };
                    members.insert(name.into(), (party.is_there.clone(), Symbolic::Entity(party.reference.clone())));
                    continue;
                }
            };
            members.insert(name.into(), (yes(), value));
        }
        let (name, server) = self.called_server();
        members.insert(name, (yes(), server));
        Ok((Symbolic::Record(members), any(gaps)))
    }

    pub(super) fn called_server(&self) -> (SmolStr, Symbolic) {
        (CALLED_SERVER.into(), Symbolic::Entity(SymbolicUid::new("Server", Expr::val(self.action.server.as_str()))))
    }

    /// A member that the gateway gains and the model lacks must not pass for an absent one.
    fn check_members(&self, reads: &RuleReads) -> Modelled<()> {
        let schema = self.side.rulebook.schema().as_ref();
        let action = schema.get_action_id(&uid("Action", &self.action.id)).ok_or("the action is not in the schema")?;
        let context = action.context_type().ok_or("the action has no context")?.all_attributes(schema);
        let run = context.get_attr("run").map(|run| run.attr_type.all_attributes(schema));
        let outer = context.keys().filter(|name| !MEMBERS.contains(&name.as_str())).map(|name| vec![name.as_str()]);
        let inner = run.iter().flat_map(|run| run.keys()).filter(|name| !RUN_MEMBERS.contains(&name.as_str()));
        match outer.chain(inner.map(|name| vec!["run", name.as_str()])).find(|path| reads.needs(path)) {
            Some(path) => Err(format!("it reads `context.{}`", path.join("."))),
            None => Ok(()),
        }
    }

    fn run(&self, reads: &RuleReads, gaps: &mut Vec<Expr>) -> Symbolic {
        let (variables, drift) = (&self.call.variables, self.call.drift);
        gaps.extend(self.overfull(reads, &["run", "repeats"]));
        let members = RUN_MEMBERS.into_iter().filter(|name| reads.needs(&["run", name])).map(|name| {
            let value = match name {
                "id" => Symbolic::Term(variables.text(VariableKey::Run(name))),
                "labels" if self.is_old && !drift.is_empty() => Symbolic::Set(variables.texts(VariableKey::OldLabels)),
                "labels" | "called" => Symbolic::Set(variables.texts(VariableKey::Run(name))),
                "seen" => self.seen(reads, gaps),
                _ => Symbolic::Term(variables.of_type(VariableKey::Run(name), "Long")),
            };
            (name.into(), value)
        });
        Symbolic::record(members)
    }

    fn seen(&self, reads: &RuleReads, gaps: &mut Vec<Expr>) -> Symbolic {
        let remembered = self.side.rulebook.catalog().remembered.iter();
        let members = remembered.filter(|(name, _)| reads.needs(&["run", "seen", name])).map(|(name, as_numbers)| {
            gaps.extend(self.overfull(reads, &["run", "seen", name]));
            let cedar_type = if *as_numbers { "Set<Long>" } else { "Set<String>" };
            let values = self.call.variables.of_type(VariableKey::Seen(name.clone(), *as_numbers), cedar_type);
            (name.into(), Symbolic::Set(values))
        });
        Symbolic::record(members)
    }

    fn overfull(&self, reads: &RuleReads, path: &[&str]) -> Option<Expr> {
        let is_read = reads.depends_on(&path.iter().map(SmolStr::new).collect::<Vec<_>>());
        is_read.then(|| self.call.variables.flag(VariableKey::Overfull(path.join("."))))
    }
}
