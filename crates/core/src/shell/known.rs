//! What common programs do with their arguments. Any other program may read and write all that it names.
//!
//! The tables of options have the form that [`super::options`] describes.

use super::Access::{self, Delete, List, Read, Write};
use super::options::is_among;

/// What a known program does with its options and operands.
#[derive(Clone, Copy)]
pub(crate) struct ProgramUsage<'a> {
    /// What it does to each operand.
    pub operands: &'static [Access],
    /// How many operands come first that are no paths, as the mode of `chmod` does.
    pub skip: usize,
    /// Whether the last of several operands is a destination.
    pub has_destination: bool,
    pub options: &'a str,
    /// The options that differ in the BSD program of this name, which macOS has.
    pub bsd_options: &'static str,
    /// Whether its first operand is a pattern or a script, unless `-e` or `-f` gives that.
    pub has_script: bool,
    /// Whether it works on the current folder when no operand is given.
    pub defaults_here: bool,
    /// Whether it can reach into a folder that it is given.
    pub enters_folders: bool,
}

pub(crate) const READS: ProgramUsage<'static> = ProgramUsage {
    operands: &[Read],
    skip: 0,
    has_destination: false,
    options: "",
    bsd_options: "",
    has_script: false,
    defaults_here: false,
    enters_folders: true,
};
const PRINTS: ProgramUsage<'static> = ProgramUsage { enters_folders: false, ..READS };
const TAKES_TEXT: ProgramUsage<'static> = ProgramUsage { operands: &[], ..READS };
const LISTS: ProgramUsage<'static> = ProgramUsage { operands: &[List], defaults_here: true, ..READS };
const WRITES: ProgramUsage<'static> = ProgramUsage { operands: &[Write], ..READS };
const REWRITES: ProgramUsage<'static> = ProgramUsage { operands: &[Read, Write], ..READS };

const GREP: &str = "e|regexp= f|file=r A|after-context= B|before-context= C|context= m|max-count= d|directories= \
    D|devices= X= include= exclude= exclude-dir= include-dir= exclude-from=r label= binary-files= group-separator= \
    color|colour=? r|recursive R|dereference-recursive i|ignore-case v|invert-match n|line-number c|count \
    l|files-with-matches L|files-without-match o|only-matching q|quiet|silent w|word-regexp x|line-regexp a|text \
    E|extended-regexp F|fixed-strings P|perl-regexp H|with-filename h|no-filename null z|null-data binary line-buffered";
const RG: &str = "e|regexp= f|file=r A|after-context= B|before-context= C|context= m|max-count= g|glob= iglob= t|type= \
    T|type-not= type-add= type-clear= j|threads= M|max-columns= r|replace= E|encoding= d|max-depth|maxdepth= \
    max-filesize= color= colors= sort= sortr= engine= context-separator= field-context-separator= \
    field-match-separator= path-separator= dfa-size-limit= regex-size-limit= hyperlink-format= generate= pre-glob= \
    ignore-file=r !pre= !hostname-bin= .|hidden u|unrestricted no-ignore files L|follow n|line-number i|ignore-case \
    S|smart-case s|case-sensitive F|fixed-strings l|files-with-matches files-without-match c|count count-matches \
    o|only-matching q|quiet v|invert-match w|word-regexp x|line-regexp U|multiline multiline-dotall P|pcre2 a|text \
    H|with-filename heading column json stats trim vimgrep null pretty passthru type-list glob-case-insensitive";
const AG: &str = "A|after=? B|before=? C|context=? G|file-search-regex= g= m|max-count= ignore= ignore-dir= depth= \
    p|path-to-ignore=r W|width= !pager= hidden u|unrestricted U|skip-vcs-ignores a|all-types t|all-text i|ignore-case \
    l|files-with-matches Q|literal w|word-regexp nocolor nogroup";
const SED: &str = "e|expression= !f|file=r i|in-place=? l|line-length= n|quiet|silent E|r|regexp-extended s|separate \
    z|null-data u|unbuffered posix sandbox follow-symlinks version help";
const AWK: &str =
    "F|field-separator= v|assign= !f|file=r !e|source= !E|exec=r !i|include= !l|load= !d !o !p !D !W= version";
const JQ: &str = "!f|from-file !L|library-path= arg== argjson== slurpfile==r rawfile==r indent= r|raw-output \
    c|compact-output s|slurp n|null-input e|exit-status S|sort-keys R|raw-input j|join-output tab args jsonargs";
const COPY: &str = "!t|target-directory= S|suffix= f|force i n s u v";

