//! Whether a program's arguments show that it pushes, publishes or otherwise writes to the network.

use super::aliases::possible_subcommands;
use super::download::{CURL, WGET};
use super::git::GLOBAL_OPTIONS;
use super::options::{OptionOrder, ParsedArgs, is_among};
use super::special::GH;
use super::word::Word;

/// Programs of every kind send something with these, as in `npm publish`, `make deploy` and `http POST`.
const SENDING_VERBS: &str = "push publish unpublish upload deploy yank deprecate POST PUT PATCH DELETE";
/// What these send cannot be told.
const CONNECTING: &str = "ssh scp sftp ftp nc ncat netcat telnet socat sendmail";
const FORGE_READS: &str = "view list ls status diff checks watch download checkout clone get check";

/// `name` is without the program's folder.
pub(super) fn writes_to_network(name: &str, args: &[Word]) -> bool {
    shows_write(name, args).unwrap_or_else(|| {
        let positions = possible_subcommands(name, args);
        // It may be a wrapper that is not known, as in `WRAPPER git push`.
        let wrapped = positions.first().and_then(|position| args.get(*position..)?.split_first());
        wrapped.and_then(|(name, args)| shows_write(&name.text, args)).unwrap_or_else(|| {
            let after = args.iter().skip(positions.last().map_or(0, |last| last + 1));
            let following = after.take_while(|word| !word.is_option()).take(2);
            let mut verbs = positions.iter().filter_map(|position| args.get(*position)).chain(following);
            verbs.any(|verb| is_among(&verb.text, SENDING_VERBS) || is_among(&verb.text, own_verbs(name)))
        })
    })
}

fn own_verbs(name: &str) -> &'static str {
    match name {
        "kubectl" | "oc" => "apply create delete patch replace scale edit rollout exec",
        "helm" => "install upgrade uninstall rollback",
        "terraform" | "tofu" => "apply destroy",
        _ => "",
    }
}

/// `None` for a program whose options are not known here.
fn shows_write(name: &str, args: &[Word]) -> Option<bool> {
    Some(match name {
        "git" => git_pushes(args),
        "gh" | "glab" => forge_writes(args),
        "curl" => {
            let parsed = ParsedArgs::parse(&[CURL], OptionOrder::Anywhere, args);
            let has_data = parsed.has("data data-ascii data-binary data-raw data-urlencode json") && !parsed.has("get");
            has_data || parsed.has("form form-string upload-file") || parsed.values("request").any(is_writing_method)
        }
        "wget" => {
            let parsed = ParsedArgs::parse(&[WGET], OptionOrder::Anywhere, args);
            parsed.has("post-data post-file body-data body-file") || parsed.values("method").any(is_writing_method)
        }
        "rsync" => args.iter().any(|word| !word.is_option() && word.text.contains(':')),
        "docker" | "podman" if args.iter().any(|word| word.text == "--push") => true,
        _ if is_among(name, CONNECTING) => true,
        _ => return None,
    })
}

fn is_writing_method(method: &Word) -> bool {
    !is_among(&method.text.to_ascii_uppercase(), "GET HEAD")
}

fn git_pushes(args: &[Word]) -> bool {
    let parsed = ParsedArgs::parse(&[GLOBAL_OPTIONS], OptionOrder::First, args);
    let Some((command, rest)) = parsed.operands.split_first() else { return false };
    is_among(&command.text, "push send-pack http-push send-email")
        || (is_among(&command.text, "lfs subtree svn") && rest.iter().any(|word| is_among(&word.text, "push dcommit")))
}

/// The command lines of GitHub and GitLab write unless their verb is known to read.
fn forge_writes(args: &[Word]) -> bool {
    let parsed = ParsedArgs::parse(&[GH], OptionOrder::Anywhere, args);
    let word = |position: usize| parsed.operands.get(position).map_or("", |word| word.text.as_str());
    match (word(0), word(1)) {
        _ if args.iter().take(3).any(|word| word.text == "--help") => false,
        ("api", "graphql") => {
            let may_mutate =
                |field: &Word| field.as_plain().is_none_or(|it| it.contains("mutation") || it.contains("=@"));
            parsed.has("input") || parsed.values("field raw-field").any(may_mutate)
        }
        ("api", _) if parsed.has("method") => parsed.values("method").any(is_writing_method),
        ("api", _) => parsed.has("field raw-field input"),
        ("search" | "help" | "browse", _) | (_, "") => false,
        (_, verb) => !is_among(verb, FORGE_READS),
    }
}
