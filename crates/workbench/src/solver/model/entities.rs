//! The entities that a rule sees: the call's own, then those of `entities.json`, and paths. No other exists.

use std::collections::BTreeMap;

use smol_str::{SmolStr, ToSmolStr};
use toolgate_core::cedar::{Entity, Expr, PartialValue};
use toolgate_core::paths::{BaseFolder, path};
use toolgate_core::policy::rules::{ABSOLUTE_PATH, IS_KNOWN};
use toolgate_core::policy::{ANY_MEMBER, EntityStore, Resource};

use super::Modelled;
use super::value::{Symbolic, SymbolicUid, some};
use super::variables::{ResourceSlot, VariableKey, Variables};
use crate::solver::formula::{self, all, any, equals_text, no, not, yes};

/// The type of `context.claims`.
pub(crate) const CLAIMS: &str = "Claims";

/// A symbolic entity that comes from the call itself, such as its agent or a resource.
#[derive(Clone)]
pub(crate) struct CallEntity {
    pub reference: SymbolicUid,
    pub is_there: Expr,
    /// Each parent, with whether it is one.
    pub parents: Vec<(Expr, SymbolicUid)>,
    /// The groups in its token.
    pub groups: Option<Expr>,
    pub attributes: Vec<(&'static str, Symbolic)>,
    /// Set for a resource that a binding yields.
    pub slot: Option<ResourceSlot>,
    /// `context.access`, for what a query touches.
    pub access: Option<Symbolic>,
}

/// The entities of `entities.json`, by type and id.
pub(crate) struct ListedEntities<'a>(BTreeMap<SmolStr, BTreeMap<&'a str, &'a Entity>>);

/// All entities that a rule can see in the model.
pub(crate) struct ModelEntities<'a> {
    pub listed: &'a ListedEntities<'a>,
    pub own: Vec<&'a CallEntity>,
    /// Present when the caller has a token, and so claims and a chain of any length.
    pub token: Option<&'a Variables>,
    /// Whether the gateway knows each of the caller's folders.
    pub known_folders: &'a [(BaseFolder, Expr)],
}

impl CallEntity {
    pub(crate) fn new(reference: SymbolicUid) -> Self {
        Self {
            reference,
            is_there: yes(),
            parents: Vec::new(),
            groups: None,
            attributes: Vec::new(),
            slot: None,
            access: None,
        }
    }

    pub(crate) fn path(id: &str) -> Self {
        let attributes = Resource::path(id.to_owned(), true).attributes();
        let attributes = attributes.iter().map(|(name, value)| (*name, value.into())).collect();
        Self { attributes, ..Self::new(SymbolicUid::new("Path", Expr::val(id))) }
    }
}

impl<'a> ListedEntities<'a> {
    pub(crate) fn new(directory: &'a EntityStore) -> Self {
        let mut types = BTreeMap::<_, BTreeMap<_, _>>::new();
        for entity in directory.stored() {
            let of_type = types.entry(entity.uid().entity_type().to_smolstr()).or_default();
            of_type.insert(entity.uid().eid().as_ref(), &**entity);
        }
        Self(types)
    }

    fn of_type(&self, name: &str) -> impl Iterator<Item = (&'a str, &'a Entity)> {
        self.0.get(name).into_iter().flatten().map(|(id, entity)| (*id, *entity))
    }

    /// The entities that a reference may name, each with whether it does.
    fn named_by(&self, SymbolicUid { type_name, id, .. }: &SymbolicUid) -> Vec<(Expr, &'a Entity)> {
        match formula::text(id) {
            Some(id) => Vec::from_iter(self.0.get(type_name).and_then(|ids| Some((yes(), *ids.get(id)?)))),
            None => self.of_type(type_name).map(|(listed, entity)| (equals_text(id, listed), entity)).collect(),
        }
    }

    /// Whether the holder is a group whose name starts so, or has such a group in it.
    fn holds_group_with_prefix(&self, holder: &SymbolicUid, prefix: &str) -> Expr {
        let nested = self.of_type("Group").filter(|(id, _)| id.starts_with(prefix));
        let is_one = (holder.type_name == "Group").then(|| formula::starts_with(&holder.id, prefix));
        any(nested.map(|(_, group)| has_ancestor(group, holder)).chain(is_one))
    }

