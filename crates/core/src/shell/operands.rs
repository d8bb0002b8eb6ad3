//! The paths and addresses among a program's arguments.

use super::Access::{self, Delete, Read, Write};
use super::known::{self, ProgramUsage};
use super::options::{GivenOption, OptionOrder, OptionValue, ParsedArgs, is_among};
use super::reach::FolderReach;
use super::word::{Word, WordKind};
use super::{CommandAnalyzer, Folders, Program, ProgramContext, scripts, search};
use crate::paths::path;

/// Whether a backup's suffix can give it any name or folder.
fn leads_elsewhere(suffix: &Word) -> bool {
    suffix.kind != WordKind::Plain
        || !suffix.text.chars().all(|letter| letter.is_alphanumeric() || "._-~".contains(letter))
}

/// A variable or a file's name can turn out to be an option.
fn may_be_option(word: &Word) -> bool {
    match word.kind {
        WordKind::Plain => false,
        WordKind::Pattern => word.text.starts_with(['*', '?', '[']) && word.text.ends_with('*'),
        WordKind::Dynamic => true,
    }
}

/// Whether a known program, given these arguments, may do more than they show.
fn is_opaque(name: &str, usage: &ProgramUsage<'_>, parsed: &ParsedArgs<'_>, is_bsd: bool) -> bool {
    let has_unknown_long = parsed.possible_values > 0;
    let has_any = |mark| usage.options.contains(mark) || (is_bsd && usage.bsd_options.contains(mark));
    let has_risky_options = has_any("!") || has_any("=w") || (usage.operands.is_empty() && has_any("=r"));
    let is_hidden = match name {
        "printf" => parsed.operands.len() > 1 && parsed.operands.first().is_some_and(|it| it.kind == WordKind::Dynamic),
        "test" => false,
        _ => has_risky_options && parsed.open_words().any(may_be_option),
    };
    let does_more = match name {
        "strings" => parsed.operands.iter().any(|word| word.text.starts_with('@')),
        "sed" => {
            let is_late =
                |option: &GivenOption<'_>| option.is("expression") && option.is_doubtful && option.position > 0;
            has_unknown_long || parsed.options.iter().any(is_late) || parsed.values("in-place").any(leads_elsewhere)
        }
        "cp" | "mv" | "ln" => parsed.values("suffix").any(leads_elsewhere),
        "awk" | "mawk" => has_unknown_long,
        "jq" => has_unknown_long && parsed.operands.iter().any(|word| scripts::files_of(name, &word.text).is_none()),
        _ => false,
    };
    parsed.is_opaque || is_hidden || does_more
}

