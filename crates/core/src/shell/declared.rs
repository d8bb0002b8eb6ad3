//! The programs and wrappers that the config declares.

use super::Access::{Delete, List, Read, Write};
use super::known::{ProgramUsage, READS};
use super::options::{OptionOrder, OptionValue, ParsedArgs};
use super::syntax::FoldersAfter;
use super::word::Word;
use super::wrappers::Wrapper;
use super::{CommandAnalyzer, Program, ProgramContext, operator};
use crate::config::{DeclaredProgram, OperandUse, OptionUse};

/// Its options, as a table for [`ParsedArgs`].
fn table_of(declared: &DeclaredProgram) -> String {
    let entries = declared.options.iter().map(|(name, option_use)| {
        let takes = match option_use {
            OptionUse::Switch => "",
            OptionUse::Text => "=",
            OptionUse::Read => "=r",
            OptionUse::Write => "=w",
        };
        format!("{}{takes} ", name.without_dashes())
    });
    entries.collect()
}

impl<'a> CommandAnalyzer<'a> {
    /// The declaration of a program with its subcommand, or else alone, and the arguments that follow.
    pub(super) fn declaration<'w>(&self, name: &str, args: &'w [Word]) -> Option<(&'a DeclaredProgram, &'w [Word])> {
        let programs = self.harness.programs.filter(|programs| !programs.is_empty() && !operator::is_toolgate(name))?;
        let with_subcommand = args
            .split_first()
            .and_then(|(first, rest)| Some((programs.get(&format!("{name} {}", first.as_plain()?))?, rest)));
        with_subcommand.or_else(|| Some((programs.get(name)?, args)))
    }

    /// `None` for a wrapper whose command cannot be found.
    pub(super) fn declared(
        &mut self,
        program: &mut Program,
        declared: &DeclaredProgram,
        args: &[Word],
        setting: ProgramContext<'_>,
    ) -> Option<FoldersAfter> {
        let options = table_of(declared);
        program.writes = !declared.read_only;
        let operands: &[_] = match declared.operands {
            OperandUse::Command => {
                return self.unwrap(program, Wrapper { options: &options, skip: declared.skip }, args, setting);
            }
            OperandUse::Text => &[],
            OperandUse::List => &[List],
            OperandUse::Read => &[Read],
            OperandUse::Write => &[Read, Write],
            OperandUse::Delete => &[Delete],
        };
        self.find_operator_command(args);
        let parsed = ParsedArgs::parse(&[&options], OptionOrder::Anywhere, args);
        self.addresses(&parsed.operands);
        // An option that is not declared may name a file of any use.
        let undeclared = parsed.options.iter().filter(|option| option.takes == OptionValue::Unknown);
        for value in undeclared.filter_map(|option| option.value.as_ref()) {
            self.any_word(value, if declared.read_only { &[Read] } else { &[Read, Write] }, setting.at);
        }
        let usage = ProgramUsage { operands, options: &options, skip: declared.skip, ..READS };
        self.known(program, "", &usage, args, setting);
        Some(FoldersAfter::staying(setting.at))
    }
}