    fn is_below(&self, reference: &SymbolicUid, holder: &SymbolicUid) -> Expr {
        any(self.named_by(reference).into_iter().map(|(is_it, entity)| all([is_it, has_ancestor(entity, holder)])))
    }
}

fn has_ancestor(entity: &Entity, holder: &SymbolicUid) -> Expr {
    // Sorted, so that both sides give the same formula.
    let mut ancestors: Vec<_> = entity.ancestors().collect();
    ancestors.sort();
    any(ancestors.into_iter().map(|ancestor| SymbolicUid::of(ancestor).is(holder)))
}

impl ModelEntities<'_> {
    pub(crate) fn is_in(&self, reference: &SymbolicUid, holder: &SymbolicUid) -> Modelled<Expr> {
        if reference.type_name == "Path"
            && holder.type_name == "Path"
            && reference.portable().or(holder.portable()).is_some()
        {
            return reference.is_in_portable(holder);
        }
        if holder.portable().is_some() {
            let may_be_in_it = self.may_have_path_as_parent(reference);
            return if may_be_in_it {
                Err("an entity that is no path may have a `Path` as its parent".to_owned())
            } else {
                Ok(no())
            };
        }
        let is_below = if reference.type_name == "Path" {
            if holder.type_name == "Path" { is_in_folder(&reference.id, &holder.id)? } else { no() }
        } else if reference.type_name == ANY_MEMBER {
            self.listed.holds_group_with_prefix(holder, formula::text(&reference.id).unwrap_or_default())
        } else {
            let own = self.own_named_by(reference)?;
            let as_own = some(own, |(is_it, own)| Ok(all([is_it, self.is_own_below(own, holder)?])))?;
            any([as_own, self.listed.is_below(reference, holder)])
        };
        Ok(any([reference.is(holder), is_below]))
    }

    fn may_have_path_as_parent(&self, reference: &SymbolicUid) -> bool {
        let mut own =
            self.own.iter().filter(|own| own.reference.type_name == reference.type_name).flat_map(|own| &own.parents);
        let mut listed = self.listed.0.values().flat_map(BTreeMap::values).flat_map(|entity| entity.ancestors());
        own.any(|(_, parent)| parent.type_name == "Path")
            || listed.any(|parent| parent.entity_type().to_smolstr() == "Path")
    }

    fn own_named_by(&self, reference: &SymbolicUid) -> Modelled<Vec<(Expr, &CallEntity)>> {
        if let Some(own) = self.own.iter().find(|own| own.reference == *reference) {
            return Ok(vec![(yes(), own)]);
        }
        if self.token.is_some() && reference.type_name == "Agent" {
            return Err("it asks about an agent by name, which may or may not be in a token's chain".to_owned());
        }
        let candidates = self.own.iter().map(|own| (all([own.is_there.clone(), own.reference.is(reference)]), *own));
        Ok(candidates.filter(|(is_it, _)| !formula::is(is_it, false)).collect())
    }

    fn is_own_below(&self, own: &CallEntity, holder: &SymbolicUid) -> Modelled<Expr> {
        // A mail address is in the host of its domain, and so in all that this is in.
        let mut hosts = [&own.reference].into_iter().chain(own.parents.iter().map(|(_, parent)| parent));
        let in_domain = match hosts.find(|host| host.type_name == "Host") {
            Some(host) if holder.type_name == "Host" => is_in_domain(&host.id, &holder.id)?,
            Some(host) => some(self.listed.of_type("Host"), |(domain, listed)| {
                Ok(all([has_ancestor(listed, holder), is_in_domain(&host.id, &Expr::val(domain))?]))
            })?,
            None => no(),
        };
        let by_parent = own.parents.iter().map(|(is_parent, parent)| {
            all([is_parent.clone(), any([parent.is(holder), self.listed.is_below(parent, holder)])])
        });
        let by_token = own.groups.iter().flat_map(|groups| {
            let has = |group| Expr::contains(groups.clone(), group);
            let nested = self.listed.of_type("Group");
            let nested = nested.map(move |(id, group)| all([has(Expr::val(id)), has_ancestor(group, holder)]));
            nested.chain((holder.type_name == "Group").then(|| has(holder.id.clone())))
        });
        Ok(any(by_parent.chain(by_token).chain([in_domain])))
    }

    /// Whether the entity has the attribute, and its value if so.
    pub(crate) fn attribute(&self, reference: &SymbolicUid, name: &str) -> Modelled<(Expr, Symbolic)> {
        if let Some(portable) = reference.portable() {
            let is_known = self.known_folders.iter().find(|(base, _)| *base == portable.base);
            return match (name, is_known) {
                (ABSOLUTE_PATH, _) => Ok((yes(), Symbolic::Entity(reference.clone()))),
                (IS_KNOWN, Some((_, is_known))) => Ok((yes(), Symbolic::Term(is_known.clone()))),
                _ => Err(format!("it reads the `{name}` of a path from `.` or `~`")),
            };
        }
        let of_own =
            |own: &CallEntity| own.attributes.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
        if let ("Path", Some(id)) = (reference.type_name.as_str(), formula::text(&reference.id)) {
            return Ok(found(Vec::from_iter(of_own(&CallEntity::path(id)).map(|value| (yes(), value)))));
        }
        let is_given =
            self.own.iter().any(|own| own.reference.type_name == reference.type_name && of_own(own).is_some());
        let may_be_given = is_given || (reference.type_name == "Agent" && name == "owner");
        let mut cases = Vec::new();
        for (is_it, own) in if may_be_given { self.own_named_by(reference)? } else { Vec::new() } {
            let value = Symbolic::Cases(Vec::from_iter(of_own(own).map(|value| (is_it, value))));
            cases.extend(value.cases().into_iter().map(|(condition, value)| (condition, value.clone())));
        }
        let is_left = not(any(cases.iter().map(|(condition, _)| condition.clone())));
        for (is_it, entity) in self.listed.named_by(reference) {
            cases.extend(entity.get(name).and_then(stored).map(|value| (all([is_left.clone(), is_it]), value)));
        }
        Ok(found(cases))
    }

    pub(crate) fn tag(&self, reference: &SymbolicUid, name: &Expr) -> Modelled<(Expr, Symbolic)> {
        if let Some(variables) = self.token.filter(|_| reference.type_name == CLAIMS) {
            let name = formula::text(name).ok_or("it reads a claim whose name is not written out")?;
            let values = Symbolic::Set(variables.texts(VariableKey::Claim(name.to_owned())));
            return Ok((variables.flag(VariableKey::HasClaim(name.to_owned())), values));
        }
        let cases = self.listed.named_by(reference).into_iter().flat_map(|(is_it, entity)| {
            let is_named = move |tag: &str| all([is_it.clone(), equals_text(name, tag)]);
            entity.tags().filter_map(move |(tag, value)| Some((is_named(tag), stored(value)?)))
        });
        Ok(found(cases.collect()))
    }
}

