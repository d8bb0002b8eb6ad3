//! Walks the syntax tree, and follows the working folder and the variables through it.

use std::rc::Rc;

use brush_parser::ast::{
    AndOr, AndOrList, CaseClauseCommand, CaseItemPostAction, Command, CompoundCommand, CompoundList, CompoundListItem,
    ExtendedTestExpr, FunctionDefinition, IfClauseCommand, Pipeline, RedirectList, SeparatorOperator,
};

use super::command::CommandInput;
use super::parser::{Script, SourceWord, parse};
use super::variables::BranchState;
use super::word::Word;
use super::{CommandAnalyzer, Folders, MAX_STEPS};

const MAX_DEPTH: usize = 64;

/// The folders that the shell may be in after a statement succeeds, and after it fails.
pub(super) struct FoldersAfter {
    pub success: Folders,
    pub failure: Folders,
}

impl FoldersAfter {
    pub(crate) fn staying(at: &Folders) -> Self {
        Self { success: at.clone(), failure: at.clone() }
    }
}

/// The shell's state after a statement succeeds, and after it fails.
pub(super) struct StatesAfter {
    pub success: BranchState,
    pub failure: BranchState,
}

impl StatesAfter {
    pub(crate) fn of(state: BranchState) -> Self {
        Self { success: state.clone(), failure: state }
    }

    pub(super) fn either(self) -> BranchState {
        self.success.join(&self.failure)
    }
}

