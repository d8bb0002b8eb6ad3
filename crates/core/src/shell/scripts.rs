//! The scripts of `sed`, `awk` and `jq`, which can open files and run programs themselves.

use super::Access::{self, Read, Write};

/// The files that a program's script opens. `None` when it may do more than that and turning input into output.
pub(crate) fn files_of<'a>(program: &str, script: &'a str) -> Option<Vec<(Access, &'a str)>> {
    match program {
        "sed" => sed_files(script),
        "awk" | "mawk" => is_awk_filter(script).then(Vec::new),
        "jq" => is_jq_filter(script).then(Vec::new),
        _ => Some(Vec::new()),
    }
}

fn is_awk_filter(script: &str) -> bool {
    let printing = script.split_once("print").map_or("", |(_, rest)| rest);
    let reaches_out = ["system", "getline", "ARGV", "SYMTAB", "@", "\\\n"].iter().any(|word| script.contains(word));
    !reaches_out && !printing.replace("||", "").contains(['>', '|'])
}

/// Modules are named at the start of a program, where only comments can come before them.
fn is_jq_filter(script: &str) -> bool {
    let starts_plainly = !["#", "import", "include", "module"].iter().any(|word| script.trim_start().starts_with(word));
    (starts_plainly || !["import", "include"].iter().any(|word| script.contains(word)))
        && !script.contains("modulemeta")
}

fn sed_files(script: &str) -> Option<Vec<(Access, &str)>> {
    let (mut rest, mut files) = (script, Vec::new());
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n', ';']);
        if rest.is_empty() {
            return Some(files);
        }
        let mut letters = past_addresses(rest)?.chars();
        let (command, after) = (letters.next()?, letters.as_str());
        rest = match command {
            '{' | '}' | '=' | 'd' | 'D' | 'g' | 'G' | 'h' | 'H' | 'n' | 'N' | 'p' | 'P' | 'x' | 'z' | 'F' => after,
            'q' | 'Q' | 'l' => after.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ' '),
            '#' => after.split_once('\n').map_or("", |(_, rest)| rest),
            'a' | 'i' | 'c' => past_text(after),
            ':' | 'b' | 't' | 'T' => past_label(after)?,
            'r' | 'R' => take_file(Read, after, &mut files)?,
            'w' | 'W' => take_file(Write, after, &mut files)?,
            's' | 'y' => {
                let mut letters = after.chars();
                let mark = letters.next().filter(|mark| mark.is_ascii_punctuation() && !"\\[]".contains(*mark))?;
                let flags = past(past(letters.as_str(), mark, command == 's')?, mark, false)?;
                let rest = flags.trim_start_matches(|flag: char| flag.is_ascii_digit() || "gpiImM ".contains(flag));
                match rest.strip_prefix('w') {
                    Some(file) => take_file(Write, file, &mut files)?,
                    None if rest.is_empty() || rest.starts_with([';', '\n', '}']) => rest,
                    None => return None,
                }
            }
            _ => return None,
        };
    }
}

/// What follows the line numbers and patterns before a command.
fn past_addresses(mut rest: &str) -> Option<&str> {
    loop {
        rest = rest.trim_start_matches(|letter: char| letter.is_ascii_digit() || ",$+~! \t".contains(letter));
        let mut letters = rest.chars();
        let mark = match letters.next() {
            Some('/') => '/',
            Some('\\') => letters.next().filter(|mark| "#%|,:@_".contains(*mark))?,
            _ => return Some(rest),
        };
        rest = past(letters.as_str(), mark, true)?.trim_start_matches(['I', 'M']);
    }
}

/// What follows the text of `a`, `i` or `c`, which ends with the first line that no backslash continues.
fn past_text(text: &str) -> &str {
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\n' => break,
            '\\' => drop(letters.next()),
            _ => {}
        }
    }
    letters.as_str()
}

/// BSD's sed takes the whole line for the label. Unless that line is continued, it runs less than GNU's does.
fn past_label(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(' ').trim_start_matches(|letter: char| letter.is_ascii_alphanumeric());
    let is_ended = rest.is_empty() || rest.starts_with([';', '\n', '}']);
    (is_ended && !text.contains("\\\n")).then_some(rest)
}

/// A file's name is the rest of its line.
fn take_file<'a>(access: Access, text: &'a str, files: &mut Vec<(Access, &'a str)>) -> Option<&'a str> {
    let (line, rest) = text.split_once('\n').unwrap_or((text, ""));
    let name = line.trim_start_matches([' ', '\t']);
    files.push((access, name));
    // Seds disagree on blanks at the end of a name, and on what ends it.
    (name.trim() == name && !name.contains([';', '}', '\\'])).then_some(rest)
}

/// What follows the next `mark` that is neither escaped nor in the brackets of a pattern.
fn past(text: &str, mark: char, is_pattern: bool) -> Option<&str> {
    let mut letters = text.chars();
    loop {
        match letters.next()? {
            '\n' => return None,
            '\\' => drop(letters.next()),
            letter if letter == mark => return Some(letters.as_str()),
            '[' if is_pattern => letters = past_brackets(letters.as_str())?.chars(),
            _ => {}
        }
    }
}

/// What follows a bracket expression. A `]` at its start, or in a class such as `[:alpha:]`, does not end it.
fn past_brackets(text: &str) -> Option<&str> {
    let text = text.strip_prefix('^').unwrap_or(text);
    let mut letters = text.strip_prefix(']').unwrap_or(text).chars();
    loop {
        match letters.next()? {
            '\n' => return None,
            ']' => return Some(letters.as_str()),
            '[' if letters.as_str().starts_with([':', '.', '=']) => {
                let name = letters.as_str().strip_prefix(':')?;
                letters =
                    name.trim_start_matches(|letter: char| letter.is_ascii_lowercase()).strip_prefix(":]")?.chars();
            }
            _ => {}
        }
    }
}
