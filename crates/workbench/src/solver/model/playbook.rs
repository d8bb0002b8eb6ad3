//! `context.playbook`. A call is a step of one of the playbooks that call its tool, or of none.

use toolgate_core::catalog::Action;
use toolgate_core::cedar::Expr;
use toolgate_core::policy::playbook::CompiledPlaybook;

use super::value::Symbolic;
use super::variables::{Choice, VariableKey};
use super::{SideModel, SymbolicCall};
use crate::solver::formula::{all, not, yes};
use crate::solver::side::Side;

impl Side {
    /// The playbooks with a step that calls the action.
    pub(crate) fn playbooks_calling<'a>(&'a self, action: &'a Action) -> impl Iterator<Item = &'a CompiledPlaybook> {
        self.rulebook.playbooks().map(|playbook| &**playbook).filter(|playbook| playbook.calls(&action.id))
    }

    /// Whether this side has the playbook, with just these steps.
    pub(crate) fn has_playbook(&self, playbook: &CompiledPlaybook) -> bool {
        self.rulebook.playbook(&playbook.action.id).is_some_and(|own| own.version == playbook.version)
    }
}

impl SideModel<'_> {
    /// The steps' conditions and arguments are not modelled, so a step may be any call of its tool.
    /// What a side permits inside a playbook says nothing for one that has the same name and other steps.
    pub(super) fn playbook(&self) -> Symbolic {
        let (mut cases, mut is_in_none) = (Vec::new(), yes());
        for playbook in self.call.new.playbooks_calling(self.call.action) {
            let is_in_it = self.call.variables.flag(VariableKey::Playbook(playbook.action.id.clone()));
            let name = if self.side.has_playbook(playbook) { playbook.action.id.as_str() } else { "" };
            cases.push((all([is_in_none.clone(), is_in_it.clone()]), Symbolic::Term(Expr::val(name))));
            is_in_none = all([is_in_none, not(is_in_it)]);
        }
        cases.push((is_in_none, Symbolic::Term(Expr::val(""))));
        Symbolic::Cases(cases)
    }
}

impl SymbolicCall<'_> {
    /// The playbook that the solver made the call a step of.
    pub(crate) fn chosen_playbook(&self, choice: &Choice) -> Option<&CompiledPlaybook> {
        let is_chosen =
            |it: &&CompiledPlaybook| choice.flag(&VariableKey::Playbook(it.action.id.clone())) == Some(true);
        self.new.playbooks_calling(self.action).find(is_chosen)
    }
}