impl CommandAnalyzer<'_> {
    /// Judges a script of which no variable is known at its start.
    pub(super) fn script(&mut self, source: &str, at: &Folders) -> FoldersAfter {
        let parsed = parse(source, MAX_STEPS.saturating_sub(self.steps));
        self.step(parsed.steps);
        // Bash drops the first, and uses the others as marks of its own.
        if source.contains(['\0', '\x01', '\x7f']) || (parsed.needs_bash && self.shell.may_be_posix) {
            self.unreadable(source);
        }
        self.shell.longest_script = self.shell.longest_script.max(source.len());
        let outer_jumps = self.shell.jumps.take();
        let StatesAfter { success, failure } = self.lines(&parsed.script, source, BranchState::new(at));
        self.shell.jumps = outer_jumps;
        FoldersAfter { success: Rc::unwrap_or_clone(success.folders), failure: Rc::unwrap_or_clone(failure.folders) }
    }

    pub(super) fn lines(&mut self, script: &Script, source: &str, state: BranchState) -> StatesAfter {
        let mut outcome = StatesAfter::of(state);
        for line in &script.lines {
            outcome = self.list(script, line, outcome.either());
            // After some errors, Bash gives up the line and goes on with the next.
            if let Some(jumps) = self.shell.jumps.take() {
                outcome = StatesAfter::of(outcome.either().join(&jumps));
            }
        }
        if script.is_cut {
            self.unreadable(source);
        }
        outcome
    }

    pub(super) fn in_subshell(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer_jumps = self.shell.jumps.take();
        walk(self);
        self.shell.jumps = outer_jumps;
    }

    /// The word behind a stand-in. There is none if the grammar took a keyword for a word.
    pub(super) fn source_word<'s>(&mut self, script: &'s Script, stand_in: &str) -> Option<&'s SourceWord> {
        let word = script.word(stand_in);
        if word.is_none() {
            self.unreadable(stand_in);
        }
        word
    }

    pub(super) fn list(&mut self, script: &Script, list: &CompoundList, state: BranchState) -> StatesAfter {
        let mut outcome = StatesAfter::of(state);
        for CompoundListItem(and_or, separator) in &list.0 {
            let state = outcome.either();
            outcome = match separator {
                SeparatorOperator::Sequence => self.and_or(script, and_or, state),
                SeparatorOperator::Async => {
                    self.in_subshell(|reader| drop(reader.and_or(script, and_or, state.clone())));
                    StatesAfter::of(state)
                }
            };
        }
        outcome
    }

    fn and_or(&mut self, script: &Script, list: &AndOrList, state: BranchState) -> StatesAfter {
        let mut outcome = self.pipeline(script, &list.first, state);
        for next in &list.additional {
            outcome = match next {
                AndOr::And(pipeline) => {
                    let second = self.pipeline(script, pipeline, outcome.success);
                    StatesAfter { success: second.success, failure: outcome.failure.join(&second.failure) }
                }
                AndOr::Or(pipeline) => {
                    let second = self.pipeline(script, pipeline, outcome.failure);
                    StatesAfter { success: outcome.success.join(&second.success), failure: second.failure }
                }
            };
        }
        outcome
    }

    fn pipeline(&mut self, script: &Script, pipeline: &Pipeline, state: BranchState) -> StatesAfter {
        if pipeline.timed.is_some() {
            self.run(&[Word::plain("time")], CommandInput::default().setting(&state.folders));
        }
        let outcome = match pipeline.seq.split_last() {
            None => StatesAfter::of(state),
            Some((only, [])) => self.command(script, only, state, false),
            Some((last, others)) => {
                for (position, command) in others.iter().enumerate() {
                    self.in_subshell(|reader| drop(reader.command(script, command, state.clone(), position > 0)));
                }
                // zsh runs the last command itself, and Bash in a subshell.
                StatesAfter::of(self.command(script, last, state.clone(), true).either().join(&state))
            }
        };
        if pipeline.bang { StatesAfter { success: outcome.failure, failure: outcome.success } } else { outcome }
    }

    fn command(&mut self, script: &Script, command: &Command, mut state: BranchState, is_piped: bool) -> StatesAfter {
        // The folders are copied for each command.
        let work = 1 + state.folders.iter().flatten().map(String::len).sum::<usize>() / 1024;
        if !self.step(if self.depth < MAX_DEPTH { work } else { MAX_STEPS }) {
            return StatesAfter::of(state);
        }
        self.depth += 1;
        let outcome = match command {
            Command::Simple(simple) => self.simple_command(script, simple, state, is_piped),
            Command::Compound(compound, redirects) => {
                StatesAfter::of(self.redirected(script, compound, redirects.as_ref(), state))
            }
            Command::Function(definition) => {
                self.function(script, definition, &state);
                StatesAfter::of(state)
            }
            Command::ExtendedTest(test, redirects) => {
                self.redirect_all(script, redirects.as_ref(), &mut state);
                let before = state.clone();
                match &test.expr {
                    ExtendedTestExpr::UnaryTest(_, word) => self.expand_for_effects(script, &word.value, &mut state),
                    _ => self.unreadable("[["),
                }
                StatesAfter::of(if redirects.is_some() { state.join(&before) } else { state })
            }
        };
        self.depth -= 1;
        outcome
    }

    /// Judges a word whose value is not used.
    pub(super) fn expand_for_effects(&mut self, script: &Script, stand_in: &str, state: &mut BranchState) {
        if let Some(word) = self.source_word(script, stand_in) {
            self.pieces(&word.parts, &word.source, state);
        }
    }

    fn redirected(
        &mut self,
        script: &Script,
        compound: &CompoundCommand,
        redirects: Option<&RedirectList>,
        mut state: BranchState,
    ) -> BranchState {
        self.redirect_all(script, redirects, &mut state);
        let after = self.compound(script, compound, state.clone());
        // If a redirection fails, the command does not run.
        if redirects.is_some() { after.join(&state) } else { after }
    }

    fn compound(&mut self, script: &Script, compound: &CompoundCommand, state: BranchState) -> BranchState {
        match compound {
            CompoundCommand::BraceGroup(group) => return self.list(script, &group.list, state).either(),
            CompoundCommand::IfClause(clause) => return self.if_clause(script, clause, state),
            CompoundCommand::CaseClause(clause) => return self.case_clause(script, clause, state),
            CompoundCommand::ForClause(clause) => return self.for_loop(script, clause, state),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                return self.while_loop(script, clause, state);
            }
            CompoundCommand::Subshell(subshell) => {
                self.in_subshell(|reader| drop(reader.list(script, &subshell.list, state.clone())));
            }
            CompoundCommand::Coprocess(coprocess) => {
                // It assigns variables, and later commands can write to its input.
                self.unreadable("coproc");
                self.in_subshell(|reader| drop(reader.command(script, &coprocess.body, state.clone(), false)));
            }
            // The tokenizer hands these over in another form.
            CompoundCommand::Arithmetic(_) | CompoundCommand::ArithmeticForClause(_) => self.unreadable("(("),
        }
        state
    }

    fn if_clause(&mut self, script: &Script, clause: &IfClauseCommand, state: BranchState) -> BranchState {
        let mut tested = self.list(script, &clause.condition, state);
        let mut after = self.list(script, &clause.then, tested.success).either();
        for branch in clause.elses.iter().flatten() {
            let Some(condition) = &branch.condition else {
                return after.join(&self.list(script, &branch.body, tested.failure).either());
            };
            tested = self.list(script, condition, tested.failure);
            after = after.join(&self.list(script, &branch.body, tested.success).either());
        }
        after.join(&tested.failure)
    }

    fn case_clause(&mut self, script: &Script, clause: &CaseClauseCommand, mut state: BranchState) -> BranchState {
        self.expand_for_effects(script, &clause.value.value, &mut state);
        let mut after = state.clone();
        for item in &clause.cases {
            for pattern in &item.patterns {
                self.expand_for_effects(script, &pattern.value, &mut state);
            }
            after = after.join(&state);
            let Some(body) = &item.cmd else { continue };
            let ended = self.list(script, body, state.clone()).either();
            after = after.join(&ended);
            if !matches!(item.post_action, CaseItemPostAction::ExitCase) {
                state = state.join(&ended);
            }
        }
        after
    }

    /// The body runs later, wherever the shell then is, and may change any variable or stand in for any program.
    fn function(&mut self, script: &Script, definition: &FunctionDefinition, state: &BranchState) {
        self.shell.is_opaque = true;
        match script.word(&definition.fname.value).and_then(SourceWord::as_bare) {
            Some("cd" | "pushd" | "chdir") | None => self.unreadable("function"),
            Some(name) => drop(self.shell.functions.insert(name.to_owned())),
        }
        let mut anywhere = state.clone();
        anywhere.add_folders([None]);
        let changes = self.shell.folder_changes;
        let (body, redirects) = (&definition.body.0, definition.body.1.as_ref());
        self.in_subshell(|reader| drop(reader.redirected(script, body, redirects, anywhere)));
        self.shell.functions_change_folder |= self.shell.folder_changes != changes;
    }
}
