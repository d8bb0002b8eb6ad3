//! Sorts a program's arguments into options and operands, as `getopt_long` does.
//!
//! A table of options is a text with one entry for each, such as `"f|force o|output=w"`. The names of an option are
//! joined by `|`, and a single letter is a short one. What follows them says what it takes:
//!
//! | Entry | Takes |
//! |---|---|
//! | `name` | nothing |
//! | `name=` | text |
//! | `name=?` | text, but only in the same word |
//! | `name=r`, `name=w` | a file that it reads, or writes |
//! | `name=d` | the folder that it works in |
//! | `name==`, `name==r` | a name, and then text or a file that it reads |
//!
//! With a leading `!`, the option runs programs or finds paths that the command does not show.

use std::collections::BTreeSet;

use super::word::{Word, WordKind};
pub(super) use crate::text::is_among;

/// The kind of value that an option takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum OptionValue {
    Nothing,
    AttachedText,
    Text,
    ReadFile,
    WrittenFile,
    Folder,
    /// The option is not in the table.
    Unknown,
}

/// Where a program looks for options.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OptionOrder {
    Anywhere,
    /// Only before the first operand, where a wrapper's command starts.
    First,
    /// A BSD program takes later ones for operands, but a GNU one may be installed under its name.
    Either,
}

/// One option in a table of options.
#[derive(Clone, Copy)]
struct TableEntry<'a> {
    names: &'a str,
    takes: OptionValue,
    takes_name_first: bool,
    is_opaque: bool,
}

/// One use of an option.
pub(crate) struct GivenOption<'a> {
    names: &'a str,
    pub takes: OptionValue,
    pub value: Option<Word>,
    /// Whether it is abbreviated, or may be another option's value.
    pub is_doubtful: bool,
    /// How many operands come before it.
    pub position: usize,
}

/// A program's arguments, sorted into options and operands.
#[derive(Default)]
pub(crate) struct ParsedArgs<'a> {
    pub options: Vec<GivenOption<'a>>,
    pub operands: Vec<Word>,
    /// Values of options that the program may take for operands after all.
    pub possible_operands: Vec<Word>,
    /// How many operands come before `--`, if it is given.
    pub separator: Option<usize>,
    /// How many operands may really be the value of a long option that is not known.
    pub possible_values: usize,
    pub is_opaque: bool,
}

impl<'a> TableEntry<'a> {
    fn parse(text: &'a str) -> Self {
        let (names, takes) = match text.split_once('=') {
            Some((names, kind)) => (names, OptionValue::of(kind.trim_start_matches('='))),
            None => (text, OptionValue::Nothing),
        };
        let is_opaque = names.starts_with('!');
        Self { names: names.trim_start_matches('!'), takes, takes_name_first: text.contains("=="), is_opaque }
    }

    fn unknown(name: &'a str) -> Self {
        Self { names: name, takes: OptionValue::Unknown, takes_name_first: false, is_opaque: false }
    }

    fn needs_value(self) -> bool {
        matches!(self.takes, OptionValue::Text | OptionValue::ReadFile | OptionValue::WrittenFile | OptionValue::Folder)
    }
}

impl OptionValue {
    fn of(kind: &str) -> Self {
        match kind {
            "?" => Self::AttachedText,
            "r" => Self::ReadFile,
            "w" => Self::WrittenFile,
            "d" => Self::Folder,
            _ => Self::Text,
        }
    }
}

impl GivenOption<'_> {
    /// Whether it has one of these names, which are separated by spaces.
    pub(crate) fn is(&self, wanted: &str) -> bool {
        self.names.split('|').any(|name| is_among(name, wanted))
    }

    /// Each of its names with its dashes.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = String> {
        self.names.split('|').map(|name| format!("{}{name}", if name.chars().count() == 1 { "-" } else { "--" }))
    }
}

impl<'a> ParsedArgs<'a> {
    /// Where two tables have the same name, the earlier one counts.
    pub(crate) fn parse(tables: &[&'a str], order: OptionOrder, args: &'a [Word]) -> Self {
        let entries = tables.iter().flat_map(|table| table.split_ascii_whitespace()).map(TableEntry::parse);
        let mut parser = OptionParser { entries: entries.collect(), rest: args.iter(), parsed: Self::default() };
        let mut follows_unknown = false;
        while let Some(word) = parser.rest.next() {
            let has_operands = !parser.parsed.operands.is_empty();
            let is_doubtful = std::mem::take(&mut follows_unknown) || (order == OptionOrder::Either && has_operands);
            if word.text == "--" {
                parser.parsed.is_opaque |= is_doubtful && parser.rest.as_slice().iter().any(Word::is_option);
                parser.parsed.separator = Some(parser.parsed.operands.len());
                break;
            } else if !word.is_option() {
                parser.parsed.operands.push(word.clone());
                if order == OptionOrder::First {
                    break;
                }
            } else if let Some(long) = word.text.strip_prefix("--") {
                follows_unknown = parser.long(word, long, is_doubtful);
                parser.parsed.possible_values += usize::from(follows_unknown);
            } else {
                parser.short(word, is_doubtful);
            }
        }
        parser.parsed.operands.extend(parser.rest.cloned());
        parser.parsed
    }

    pub(crate) fn has(&self, names: &str) -> bool {
        self.options.iter().any(|option| option.is(names))
    }

    pub(crate) fn has_unknown(&self) -> bool {
        self.options.iter().any(|option| option.takes == OptionValue::Unknown)
    }

    pub(crate) fn values(&self, names: &str) -> impl Iterator<Item = &Word> {
        self.options.iter().filter(move |option| option.is(names)).filter_map(|option| option.value.as_ref())
    }

    /// The operands and values before `--`, which the shell may still turn into options.
    pub(crate) fn open_words(&self) -> impl Iterator<Item = &Word> {
        self.operands.iter().take(self.separator.unwrap_or(usize::MAX)).chain(&self.possible_operands)
    }

    /// Every name of each option that is given. `--no-NAME` takes back an earlier `--NAME`.
    pub(crate) fn spellings(&self) -> BTreeSet<String> {
        let (mut spellings, mut negated) = (BTreeSet::new(), BTreeSet::<&str>::new());
        for option in self.options.iter().rev() {
            // The name after `--no-` may be abbreviated too.
            let is_negated =
                |name: &str| (2..=name.len().min(40)).any(|end| name.get(..end).is_some_and(|it| negated.contains(it)));
            if !option.names.split('|').any(is_negated) {
                spellings.extend(option.spellings());
            }
            if !option.is_doubtful {
                negated.extend(option.names.split('|').filter_map(|name| name.strip_prefix("no-")));
            }
        }
        spellings
    }
}

/// Sorts a program's arguments by a table of options.
struct OptionParser<'a> {
    entries: Vec<TableEntry<'a>>,
    rest: std::slice::Iter<'a, Word>,
    parsed: ParsedArgs<'a>,
}