/// `name` is without the `g` that GNU programs have on macOS.
pub(crate) fn usage(name: &str) -> Option<ProgramUsage<'static>> {
    Some(match name {
        ":" | "true" | "false" | "echo" | "pwd" | "sleep" | "seq" | "expr" | "tr" | "basename" | "dirname"
        | "which" | "type" | "whoami" | "id" | "uname" | "nproc" | "yes" | "exit" | "return" | "wait" | "break"
        | "continue" | "shift" => TAKES_TEXT,
        "printf" => ProgramUsage { options: "!v=", ..TAKES_TEXT },
        "date" => ProgramUsage {
            options: "d|date= I|iso-8601=? rfc-3339= !s|set= f|file=r r|reference=r",
            bsd_options: "f= v= z= j",
            ..TAKES_TEXT
        },
        "cat" | "tac" | "rev" | "cmp" | "comm" | "strings" | "fold" | "expand" | "zcat" | "cksum" => PRINTS,
        "nl" => ProgramUsage { options: "b|body-numbering= s|number-separator= w|number-width= v= n=", ..PRINTS },
        "od" => ProgramUsage { options: "A|address-radix= t|format= N|read-bytes= j|skip-bytes=", ..PRINTS },
        "hexdump" => ProgramUsage { options: "e|format= f|format-file=r n|length= s|skip=", ..PRINTS },
        "paste" => ProgramUsage { options: "d|delimiters=", ..PRINTS },
        "column" => ProgramUsage { options: "s|separator= c=", ..PRINTS },
        "base64" => {
            ProgramUsage { options: "w|wrap= d|decode", bsd_options: "i|input=r o|output=w b|break=", ..PRINTS }
        }
        "head" | "tail" => ProgramUsage { options: "n|lines= c|bytes=", ..PRINTS },
        "cut" => ProgramUsage { options: "b|bytes= c|characters= d|delimiter= f|fields= output-delimiter=", ..PRINTS },
        "wc" => ProgramUsage { options: "!files0-from=r", ..PRINTS },
        "md5sum" | "sha1sum" | "sha256sum" | "sha512sum" | "shasum" | "md5" => {
            ProgramUsage { options: "!c|check", ..PRINTS }
        }
        "file" => ProgramUsage { options: "!f|files-from=r !C|compile !m|magic-file=r", bsd_options: "!M=r", ..PRINTS },
        "sort" => ProgramUsage {
            options: "k|key= t|field-separator= S|buffer-size= o|output=w T|temporary-directory=w random-source=r \
                      !compress-program= !files0-from=r",
            ..PRINTS
        },
        "uniq" => {
            ProgramUsage { options: "f|skip-fields= s|skip-chars= w|check-chars=", has_destination: true, ..PRINTS }
        }
        "diff" => ProgramUsage {
            options: "r|recursive x|exclude= X|exclude-from=r from-file=r to-file=r L|label= I|ignore-matching-lines= \
                      U= C= W|width= unified=? color=? brief",
            ..READS
        },
        "jq" => ProgramUsage { has_script: true, options: JQ, ..PRINTS },
        "grep" | "egrep" | "fgrep" => {
            ProgramUsage { has_script: true, options: GREP, bsd_options: "context=?", ..READS }
        }
        "rg" => ProgramUsage { has_script: true, defaults_here: true, options: RG, ..READS },
        "ag" => ProgramUsage { has_script: true, defaults_here: true, options: AG, ..READS },
        "sed" => ProgramUsage { has_script: true, options: SED, bsd_options: "in-place=? i|I|in-place= l", ..PRINTS },
        "awk" | "mawk" => ProgramUsage { has_script: true, options: AWK, ..PRINTS },
        "ls" => ProgramUsage { options: "ignore= hide= color=? sort= time-style= R|recursive a|all", ..LISTS },
        "du" => ProgramUsage {
            options: "d|max-depth= exclude= X|exclude-from=r !files0-from=r",
            bsd_options: "I=",
            ..LISTS
        },
        "tree" => ProgramUsage { options: "L= I= P= o=w !R !fromfile infofile=r hintro=r houtro=r", ..LISTS },
        "stat" => ProgramUsage { operands: &[List], options: "c|format= printf=", bsd_options: "f= t=", ..READS },
        "realpath" | "readlink" | "df" => ProgramUsage { operands: &[List], ..READS },
        "test" => ProgramUsage { operands: &[List], options: "!v", ..READS },
        "touch" => ProgramUsage { options: "d|date= t= r|reference=r", bsd_options: "A=", ..WRITES },
        "tee" => ProgramUsage { options: "a|append", ..WRITES },
        "truncate" => ProgramUsage { options: "s|size= r|reference=r", ..WRITES },
        "mkdir" => ProgramUsage { options: "m|mode= p|parents", ..WRITES },
        "chmod" | "chown" | "chgrp" => ProgramUsage { skip: 1, options: "R|recursive reference=r", ..REWRITES },
        "cp" => ProgramUsage {
            has_destination: true,
            options: "!t|target-directory= S|suffix= !s|symbolic-link !l|link !parents r|R|recursive f|force \
                      a|archive i n p u v",
            bsd_options: "S",
            ..READS
        },
        "mv" | "ln" => ProgramUsage { has_destination: true, options: COPY, ..REWRITES },
        "rm" | "rmdir" | "unlink" => ProgramUsage {
            operands: &[Delete],
            options: "r|R|recursive f|force d|dir v|verbose no-preserve-root",
            ..READS
        },
        "shred" => {
            ProgramUsage { operands: &[Delete], options: "f|force n|iterations= s|size= random-source=r", ..READS }
        }
        _ => return None,
    })
}

/// The usual name of a GNU program that is installed with a `g` before it, as in `gsed`.
pub(crate) fn without_gnu_prefix(name: &str) -> Option<&str> {
    const PREFIXED: &str = "awk sed grep find tar make cat head tail sort cut wc base64 date stat ls cp mv ln rm xargs \
        timeout env";
    name.strip_prefix('g').filter(|name| is_among(name, PREFIXED))
}

/// Whether the BSD program of this name, too, takes options after its operands.
pub(crate) fn takes_options_anywhere(name: &str) -> bool {
    is_among(name, "grep egrep fgrep rg ag jq sort diff tree base64 file")
}
