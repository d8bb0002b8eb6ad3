//! Loops. A loop over literal words is analysed once for each word.
//! Any other is analysed until a further iteration could show nothing new.

use brush_parser::ast::{CompoundList, ForClauseCommand as ForClause, WhileOrUntilClauseCommand as WhileClause};

use super::parser::{Script, SourcePart, is_name};
use super::variables::{BranchState, ShellValue, is_owned_by_the_shell};
use super::word::WordKind;
use super::{CommandAnalyzer, MAX_STEPS};

/// A `for` is followed word by word only this far. For the words that are left, its variable is unknown.
const MAX_UNROLLING_STEPS: usize = MAX_STEPS / 4;
const MAX_UNROLLED_EFFECTS: usize = 400;
/// Each program is judged with a copy of the command.
const MAX_UNROLLED_BYTES: usize = 2 << 20;
const MAX_PATTERN_BYTES: usize = 1024;

/// One value of a `for` loop's variable.
struct LoopIteration {
    value: Option<ShellValue>,
    /// Whether the body runs exactly once with it.
    is_certain: bool,
}

const UNKNOWN_TURNS: LoopIteration = LoopIteration { value: None, is_certain: false };

impl CommandAnalyzer<'_> {
    pub(super) fn while_loop(&mut self, script: &Script, clause: &WhileClause, state: BranchState) -> BranchState {
        self.in_loop(|reader| {
            reader.repeat(state, |reader, state| {
                let tested = reader.list(script, &clause.0, state).either();
                reader.body(script, &clause.1.list, tested.clone()).join(&tested)
            })
        })
    }

    pub(super) fn for_loop(&mut self, script: &Script, clause: &ForClause, mut state: BranchState) -> BranchState {
        let Some(head) = self.source_word(script, &clause.variable_name) else { return state };
        let turns = self.turns(script, clause, &mut state);
        if let [SourcePart::Arithmetic(parts)] = head.parts.as_slice() {
            return self.in_loop(|reader| reader.counting_loop(script, parts, &clause.body.list, state));
        }
        let name = head.as_bare().filter(|name| is_name(name)).unwrap_or_else(|| {
            self.unreadable(&head.source);
            ""
        });
        self.assign(name, None, &state.folders);
        self.in_loop(|reader| {
            for turn in &turns {
                let is_followed = !is_owned_by_the_shell(name) && reader.may_unroll();
                let LoopIteration { value, is_certain } = if is_followed { turn } else { &UNKNOWN_TURNS };
                let walk = |reader: &mut Self, mut state: BranchState| {
                    state.set(name, value.clone());
                    reader.body(script, &clause.body.list, state)
                };
                state = if *is_certain { walk(reader, state) } else { reader.repeat(state, walk) };
                if !is_followed {
                    break;
                }
            }
            state
        })
    }

    fn counting_loop(
        &mut self,
        script: &Script,
        head: &[SourcePart],
        body: &CompoundList,
        mut state: BranchState,
    ) -> BranchState {
        let pieces = self.pieces(head, "for", &mut state);
        self.start_counting(&pieces, "for", &mut state);
        self.repeat(state, |reader, state| {
            let mut state = reader.body(script, body, state);
            // The test and the step run again, on what the body has left in their variables.
            let pieces = reader.pieces(head, "for", &mut state);
            reader.evaluate(&pieces, "for", &mut state);
            state
        })
    }

    /// The values that a `for` gives its variable.
    fn turns(&mut self, script: &Script, clause: &ForClause, state: &mut BranchState) -> Vec<LoopIteration> {
        let Some(words) = &clause.values else { return vec![UNKNOWN_TURNS] };
        let mut turns = Vec::new();
        for word in words {
            let Some(word) = self.source_word(script, &word.value) else { continue };
            let expansion = self.expand(word, state);
            for word in expansion.words.iter().chain(&expansion.unsplit) {
                let text = || word.text.as_str().into();
                let value = match word.kind {
                    WordKind::Plain => Some(ShellValue::Text(text())),
                    WordKind::Pattern if !expansion.has_derived_name && word.text.len() <= MAX_PATTERN_BYTES => {
                        Some(ShellValue::Match { pattern: text(), folders: state.folders.clone() })
                    }
                    _ => None,
                };
                let is_certain = word.kind == WordKind::Plain && expansion.unsplit.is_none();
                turns.push(LoopIteration { value, is_certain });
            }
        }
        turns
    }

    fn may_unroll(&self) -> bool {
        let programs = self.effects.programs.len();
        self.steps < MAX_UNROLLING_STEPS
            && programs + self.effects.touched.len() < MAX_UNROLLED_EFFECTS
            && programs * self.shell.longest_script < MAX_UNROLLED_BYTES
    }

    /// Keeps the jumps before a loop out of it. Its own are handed on, since `break 2` also leaves the loop around it.
    fn in_loop(&mut self, walk: impl FnOnce(&mut Self) -> BranchState) -> BranchState {
        let earlier_jumps = self.shell.jumps.take();
        let after = walk(self);
        if let Some(earlier_jumps) = earlier_jumps {
            self.shell.may_jump_from(&earlier_jumps);
        }
        after
    }

    /// Walks a loop's body once. The loop may have been left at any `break` or `continue` so far.
    fn body(&mut self, script: &Script, body: &CompoundList, state: BranchState) -> BranchState {
        let after = self.list(script, body, state).either();
        self.shell.with_jumps(after)
    }

    /// Walks what runs any number of times.
    fn repeat(&mut self, mut state: BranchState, walk: impl Fn(&mut Self, BranchState) -> BranchState) -> BranchState {
        let shell = |reader: &Self| (reader.shell.is_opaque, reader.shell.functions.len());
        loop {
            let shell_before = shell(self);
            let mut next = walk(self, state.clone()).join(&state);
            let has_moved = next.folders != state.folders && !state.folders.contains(&None);
            let is_stable = !has_moved && next.has_the_variables_of(&state) && shell(self) == shell_before;
            if is_stable || !self.step(1) {
                return next;
            }
            next.add_folders(has_moved.then_some(None));
            state = next;
        }
    }
}