impl<'a> OptionParser<'a> {
    fn find(&self, name: &str) -> Option<TableEntry<'a>> {
        self.entries.iter().find(|entry| entry.names.split('|').any(|known| known == name)).copied()
    }

    /// Says whether the next word may be this option's value, although it was not taken for that.
    fn long(&mut self, word: &Word, long: &'a str, is_doubtful: bool) -> bool {
        let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(word.part(value))));
        if let Some(entry) = self.find(name).filter(|_| name.len() > 1) {
            self.add(entry, value, is_doubtful);
            return false;
        }
        // The tables are not complete, so what looks like an abbreviation may be an option of its own.
        let abbreviates = |entry: &TableEntry<'_>| {
            !name.is_empty() && entry.names.split('|').any(|known| known.len() > 1 && known.starts_with(name))
        };
        let mut candidates: Vec<_> = self.entries.iter().copied().filter(abbreviates).collect();
        if candidates.is_empty() {
            let may_take_value = value.is_none() && !name.starts_with("no-");
            self.add(TableEntry::unknown(name), value, is_doubtful);
            return may_take_value;
        }
        candidates.sort_by_key(|entry| entry.needs_value());
        let last = candidates.pop();
        for entry in candidates {
            self.push(entry, value.clone(), true);
        }
        if let Some(entry) = last {
            self.add(entry, value, true);
        }
        false
    }

    fn short(&mut self, word: &'a Word, is_doubtful: bool) {
        for (start, letter) in word.text.char_indices().skip(1) {
            let end = start + letter.len_utf8();
            let (Some(name), Some(attached)) = (word.text.get(start..end), word.text.get(end..)) else { return };
            let entry = self.find(name).unwrap_or(TableEntry::unknown(name));
            if entry.needs_value() || entry.takes == OptionValue::AttachedText {
                return self.add(entry, (!attached.is_empty()).then(|| word.part(attached)), is_doubtful);
            }
            self.push(entry, None, is_doubtful);
        }
    }

    /// Takes the option's value from the next word, unless it is attached.
    fn add(&mut self, entry: TableEntry<'a>, mut value: Option<Word>, mut is_doubtful: bool) {
        let detached = usize::from(value.is_none() && entry.needs_value()) + usize::from(entry.takes_name_first);
        for word in self.rest.by_ref().take(detached) {
            self.parsed.is_opaque |= is_doubtful && word.is_option();
            // What the shell splits into several words leaves the rest as operands.
            is_doubtful |= !is_one_word(word);
            if is_doubtful {
                self.parsed.possible_operands.push(word.clone());
            }
            value = Some(word.clone());
        }
        self.push(entry, value, is_doubtful);
    }

    fn push(&mut self, entry: TableEntry<'a>, value: Option<Word>, is_doubtful: bool) {
        self.parsed.is_opaque |= entry.is_opaque;
        let position = self.parsed.operands.len();
        self.parsed.options.push(GivenOption { names: entry.names, takes: entry.takes, value, is_doubtful, position });
    }
}

/// Whether the shell certainly passes it on as a single argument: it is plain, or one text in double quotes.
pub(crate) fn is_one_word(word: &Word) -> bool {
    let quoted = word.text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
    match word.kind {
        WordKind::Plain => true,
        WordKind::Pattern => false,
        WordKind::Dynamic => {
            quoted.is_some_and(|text| !text.replace("\\\\", "").replace("\\\"", "").contains('"') && !is_list(text))
        }
    }
}

/// Whether a word with a variable is one argument, whose start shows that it is neither an option nor an `@FILE`.
pub(crate) fn starts_plainly(word: &Word) -> bool {
    let start = word.text.trim_start_matches('"');
    is_one_word(word) && start.starts_with(|letter: char| letter.is_alphanumeric() || "/{".contains(letter))
}

/// `"$@"` and `"${names[@]}"` give several words even in quotes.
fn is_list(text: &str) -> bool {
    text.contains("$@") || (text.contains("${") && text.contains('@'))
}

/// The options of a program that has no table. Up to three letters after one dash also count one by one.
pub(crate) fn guessed_spellings(args: &[Word]) -> BTreeSet<String> {
    let mut spellings = BTreeSet::new();
    for word in args.iter().take_while(|word| word.text != "--").filter(|word| word.is_option()) {
        let name = word.text.split('=').next().unwrap_or_default();
        spellings.insert(name.to_owned());
        if name.len() <= 4 && name.chars().skip(1).all(|letter| letter.is_ascii_alphabetic()) {
            spellings.extend(name.chars().skip(1).map(|letter| format!("-{letter}")));
        }
    }
    spellings
}
