//! Constraints that every real call meets, for the solver. A false one could hide a counterexample.

use std::collections::{BTreeSet, HashMap};

use toolgate_core::catalog::InputType;
use toolgate_core::cedar::{BinaryOp, Expr, ExprKind, Pattern, PatternElem};
use toolgate_core::config::Binding;
use toolgate_core::json::Json;
use toolgate_core::policy::shape::PRIVATE_ENDINGS;

use super::arguments::{constant, has_unclear_null, prefixes, rewritings};
use super::value::Symbolic;
use super::variables::{ArgumentPath, ResourceSlot, VariableKey, View};
use super::{BoundResource, SideModel, SymbolicCall, field_at};
use crate::solver::formula::{
    self, all, any, at_most, between, ends_with, equal, equals_text, extension, has_pieces, holds, implies, no, not,
    starts_with, yes,
};
use crate::solver::side::SymbolicCaller;

/// The texts and patterns that a formula compares each variable with. Only facts about those matter.
#[derive(Default)]
pub(crate) struct ComparedLiterals {
    texts: HashMap<Expr, BTreeSet<String>>,
    patterns: HashMap<Expr, Vec<Pattern>>,
}

impl ComparedLiterals {
    pub(crate) fn of(goal: &Expr) -> Self {
        let mut mentions = Self::default();
        for part in goal.subexpressions() {
            match part.expr_kind() {
                ExprKind::BinaryApp { op: BinaryOp::Eq | BinaryOp::Contains, arg1, arg2 } => {
                    for (term, other) in [(arg1, arg2), (arg2, arg1)] {
                        if let Some(text) = formula::text(other) {
                            mentions.texts.entry(Expr::clone(term)).or_default().insert(text.to_owned());
                        }
                    }
                }
                ExprKind::Like { expr, pattern } => {
                    mentions.patterns.entry(Expr::clone(expr)).or_default().push(pattern.clone())
                }
                _ => {}
            }
        }
        mentions
    }

    pub(crate) fn texts(&self, term: &Expr) -> impl Iterator<Item = &str> + use<'_> {
        self.texts.get(term).into_iter().flatten().map(String::as_str)
    }

    pub(crate) fn patterns(&self, term: &Expr) -> impl Iterator<Item = &Pattern> + use<'_> {
        self.patterns.get(term).into_iter().flatten()
    }
}

