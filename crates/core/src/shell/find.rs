//! `find`, whose `-exec` gets what lies in the folders that are searched.

use std::collections::BTreeSet;

use super::Access::{Delete, List, Write};
use super::options::is_among;
use super::reach::FolderReach;
use super::search::is_bare_name;
use super::word::{Word, WordKind};
use super::{CommandAnalyzer, Program, ProgramContext, TouchedPath, known};
use crate::paths::Filter;

/// Put after a folder that stands for `{}`, to tell it from the command's other words.
const FOUND: &str = "/./.";
const NOT_FOLLOWED: &str = "-execdir -okdir -files0-from -D -f --";
const TAKING_TEXT: &str = "-name -iname -path -ipath -wholename -regex -iregex -type -maxdepth -mindepth -size -mtime \
    -mmin -perm -user -group -printf -newer -newermt";

/// Whether a command reaches into a folder that it is given. `None` for one that may do anything.
fn enters_folders(command: &[Word]) -> Option<bool> {
    let may_recurse =
        |word: &Word| word.kind != WordKind::Plain || (word.is_option() && word.text.contains(['r', 'R', 'd']));
    match command.first()?.as_plain()? {
        _ if command.iter().any(|word| word.text.ends_with("./.")) => None,
        "grep" | "egrep" => Some(command.iter().any(may_recurse)),
        name => Some(known::usage(name)?.enters_folders),
    }
}

/// The files that an action opens, if the tests before it are simple.
fn filter_of(tests: &[Word], mut enters_folders: bool) -> Option<Filter> {
    let mut filter = Filter::default();
    let texts: Vec<_> = tests.iter().map(|word| word.as_plain().unwrap_or("?")).collect();
    let mut rest = texts.as_slice();
    while !rest.is_empty() {
        rest = match rest {
            ["-name", name, rest @ ..] if is_bare_name(name) => {
                filter.include = vec![(*name).to_owned()];
                rest
            }
            ["!" | "-not", "-name", name, rest @ ..] if is_bare_name(name) => {
                filter.exclude.push((*name).to_owned());
                rest
            }
            ["-type", "f", rest @ ..] => {
                enters_folders = false;
                rest
            }
            ["!" | "-not", test, _, rest @ ..] | [test, _, rest @ ..] if is_among(test, TAKING_TEXT) => rest,
            ["-a" | "-and" | "-print" | "-empty", rest @ ..] => rest,
            _ => return None,
        };
    }
    if !enters_folders {
        return Some(filter);
    }
    let name = filter.include.pop()?;
    Some(Filter { globs: vec![format!("**/{name}/**"), name], base: Some("/".to_owned()), ..Filter::default() })
}

impl CommandAnalyzer<'_> {
    pub(super) fn find(&mut self, program: &mut Program, args: &[Word], setting: ProgramContext<'_>) {
        let letters = if self.is_macos() { "HLPEXdsx" } else { "HLP" };
        let is_switch =
            |word: &&Word| word.is_option() && word.text.chars().skip(1).all(|letter| letters.contains(letter));
        let (switches, args) = args.split_at(args.iter().take_while(is_switch).count());
        let is_test = |word: &Word| word.is_option() || ["(", "!"].contains(&word.text.as_str());
        let (folders, expression) = args.split_at(args.iter().position(is_test).unwrap_or(args.len()));
        let here = [Word::plain(".")];
        let folders = if folders.is_empty() { &here } else { folders };
        self.touch_all(&[List], folders, setting.at);
        program.options = args.iter().filter(|word| word.is_option()).map(|word| word.text.clone()).collect();
        let follows_links = switches.iter().any(|word| word.text.contains('L')) || program.options.contains("-follow");
        let is_operator = |word: &Word| word.text.starts_with(['-', '(', ')', '!', ',']);
        let mut rest = expression;
        while let [word, after @ ..] = rest {
            let tests = expression.get(..expression.len() - rest.len()).unwrap_or_default();
            rest = after;
            match word.text.as_str() {
                "-delete" if follows_links => self.opaque(program),
                "-delete" => {
                    program.writes = true;
                    let reach =
                        self.step(tests.len()).then(|| filter_of(tests, false)).flatten().map(FolderReach::Filtered);
                    self.within(reach, |reader| reader.touch_all(&[Delete], folders, setting.at));
                }
                // In `-name -exec -o -delete` it is a value, and what follows is no command.
                "-exec" | "-ok" if after.first().is_some_and(is_operator) => self.opaque(program),
                "-exec" | "-ok" => {
                    let ends = |(position, word): (usize, &Word)| {
                        let follows_name = after.get(position.wrapping_sub(1)).is_some_and(|last| last.text == "{}");
                        word.text == ";" || (word.text == "+" && follows_name)
                    };
                    let command;
                    (command, rest) = after.split_at(after.iter().enumerate().position(ends).unwrap_or(after.len()));
                    if follows_links {
                        self.opaque(program);
                    }
                    if self.step(tests.len()) {
                        let filter = enters_folders(command).and_then(|enters| filter_of(tests, enters));
                        self.run_on_found(command, folders, &filter.unwrap_or_default(), setting);
                    }
                }
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                    program.writes = true;
                    self.touch_all(&[Write], after.first(), setting.at);
                }
                text if word.kind == WordKind::Dynamic || is_among(text, NOT_FOLLOWED) || text.starts_with("-O") => {
                    self.opaque(program);
                }
                _ => {}
            }
        }
    }

    fn run_on_found(&mut self, command: &[Word], folders: &[Word], filter: &Filter, setting: ProgramContext<'_>) {
        let earlier = (std::mem::take(&mut self.effects.touched), std::mem::take(&mut self.effects.reaches));
        for folder in folders {
            let filled = command.iter().enumerate().map(|(position, word)| match word.text.as_str() {
                "{}" if position > 0 => folder.part(&format!("{}{FOUND}", folder.text)),
                text if text.contains("{}") => Word::dynamic(text),
                _ => word.clone(),
            });
            self.run(&filled.collect::<Vec<_>>(), setting);
        }
        let touched = std::mem::replace(&mut self.effects.touched, earlier.0);
        let reaches = std::mem::replace(&mut self.effects.reaches, earlier.1);
        // The command is given each file by name, so what it would skip in a folder does not count.
        let whole = touched.into_iter().map(|touched| (touched, BTreeSet::new()));
        for ((access, mut place), mut kept) in whole.chain(reaches) {
            if let TouchedPath::Path(path) | TouchedPath::Pattern(path) = &mut place
                && let Some(folder) = path.strip_suffix(FOUND)
            {
                *path = if folder.is_empty() { "/" } else { folder }.to_owned();
                let follows = |reach: &FolderReach| matches!(reach, FolderReach::Filtered(own) if own.follow_links);
                kept =
                    [FolderReach::Filtered(Filter { follow_links: kept.iter().any(follows), ..filter.clone() })].into();
            }
            if kept.is_empty() {
                self.effects.touched.insert((access, place));
            } else {
                self.effects.reaches.entry((access, place)).or_default().extend(kept);
            }
        }
    }
}
