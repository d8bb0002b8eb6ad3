//! Ids that differ only in case, under which a resource is judged too. The solver cannot fold case itself.

use toolgate_core::catalog::Action;
use toolgate_core::cedar::{Expr, PatternElem};
use toolgate_core::policy::rules::entity_literals;
use toolgate_core::text::fold_case;

use super::facts::ComparedLiterals;
use super::value::Symbolic;
use super::variables::VariableKey;
use super::{BoundResource, SymbolicCall};
use crate::solver::formula::{self, all, any, equals_text, no, not};
use crate::solver::side::Side;

impl SymbolicCall<'_> {
    /// Whether the resource may be a known id that the argument spells in another case.
    pub(super) fn may_be_respelled(
        &self,
        bound: &BoundResource<'_>,
        argument: &Symbolic,
        mentions: &ComparedLiterals,
    ) -> Expr {
        if !self.judges().any(|judge| judge.action.ignores_case_of(bound.type_name)) {
            return no();
        }
        let id = self.variables.text(VariableKey::Id(bound.slot.clone()));
        let terms = argument.cases().into_iter().filter_map(|(is_it, value)| match value {
            Symbolic::Term(term) => Some((is_it, term)),
            _ => None,
        });
        let terms: Vec<_> = terms.collect();
        let known = self.judges().flat_map(|judge| judge.side.rulebook.spellings().of_type(bound.type_name));
        any(known.map(|known| {
            let unlike = terms.iter().map(|(is_it, term)| all([is_it.clone(), is_unlike(term, known, mentions)]));
            all([equals_text(&id, known), not(any(unlike))])
        }))
    }
}

/// Whether the text passes one of the formula's tests that no spelling of the id would.
fn is_unlike(term: &Expr, id: &str, mentions: &ComparedLiterals) -> Expr {
    let id = fold_case(id);
    let texts = mentions.texts(term).filter(|text| fold_case(text) != id).map(|text| equals_text(term, text));
    let patterns = mentions.patterns(term).filter(|pattern| {
        let folded = pattern.get_elems().iter().flat_map(|element| match element {
            PatternElem::Char(letter) => formula::characters(&fold_case(&letter.to_string())).collect(),
            PatternElem::Wildcard => vec![PatternElem::Wildcard],
        });
        !folded.collect::<toolgate_core::cedar::Pattern>().wildcard_match(&id)
    });
    any(texts.chain(patterns.map(|pattern| formula::like(term, pattern.clone()))))
}

impl Side {
    /// A rule here names an id that the other side also judges under another spelling, and this side does not.
    pub(in crate::solver) fn unmodelled_spelling(&self, action: &Action, other: &Self) -> Option<String> {
        let rules = self.rules_for(action);
        let mut named = rules.iter().flat_map(|rule| entity_literals(rule.policy.condition_ref()));
        let respelled = named.find_map(|(uid, _)| {
            let (type_name, id) = (uid.entity_type().to_string(), uid.eid().as_ref());
            let is_bound = action.bindings.iter().any(|(_, binding)| {
                let mut types =
                    [&binding.entity_type].into_iter().chain(binding.parent.iter().map(|it| &it.entity_type));
                binding.sql.is_none() && !binding.case_sensitive && types.any(|name| name.as_str() == type_name)
            });
            let is_bound = is_bound || action.ignores_case_of(&type_name);
            let is_lost = |known: &&str| self.rulebook.spellings().others(&type_name, id).all(|ours| ours != *known);
            let lost = other.rulebook.spellings().others(&type_name, id).find(is_lost).filter(|_| is_bound)?;
            Some(format!("`{uid}` differs only in case from `{lost}`, and the server may take them for the same"))
        });
        respelled.or_else(|| self.unmodelled_sql_name(action, other))
    }
}