impl CommandAnalyzer<'_> {
    /// `name` is the one that `usage` is listed under.
    pub(super) fn known(
        &mut self,
        program: &mut Program,
        name: &str,
        usage: &ProgramUsage<'_>,
        args: &[Word],
        setting: ProgramContext<'_>,
    ) {
        let is_bsd = self.is_macos() && program.name == name;
        let order = match name {
            "printf" => OptionOrder::First,
            "awk" | "mawk" => OptionOrder::Either,
            _ if is_bsd && !known::takes_options_anywhere(name) => OptionOrder::Either,
            _ => OptionOrder::Anywhere,
        };
        let parsed = ParsedArgs::parse(&[if is_bsd { usage.bsd_options } else { "" }, usage.options], order, args);
        program.options = parsed.spellings();
        if is_opaque(name, usage, &parsed, is_bsd) {
            self.opaque(program);
        }
        if usage.operands.is_empty() && usage.options.is_empty() {
            return;
        }
        self.option_files(program, &parsed, setting.at);
        let mut operands = match usage.has_script {
            true => self.scripts(program, name, &parsed, setting.at),
            false => parsed.operands.clone(),
        };
        // In `chmod -w FILE` the mode is among the options. A pattern or a variable may be several operands.
        let is_text = |words: &[Word]| words.iter().all(|word| word.kind == WordKind::Plain);
        if operands.get(..usage.skip).is_some_and(is_text) && !parsed.has("reference") && !parsed.has_unknown() {
            operands.drain(..usage.skip);
        }
        let searches_input = name == "rg" && setting.reads_pipe && !parsed.has("files file");
        let is_recursive_grep = name.ends_with("grep") && parsed.has("recursive R directories");
        let possible_values = parsed.possible_values + search::detached_values(name, &parsed);
        if operands.len() <= possible_values && (is_recursive_grep || (usage.defaults_here && !searches_input)) {
            operands.push(Word::plain("."));
        }
        let accesses: &[Access] = match name {
            "sed" if parsed.has("i in-place") => &[Read, Write],
            // It lists the names in a folder and those below it, without their contents.
            "rg" if parsed.has("files") => return self.touch_all_alone(&[Read], &operands, setting.at),
            // What is written through a link is the kernel's to refuse.
            "ln" if self.harness.confined_to.is_some() => &[Read],
            _ => usage.operands,
        };
        program.writes |= accesses.iter().any(|access| matches!(access, Write | Delete));
        let has_destination = usage.has_destination && operands.len() > 1;
        let reach = search::reach_of(name, &parsed, setting.at);
        let sources = operands.iter().take(operands.len() - usize::from(has_destination));
        for word in sources.chain(&parsed.possible_operands).filter(|word| word.text != "-") {
            // A pattern also matches folders, which most programs pass over.
            let passes_over = word.kind == WordKind::Pattern && !usage.enters_folders;
            let reach = if passes_over { Some(FolderReach::FolderAlone) } else { reach.clone() };
            self.within(reach, |reader| reader.touch(accesses, word, setting.at));
        }
        if has_destination {
            program.writes = true;
            self.destination(name, accesses, &parsed, setting.at);
        }
    }

    /// Judges the files that options name.
    pub(super) fn option_files(&mut self, program: &mut Program, parsed: &ParsedArgs<'_>, at: &Folders) {
        for option in &parsed.options {
            let Some(value) = option.value.as_ref().filter(|value| value.text != "-") else { continue };
            match option.takes {
                OptionValue::ReadFile => self.touch(&[Read], value, at),
                OptionValue::Unknown if value.looks_like_a_path() => {
                    self.guessing(|reader| reader.touch(&[Read], value, at))
                }
                OptionValue::WrittenFile => {
                    program.writes = true;
                    self.touch(&[Write], value, at);
                }
                _ => {}
            }
        }
    }

    /// Judges a program's script or pattern, and gives the operands that are left.
    fn scripts(&mut self, program: &mut Program, name: &str, parsed: &ParsedArgs<'_>, at: &Folders) -> Vec<Word> {
        let mut operands = parsed.operands.as_slice();
        let mut scripts: Vec<_> = parsed.values("regexp expression").collect();
        if !parsed.has("regexp expression file files")
            && let Some((script, rest)) = operands.split_first()
        {
            // The real script may have been taken for an option's value, and the shell turns a pattern into files.
            if script.kind != WordKind::Plain || !parsed.possible_operands.is_empty() {
                self.touch(&[Read], script, at);
            }
            scripts.extend([script].into_iter().chain(&parsed.possible_operands));
            operands = rest;
        }
        let is_code = is_among(name, "sed awk mawk");
        let text = scripts.iter().map(|script| script.text.as_str()).collect::<Vec<_>>().join("\n");
        let is_readable = !is_code || scripts.iter().all(|script| script.kind == WordKind::Plain);
        let Some(files) = scripts::files_of(name, &text).filter(|_| is_readable) else {
            self.opaque(program);
            return operands.to_vec();
        };
        for (access, file) in files {
            program.writes |= access == Write;
            self.touch(&[access], &Word::plain(file), at);
        }
        operands.to_vec()
    }

    fn destination(&mut self, name: &str, accesses: &[Access], parsed: &ParsedArgs<'_>, at: &Folders) {
        let Some((folder, sources)) = parsed.operands.split_last() else { return };
        // Into a folder, only the files that are judged below are written. `-T` and `a/.` would merge two folders.
        let has_name = |source: &Word| source.as_plain().is_some_and(|text| !text.ends_with(['/', '.']));
        if sources.iter().all(has_name) && !parsed.has_unknown() && parsed.possible_operands.is_empty() {
            self.write_unless_here(folder, at);
        } else {
            self.touch(&[Write], folder, at);
        }
        if folder.kind != WordKind::Plain {
            self.touch(accesses, folder, at);
        }
        // If the last word is really an option's value, or several words, the destination is among the others.
        if parsed.possible_values > 0 || folder.kind != WordKind::Plain || !parsed.possible_operands.is_empty() {
            self.touch_all(&[Write], sources.iter().chain(&parsed.possible_operands), at);
        }
        // A destination may be a folder, in which each file keeps its name.
        for source in sources.iter().filter(|source| source.kind == WordKind::Plain && name != "uniq") {
            let file = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            if file != ".." {
                self.touch(&[Write], &folder.part(&format!("{}/{file}", folder.text)), at);
            }
            // A link's target starts from the link's own folder.
            if name == "ln" && !source.text.starts_with('/') {
                for base in [format!("{}/", folder.text), format!("{}/../", folder.text)] {
                    self.guessing(|reader| reader.touch(&[Read, Write], &folder.part(&(base + &source.text)), at));
                }
            }
        }
    }

    /// Judges the plain names among the arguments of a program that may do anything, for rules on a file's name.
    pub(super) fn named_files(&mut self, accesses: &[Access], args: &[Word], at: &Folders) {
        let is_code =
            |word: &Word| word.text.contains(|letter: char| letter.is_whitespace() || "\\(;'\"".contains(letter));
        let names = args.iter().filter(|word| !word.is_option() && word.looks_like_a_path() && !is_code(word));
        self.touch_all(accesses, names, at);
    }

    /// Every word may be a file that it reads, and one that looks like a path may be written too.
    pub(super) fn unknown(&mut self, program: &mut Program, args: &[Word], at: &Folders) {
        program.writes = true;
        if is_among(&program.name, "ssh scp sftp nc ncat netcat telnet socat dig nslookup ping") {
            self.effects.urls.insert(None);
        }
        for word in args {
            self.any_word(word, &[Read, Write], at);
        }
    }

    pub(super) fn any_word(&mut self, word: &Word, accesses: &[Access], at: &Folders) {
        let text = word.text.as_str();
        if word.kind == WordKind::Dynamic {
            return self.touch(accesses, word, at);
        }
        let mut values = vec![text];
        if word.is_option() {
            let attached = text.get(2..).filter(|_| !text.starts_with("--"));
            let after_letters =
                attached.map(|value| value.trim_start_matches(|letter: char| letter.is_ascii_alphabetic()));
            values = Vec::from_iter(attached.filter(|value| value.contains(['/', '.'])));
            values.extend(after_letters.filter(|value| value.starts_with(['/', '.'])));
        }
        // As in `if=FILE`, `--config=FILE` and `--from-file=name=FILE`.
        let assigned = text.split_once('=').filter(|(name, _)| !name.contains("://")).map(|(_, value)| value);
        values.extend(assigned);
        values.extend(assigned.filter(|value| !is_address(value)).and_then(|value| Some(value.rsplit_once('=')?.1)));
        for value in values.into_iter().map(|value| value.trim_start_matches(['@', '<'])) {
            if let Some(file) = path::of_file_uri(value) {
                self.touch(accesses, &word.part(&file), at);
            } else if is_address(value) {
                self.effects.urls.insert(Some(value.to_owned()));
            }
            // A regular expression, such as `a\.b`, would be refused as a path.
            let is_regex = value.contains("\\.") && !value.contains('/');
            if (!is_address(value) || value.contains("/../")) && !is_regex {
                let value = word.part(value);
                self.guessing(|reader| {
                    reader.touch(if value.looks_like_a_path() { accesses } else { &[Read] }, &value, at)
                });
            }
        }
    }
}

/// Whether it is a URL, or has the form `user@host:path`.
pub(super) fn is_address(text: &str) -> bool {
    let is_scheme =
        |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+');
    text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
        || text.split_once(':').is_some_and(|(login, _)| login.contains('@') && !login.contains(['/', ' ', '{']))
}
