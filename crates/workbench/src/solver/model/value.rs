//! Cedar values that depend on the solver's variables.

use std::collections::BTreeMap;

use smol_str::{SmolStr, ToSmolStr};
use toolgate_core::cedar::{EntityUID, Expr, Literal, Value, ValueKind};
use toolgate_core::paths::BaseFolder;

use super::Modelled;
use crate::solver::formula::{self, all, any, implies, no, yes};

/// A Cedar value that may depend on the solver's variables.
#[derive(Debug, Clone)]
pub(crate) enum Symbolic {
    /// What the solver can hold as it is: a Boolean, number, text or extension value.
    Term(Expr),
    /// A set whose members the solver chooses.
    Set(Expr),
    List(Vec<Symbolic>),
    /// Each member, with whether it is there.
    Record(BTreeMap<SmolStr, (Expr, Symbolic)>),
    Entity(SymbolicUid),
    /// The value of the first condition that holds. At most one does, and none where evaluation fails.
    Cases(Vec<(Expr, Symbolic)>),
}

/// A reference to an entity whose type is known, and whose id may depend on variables.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct SymbolicUid {
    pub type_name: SmolStr,
    pub id: Expr,
    /// For a path of the call, where it is from each of the caller's folders.
    pub positions: Vec<(BaseFolder, Expr)>,
}

impl SymbolicUid {
    pub(crate) fn new(type_name: &str, id: Expr) -> Self {
        Self { type_name: type_name.into(), id, positions: Vec::new() }
    }

    pub(crate) fn of(uid: &EntityUID) -> Self {
        Self::new(&uid.entity_type().to_smolstr(), Expr::val(uid.eid().as_ref()))
    }

    pub(crate) fn is(&self, other: &Self) -> Expr {
        if self.type_name == other.type_name { formula::equal(&self.id, &other.id) } else { no() }
    }
}

impl From<&Value> for Symbolic {
    fn from(value: &Value) -> Self {
        match value.value_kind() {
            ValueKind::Lit(Literal::EntityUID(uid)) => Self::Entity(SymbolicUid::of(uid)),
            ValueKind::Set(items) => Self::List(items.iter().map(Self::from).collect()),
            ValueKind::Record(members) => {
                Self::record(members.iter().map(|(name, value)| (name.clone(), value.into())))
            }
            ValueKind::Lit(_) | ValueKind::ExtensionValue(_) => Self::Term(value.clone().into()),
        }
    }
}

impl Symbolic {
    pub(crate) fn record(members: impl IntoIterator<Item = (SmolStr, Self)>) -> Self {
        Self::Record(members.into_iter().map(|(name, value)| (name, (yes(), value))).collect())
    }

    /// Each value that it may have, with the condition for it.
    pub(crate) fn cases(&self) -> Vec<(Expr, &Self)> {
        let Self::Cases(cases) = self else { return vec![(yes(), self)] };
        let flat = cases.iter().flat_map(|(outer, value)| {
            value.cases().into_iter().map(move |(inner, value)| (all([outer.clone(), inner]), value))
        });
        flat.filter(|(condition, _)| !formula::is(condition, false)).collect()
    }

    /// Whether the test holds of the value, whichever case it is.
    pub(crate) fn satisfies(&self, test: impl Fn(&Self) -> Modelled<Expr>) -> Modelled<Expr> {
        some(self.cases(), |(condition, value)| Ok(all([condition, test(value)?])))
    }

    pub(crate) fn truth(&self) -> Modelled<Expr> {
        self.satisfies(Self::term)
    }

    pub(crate) fn term(&self) -> Modelled<Expr> {
        match self {
            Self::Term(term) | Self::Set(term) => Ok(term.clone()),
            Self::List(items) if !items.is_empty() => {
                Ok(Expr::set(items.iter().map(Self::term).collect::<Modelled<Vec<_>>>()?))
            }
            Self::Record(members) if members.values().all(|(is_there, _)| formula::is(is_there, true)) => {
                let members = members.iter().map(|(name, (_, value))| Ok((name.clone(), value.term()?)));
                Ok(Expr::record_arc(members.collect::<Modelled<BTreeMap<_, _>>>()?.into()))
            }
            _ => Err("it looks in a list for a value that is itself optional, empty or an entity".to_owned()),
        }
    }

    pub(crate) fn equals(&self, other: &Self) -> Modelled<Expr> {
        self.satisfies(|ours| {
            other.satisfies(|theirs| match (ours, theirs) {
                (Self::Term(ours), Self::Term(theirs)) | (Self::Set(ours), Self::Set(theirs)) => {
                    Ok(formula::equal(ours, theirs))
                }
                (Self::Entity(ours), Self::Entity(theirs)) => ours.is_same(theirs),
                (Self::Set(_) | Self::List(_), Self::Set(_) | Self::List(_)) => {
                    Ok(all([ours.contains_all(theirs)?, theirs.contains_all(ours)?]))
                }
                (Self::Record(ours), Self::Record(theirs)) => {
                    every(ours.keys().chain(theirs.keys()), |name| match (ours.get(name), theirs.get(name)) {
                        (Some((here, ours)), Some((there, theirs))) => {
                            Ok(all([formula::equal(here, there), implies(here.clone(), ours.equals(theirs)?)]))
                        }
                        (ours, theirs) => Ok(formula::not(any(ours.or(theirs).map(|(is_there, _)| is_there.clone())))),
                    })
                }
                _ => Ok(no()),
            })
        })
    }

    pub(crate) fn contains(&self, item: &Self) -> Modelled<Expr> {
        self.satisfies(|set| match set {
            Self::List(members) => some(members, |member| member.equals(item)),
            _ => item.satisfies(|item| Ok(Expr::contains(set.term()?, item.term()?))),
        })
    }

    pub(crate) fn contains_all(&self, other: &Self) -> Modelled<Expr> {
        other.satisfies(|other| match other {
            Self::List(items) => every(items, |item| self.contains(item)),
            _ => self.satisfies(|set| match set {
                Self::List(members) if members.is_empty() => other.is_empty(),
                _ => Ok(Expr::contains_all(set.term()?, other.term()?)),
            }),
        })
    }

    pub(crate) fn contains_any(&self, other: &Self) -> Modelled<Expr> {
        self.satisfies(|ours| {
            other.satisfies(|theirs| match (ours, theirs) {
                (Self::List(items), set) | (set, Self::List(items)) => some(items, |item| set.contains(item)),
                _ => Ok(Expr::contains_any(ours.term()?, theirs.term()?)),
            })
        })
    }

    pub(crate) fn is_empty(&self) -> Modelled<Expr> {
        self.satisfies(|set| match set {
            Self::List(items) => Ok(Expr::val(items.is_empty())),
            _ => Ok(Expr::is_empty(set.term()?)),
        })
    }
}

pub(crate) fn some<T>(items: impl IntoIterator<Item = T>, test: impl FnMut(T) -> Modelled<Expr>) -> Modelled<Expr> {
    Ok(any(items.into_iter().map(test).collect::<Modelled<Vec<_>>>()?))
}

pub(crate) fn every<T>(items: impl IntoIterator<Item = T>, test: impl FnMut(T) -> Modelled<Expr>) -> Modelled<Expr> {
    Ok(all(items.into_iter().map(test).collect::<Modelled<Vec<_>>>()?))
}