fn found(cases: Vec<(Expr, Symbolic)>) -> (Expr, Symbolic) {
    (any(cases.iter().map(|(is_it, _)| is_it.clone())), Symbolic::Cases(cases))
}

fn stored(value: &PartialValue) -> Option<Symbolic> {
    match value {
        PartialValue::Value(value) => Some(value.into()),
        PartialValue::Residual(_) => None,
    }
}

/// Whether a normal path is below another.
pub(crate) fn is_in_folder(inner: &Expr, outer: &Expr) -> Modelled<Expr> {
    match (formula::text(inner), formula::text(outer)) {
        (Some(inner), _) => Ok(any(path::ancestors(inner).map(|folder| equals_text(outer, folder)))),
        (_, Some("/")) => Ok(not(equals_text(inner, "/"))),
        (_, Some(folder)) => Ok(formula::starts_with(inner, &format!("{folder}/"))),
        _ if inner == outer => Ok(no()),
        _ => Err("it compares two paths of which neither is written out".to_owned()),
    }
}

fn is_in_domain(inner: &Expr, outer: &Expr) -> Modelled<Expr> {
    match formula::text(outer) {
        Some(address) if address.parse::<std::net::IpAddr>().is_ok() => Ok(no()),
        Some(domain) => Ok(formula::ends_with(inner, &format!(".{domain}"))),
        None if inner == outer => Ok(no()),
        None => Err("it compares two hosts of which neither is written out".to_owned()),
    }
}