impl SymbolicCall<'_> {
    pub(crate) fn facts(&self, goal: &Expr) -> Expr {
        let mentions = ComparedLiterals::of(goal);
        let mut facts = Vec::from_iter((*self.who == SymbolicCaller::Token).then(|| self.facts_of_token()));
        for judge in self.judges() {
            facts.extend(judge.bound().iter().map(|bound| judge.facts_of_binding(bound, &mentions)));
        }
        facts.push(self.facts_of_nesting(&mentions));
        for (key, term) in self.variables.all() {
            facts.push(match &key {
                VariableKey::Argument(place, View::Shared) => {
                    implies(self.is_reached(place), self.facts_of_argument(place, &term))
                }
                VariableKey::Run("calls" | "writes" | "bytes_out" | "repeats" | "seconds") => {
                    at_most(&Expr::val(0), &term)
                }
                VariableKey::Position(slot, _) => self.facts_of_position(slot, &term, &mentions),
                VariableKey::Now => self.facts_of_time(&term),
                VariableKey::Findings => self.facts_of_findings(&term),
                VariableKey::Keys => self.facts_of_keys(&term, &mentions),
                VariableKey::OldLabels => self.facts_of_labels(&term, &mentions),
                _ => yes(),
            });
        }
        facts.extend(self.local_time_model(goal, &mentions).map(|time| time.facts()));
        all(facts)
    }

    pub(super) fn is_reached(&self, place: &ArgumentPath) -> Expr {
        all(prefixes(place).map(|part| self.given(&part)))
    }

    fn facts_of_argument(&self, place: &ArgumentPath, term: &Expr) -> Expr {
        let Some(value) = field_at(&self.action.input, place).map(|field| &field.value) else { return yes() };
        if !self.schema.declares(place, value) || !rewritings(self.action, place).is_empty() {
            return yes();
        }
        let is_choice = self.schema.choices(place).filter(|_| *value == InputType::String).map(|choices| {
            let choices = choices.iter().filter_map(|choice| constant(value, &Json::from(choice))?.term().ok());
            any(choices.map(|choice| equal(term, &choice)))
        });
        let is_within = match value {
            InputType::Long => {
                let (least, most) = self.schema.bounds(place, 0);
                between(term, least.unwrap_or(i64::MIN), most.unwrap_or(i64::MAX))
            }
            InputType::Decimal => {
                let (least, most) = self.schema.bounds(place, 4);
                let is_above = least.map(|least| formula::decimal_at_least(term, least));
                all(is_above.into_iter().chain(most.map(|most| formula::decimal_at_most(term, most))))
            }
            _ => yes(),
        };
        all(is_choice.into_iter().chain([is_within]))
    }

    fn facts_of_time(&self, now: &Expr) -> Expr {
        let day = |date: &str| extension("datetime", vec![Expr::val(date)]);
        let since = extension("toMilliseconds", vec![extension("durationSince", vec![now.clone(), day("1970-01-01")])]);
        let instant = self.variables.of_type(VariableKey::Instant, "Long");
        // The bounds come first, so that the subtraction cannot overflow.
        all([at_most(&day("0000-01-01"), now), at_most(now, &day("9999-12-31")), equal(&instant, &since)])
    }

    /// An argument that is given is among the keys, and a tool that takes no others has no others.
    fn facts_of_keys(&self, keys: &Expr, mentions: &ComparedLiterals) -> Expr {
        let input = &self.action.input;
        all(mentions.texts(keys).map(|key| {
            let is_there = Expr::contains(keys.clone(), Expr::val(key));
            let is_below = |name: &String| key.strip_prefix(name.as_str()).is_some_and(|rest| rest.starts_with('.'));
            match input.fields.contains_key(key) {
                true => implies(self.given(&vec![key.to_owned()]), is_there),
                false if input.open || input.fields.keys().any(is_below) => yes(),
                false => not(is_there),
            }
        }))
    }

    fn facts_of_labels(&self, old: &Expr, mentions: &ComparedLiterals) -> Expr {
        let new = self.variables.texts(VariableKey::Run("labels"));
        let (lost, gained) = (&self.drift.lost, &self.drift.gained);
        let labels = mentions.texts(old).chain(mentions.texts(&new));
        all(labels.flat_map(|label| {
            let [had, has] = [old, &new].map(|labels| Expr::contains(labels.clone(), Expr::val(label)));
            let kept = if lost.contains(label) { yes() } else { implies(had.clone(), has.clone()) };
            [kept, if gained.contains(label) { yes() } else { implies(has, had) }]
        }))
    }

    /// The constraints that a resource's id puts on its attributes.
    fn facts_of_resource(&self, bound: &BoundResource<'_>, slot: &ResourceSlot, mentions: &ComparedLiterals) -> Expr {
        let Some(id) = self.variables.used(&VariableKey::Id(slot.clone())) else { return yes() };
        let attribute = |name| self.variables.used(&VariableKey::Attribute(slot.clone(), name));
        match (bound.type_name, bound.binding) {
            ("Path", _) => all([is_normal_path(&id)]
                .into_iter()
                .chain(attribute("name").map(|name| facts_of_name(&id, &name, mentions)))
                .chain(attribute("extension").map(|extension| facts_of_extension(&id, &extension, mentions)))),
            ("Host", _) => all(attribute("port")
                .map(|port| between(&port, 0, u16::MAX.into()))
                .into_iter()
                .chain(attribute("private").map(|private| facts_of_privacy(&id, &private, mentions)))),
            ("Uri", _) => all(attribute("scheme").iter().flat_map(|scheme| {
                let named = mentions.texts(scheme).filter(|text| !text.is_empty() && !text.contains(':'));
                named.map(|text| equal(&equals_text(scheme, text), &starts_with(&id, &format!("{text}:"))))
            })),
            (_, Some((_, binding))) if binding.sql.is_none() => {
                facts_of_own(&id, self.variables.used(&VariableKey::Parent(slot.clone())).as_ref(), binding, mentions)
            }
            _ => yes(),
        }
    }
}

