//! No quoting, nesting or wrapping hides a file that a command reads. The commands are built so that what a shell
//! would read is known. None is run.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use toolgate_core::paths::path;
use toolgate_core::shell::{self, Access, TouchedPath};
use toolgate_fuzz::text_of;

const PIECES: &[&str] = &[
    "k", "/", " ", "'", "\"", "\\", "\n", "\t", "$", "`", "#", ";", "&", "|", "(", ")", "{", "}", "[", "]", "<", ">",
    "*", "=", "!", "~", "-", ",", "é", "$(", "<<", "E",
];
const READERS: &[&str] = &[
    "cat @",
    "cat < @",
    "< @ cat",
    "head -c 1 @",
    "grep x @",
    "cp @ a",
    "cat - @ > a",
    "wc -l -- @",
    "f=@; cat \"$f\"",
    "for f in a @; do cat \"$f\"; done",
];
/// `@` stands for a command, `%` for a command as one word, and `^` for any word.
const SETTINGS: &[&str] = &[
    "echo ^; @",
    "echo ^ && @",
    "echo ^ | @",
    "echo ^ # '\n@",
    "x=^; @",
    "@; echo ^",
    "@ &\nwait",
    "( @ )",
    "{ @; }",
    "echo $( @ )",
    "echo \"a$( @ )\"^",
    "x=$( @ )",
    "echo ${x:-$( @ )}",
    "diff <( @ ) a",
    "cat <<< ^; @",
    "cat <<'END'\n\"$(\nEND\n@",
    "if true; then @; fi",
    "for x in ^; do @; done",
    "case ^ in *) @;; esac",
    "f() { @; }; f",
    "[ -n ^ ]; @",
    "eval %",
    "sh -c %",
    "env A=^ bash -c %",
    "timeout 5 sh -c %",
    "sh <<< %",
    "echo $(case ^ in *) @;; esac)",
    "cat <<END $( @ )\nEND",
    "cat <<END\n'$( @ )'\nEND",
    "[[ ^ == $( @ ) ]]",
    "echo $(( $( @ ) ))",
    "x=(^ $( @ ))",
    "time { @; }",
    "x=%; eval \"$x\"",
    "x=:; true && x=%; eval \"$x\"",
    "for x in : %; do sh -c \"$x\"; done",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = shell::read(&String::from_utf8_lossy(input), Some("/w"), Some("/h"));
    let _ = check(&mut Unstructured::new(input));
});

fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let file = format!("/s/k{}", any_text(input)?);
    let mut command = input.choose(READERS)?.replace('@', &word(input, &file)?);
    for _ in 0..input.int_in_range(0..=3)? {
        let mut outer = String::new();
        for character in input.choose(SETTINGS)?.chars() {
            match character {
                '@' => outer += &command,
                '%' => outer += &word(input, &command)?,
                '^' => outer += &any_text(input).and_then(|text| word(input, &text))?,
                other => outer.push(other),
            }
        }
        command = outer;
    }
    let (Ok(effects), Ok(file)) = (shell::read(&command, Some("/w"), Some("/h")), path::absolute(&file, None)) else {
        return Ok(());
    };
    let covers = |place: &TouchedPath| match place {
        TouchedPath::Path(read) | TouchedPath::Pattern(read) => {
            path::absolute(read, None).is_ok_and(|read| read == file)
        }
        TouchedPath::Anywhere => true,
    };
    let is_shown = effects.touched.iter().any(|(access, place)| *access == Access::Read && covers(place));
    assert!(is_shown, "{command:?} reads {file:?}, not {:?}", effects.touched);
    Ok(())
}

fn any_text(input: &mut Unstructured<'_>) -> Result<String> {
    Ok(text_of(input, PIECES, 4)?.replace('\0', ""))
}

/// One of the spellings that a shell reads as this text.
fn word(input: &mut Unstructured<'_>, text: &str) -> Result<String> {
    let mut word = if text.is_empty() { "''".to_owned() } else { String::new() };
    let characters: Vec<_> = text.chars().collect();
    for run in characters.chunks(*input.choose(&[1000, 1, 2, 3, 7])?) {
        let escaped = |needs_it: &dyn Fn(char) -> bool| -> String {
            run.iter()
                .flat_map(|character| needs_it(*character).then_some('\\').into_iter().chain([*character]))
                .collect()
        };
        word += &match input.int_in_range(0..=5)? {
            1 => format!("\"{}\"", escaped(&|character| "$`\"\\".contains(character))),
            2 | 3 if !run.contains(&'\n') => escaped(&|character| character != '/' && !character.is_alphanumeric()),
            4 if !run.contains(&'\n') => escaped(&|_| true),
            5 => format!("$'{}'", escaped(&|character| "'\\".contains(character))),
            _ => format!("'{}'", String::from_iter(run).replace('\'', r"'\''")),
        };
        word += *input.choose(&["", "", "", "", "", "", "\"\"", "''", "\\\n"])?;
    }
    Ok(word)
}
