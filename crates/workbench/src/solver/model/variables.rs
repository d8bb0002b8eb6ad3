//! What the solver may choose about a call.

use std::cell::RefCell;
use std::collections::BTreeMap;

use smol_str::{SmolStr, format_smolstr};
use toolgate_core::call::ValueOrigin;
use toolgate_core::cedar::{Expr, Literal, Value, ValueKind, Var};
use toolgate_core::paths::BaseFolder;

use crate::solver::cvc5::Assignment;

/// The member names that lead from a call's arguments to one value in them.
pub(crate) type ArgumentPath = Vec<String>;

/// What a solver variable stands for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VariableKey {
    Name(PartyRole),
    Present(PartyRole),
    /// The groups in a token.
    Groups(PartyRole),
    /// The token has no claim for groups.
    NoGroupsClaim(PartyRole),
    /// An operator has granted this group. The party's name is given where the config fixes it, since the two sides may
    /// have an agent act for different users.
    Granted(PartyRole, Option<String>, String),
    Scopes,
    SubAgent,
    Confined,
    /// The call is a step of this playbook.
    Playbook(String),
    /// The gateway is not told this folder of the caller's.
    UnknownFolder(BaseFolder),
    HasClaim(String),
    Claim(String),
    /// The argument is there, and not null.
    Given(ArgumentPath),
    Null(ArgumentPath),
    Argument(ArgumentPath, View),
    /// The argument has no exact Cedar form.
    Inexact(ArgumentPath, View),
    /// The same for a part of the context that is too large.
    Overfull(String),
    Keys,
    /// The kinds of secret in the call, as far as either side looks for them.
    Findings,
    Now,
    /// The same, in milliseconds.
    Instant,
    /// A member of `context.local`, or a number that ties it to the instant.
    Local(&'static str, View),
    Run(&'static str),
    /// The run's labels, had the old rules labelled it.
    OldLabels,
    /// By name, and whether it holds numbers.
    Seen(String, bool),
    /// A value of the precheck, and whether an optional one is there.
    Precheck(String, View),
    Found(String, View),
    /// The binding yields a resource.
    Named(ResourceSlot),
    Id(ResourceSlot),
    Attribute(ResourceSlot, &'static str),
    Parent(ResourceSlot),
    /// The run has come across the resource's value in this way.
    Origin(ResourceSlot, ValueOrigin),
    /// Where a path is, from one of the caller's folders.
    Position(ResourceSlot, BaseFolder),
}

/// The part that a party has in a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PartyRole {
    Agent,
    /// One agent of the chain. A call that fails for some party fails for a single one, so one stands for all.
    Delegator,
    User,
}

/// Which reading of an argument a variable belongs to.
/// Where the two sides read the same text differently, each has variables of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum View {
    Shared,
    Old,
    /// Where a symbolic link leads.
    Link,
    /// A path that a rule names, below a folder of the call.
    Below,
}

/// Identifies the variable resource of one binding. As with parties, one resource stands for a whole list.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ResourceSlot {
    pub selector: String,
    pub view: View,
}

/// The solver variables of one call.
/// They are numbered in order of first use, so that similar tools give equal formulas.
#[derive(Default)]
pub(crate) struct Variables(RefCell<BTreeMap<VariableKey, (SmolStr, String)>>);

/// The values that the solver chose for a call's variables.
#[derive(Clone)]
pub(crate) struct Choice(pub BTreeMap<VariableKey, Value>);

impl Variables {
    pub(crate) fn of_type(&self, key: VariableKey, cedar_type: &str) -> Expr {
        let mut variables = self.0.borrow_mut();
        let count = variables.len();
        member(&variables.entry(key).or_insert_with(|| (format_smolstr!("v{count}"), cedar_type.to_owned())).0)
    }

    pub(crate) fn flag(&self, key: VariableKey) -> Expr {
        self.of_type(key, "Bool")
    }

    pub(crate) fn text(&self, key: VariableKey) -> Expr {
        self.of_type(key, "String")
    }

    pub(crate) fn texts(&self, key: VariableKey) -> Expr {
        self.of_type(key, "Set<String>")
    }

    /// The variable, if anything has used it.
    pub(crate) fn used(&self, key: &VariableKey) -> Option<Expr> {
        self.0.borrow().get(key).map(|(name, _)| member(name))
    }

    pub(crate) fn all(&self) -> Vec<(VariableKey, Expr)> {
        self.0.borrow().iter().map(|(key, (name, _))| (key.clone(), member(name))).collect()
    }

    pub(crate) fn declaration(&self) -> String {
        let mut members: Vec<_> = self.0.borrow().values().map(|(name, kind)| format!("{name}: {kind}")).collect();
        members.sort();
        format!("{{ {} }}", members.join(", "))
    }

    pub(crate) fn choice(&self, values: &Assignment) -> Choice {
        let variables = self.0.borrow();
        Choice(variables.iter().filter_map(|(key, (name, _))| Some((key.clone(), values.get(name)?.clone()))).collect())
    }
}

fn member(name: &SmolStr) -> Expr {
    Expr::get_attr(Expr::var(Var::Context), name.clone())
}

impl Choice {
    pub(crate) fn literal(&self, key: &VariableKey) -> Option<&Literal> {
        match self.0.get(key)?.value_kind() {
            ValueKind::Lit(literal) => Some(literal),
            _ => None,
        }
    }

    pub(crate) fn flag(&self, key: &VariableKey) -> Option<bool> {
        Some(self.literal(key)? == &Literal::Bool(true))
    }

    pub(crate) fn long(&self, key: &VariableKey) -> Option<i64> {
        match self.literal(key)? {
            Literal::Long(number) => Some(*number),
            _ => None,
        }
    }

    pub(crate) fn text(&self, key: &VariableKey) -> Option<&str> {
        text_of(self.0.get(key)?)
    }

    pub(crate) fn texts(&self, key: &VariableKey) -> Vec<String> {
        match self.0.get(key).map(Value::value_kind) {
            Some(ValueKind::Set(items)) => {
                items.iter().map(|item| text_of(item).map_or_else(|| item.to_string(), str::to_owned)).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn text_of(value: &Value) -> Option<&str> {
    match value.value_kind() {
        ValueKind::Lit(Literal::String(text)) => Some(text),
        _ => None,
    }
}