impl SideModel<'_> {
    /// The host of a network request has the name, scheme and port that its arguments give.
    fn facts_of_net_host(&self, bound: &BoundResource<'_>) -> Vec<Expr> {
        let attribute = |name| (name, VariableKey::Attribute(bound.slot.clone(), name));
        let pairs = [("host", VariableKey::Id(bound.slot.clone())), attribute("scheme"), attribute("port")];
        let equalities = pairs.into_iter().filter_map(|(argument, key)| {
            let of_host = Symbolic::Term(self.call.variables.used(&key)?);
            self.argument_if_read(argument)?.1.equals(&of_host).ok()
        });
        equalities.collect()
    }

    fn facts_of_binding(&self, bound: &BoundResource<'_>, mentions: &ComparedLiterals) -> Expr {
        let call = self.call;
        let link = ResourceSlot { view: View::Link, ..bound.slot.clone() };
        let mut facts =
            vec![call.facts_of_resource(bound, &bound.slot, mentions), call.facts_of_resource(bound, &link, mentions)];
        let Some((selector, binding)) = bound.binding else { return all(facts) };
        let Some(name) = selector.argument() else { return all(facts) };
        if self.action.is_net() {
            facts.extend(self.facts_of_net_host(bound));
        }
        let (is_named, given) = (call.named(&bound.slot), call.given(&vec![name.to_owned()]));
        let field = self.action.input.fields.get(name);
        if field.is_none_or(|field| field.default.is_none()) {
            facts.push(implies(is_named.clone(), given));
        }
        // With a second binding on the argument, it is not certain whose form policies see.
        let on_argument = self.action.bindings.iter().filter(|(other, _)| other.argument().is_none_or(|it| it == name));
        let is_alone = on_argument.count() == 1;
        let is_id = is_alone && selector.json_path().is_none() && binding.is_whole() && bound.type_name != "Host";
        if let Some((is_there, value)) = self.argument_if_read(name).filter(|_| is_id) {
            let id = Symbolic::Term(call.variables.text(VariableKey::Id(bound.slot.clone())));
            let declared = field.filter(|field| call.schema.declares(&[name.to_owned()], &field.value));
            match declared.filter(|field| !has_unclear_null(field)).map(|field| &field.value) {
                Some(InputType::String) => {
                    let is_respelled = call.may_be_respelled(bound, &value, mentions);
                    facts.extend(value.equals(&id).map(|is_id| implies(is_named.clone(), any([is_id, is_respelled]))));
                    let is_empty = value.equals(&Symbolic::Term(Expr::val("")));
                    facts.extend(is_empty.map(|is_empty| implies(is_there, any([is_named, is_empty]))));
                }
                Some(InputType::Set(item)) if **item == InputType::String => {
                    let is_respelled = call.may_be_respelled(bound, &value, mentions);
                    facts.extend(value.contains(&id).map(|holds_id| implies(is_named, any([holds_id, is_respelled]))));
                }
                _ => {}
            }
        }
        all(facts)
    }
}

pub(super) fn is_normal_path(id: &Expr) -> Expr {
    let inside = ["//", "/./", "/../"].map(|part| holds(id, part));
    let at_end = ["/", "/.", "/.."].map(|end| ends_with(id, end));
    any([equals_text(id, "/"), all([starts_with(id, "/"), not(any(inside.into_iter().chain(at_end)))])])
}

pub(super) fn facts_of_name(id: &Expr, name: &Expr, mentions: &ComparedLiterals) -> Expr {
    let exact = mentions.texts(name).filter(|text| !text.contains('/'));
    let exact = exact.map(|text| equal(&equals_text(name, text), &ends_with(id, &format!("/{text}"))));
    let matched = mentions.patterns(name).map(|pattern| {
        let is_plain = |element: &PatternElem| !matches!(element, PatternElem::Wildcard | PatternElem::Char('/'));
        let matches = formula::like(name, pattern.clone());
        match pattern.get_elems() {
            [PatternElem::Wildcard, end @ ..] if end.iter().all(is_plain) => {
                equal(&matches, &formula::like(id, pattern.clone()))
            }
            elements => {
                let last = [PatternElem::Wildcard, PatternElem::Char('/')].into_iter().chain(elements.iter().copied());
                implies(matches, formula::like(id, last.collect()))
            }
        }
    });
    all([not(holds(name, "/"))].into_iter().chain(exact).chain(matched))
}

/// The extension is lower-cased, so the id tells it, and it does not tell the id.
pub(super) fn facts_of_extension(id: &Expr, extension: &Expr, mentions: &ComparedLiterals) -> Expr {
    all(mentions.texts(extension).filter(|text| !text.is_empty()).map(|text| {
        let is_it = equals_text(extension, text);
        if text.contains(['.', '/']) || text.to_lowercase() != text {
            return not(is_it);
        }
        implies(all([ends_with(id, &format!(".{text}")), not(ends_with(id, &format!("/.{text}")))]), is_it)
    }))
}

/// A name with a dot is private by its ending alone. Addresses are learned one by one.
fn facts_of_privacy(id: &Expr, private: &Expr, mentions: &ComparedLiterals) -> Expr {
    let domains = mentions.texts(id).filter(|name| name.contains('.') && name.ends_with(char::is_alphabetic));
    let is_public = |name: &&str| !PRIVATE_ENDINGS.iter().any(|ending| format!(".{name}").ends_with(ending));
    let in_public =
        domains.filter(is_public).flat_map(|name| [equals_text(id, name), ends_with(id, &format!(".{name}"))]);
    all([
        implies(any(PRIVATE_ENDINGS.map(|ending| ends_with(id, ending))), private.clone()),
        implies(any(in_public), not(private.clone())),
    ])
}

fn facts_of_own(id: &Expr, parent: Option<&Expr>, binding: &Binding, mentions: &ComparedLiterals) -> Expr {
    let has_form = binding.template.as_ref().map(|template| {
        let pieces = template.split('{').enumerate().map(|(position, piece)| match piece.split_once('}') {
            Some((_, after)) if position > 0 => after,
            _ => piece,
        });
        has_pieces(id, &pieces.collect::<Vec<_>>())
    });
    let whole =
        binding.pattern.as_ref().filter(|pattern| pattern.whole.captures_len() == 1 && binding.template.is_none());
    let of_parent =
        binding.parent.as_ref().filter(|parent| parent.template.is_none()).and_then(|parent| parent.pattern.as_ref());
    let of_named = mentions.texts(id).map(|text| {
        let found =
            of_parent.map(|pattern| pattern.anywhere.captures(text).and_then(|found| found.get(1).or(found.get(0))));
        let follows = match (found, parent) {
            _ if whole.is_some_and(|pattern| !pattern.whole.is_match(text)) => no(),
            (Some(None), _) => no(),
            (Some(Some(found)), Some(parent)) => equals_text(parent, found.as_str()),
            _ => yes(),
        };
        implies(equals_text(id, text), follows)
    });
    all([not(equals_text(id, ""))].into_iter().chain(has_form).chain(of_named))
}
