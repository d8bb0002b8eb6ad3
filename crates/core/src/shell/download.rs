//! `curl` and `wget`, which take an operand for an address, with or without a scheme.

use super::Access::{Read, Write};
use super::options::{GivenOption, OptionOrder, ParsedArgs, starts_plainly};
use super::word::{Word, WordKind};
use super::{CommandAnalyzer, Folders, Program};
use crate::paths::path;

pub(super) const CURL: &str = "H|header= X|request= d|data= data-ascii= data-binary= data-raw= data-urlencode= json= F|form= \
    form-string= url-query= u|user= oauth2-bearer= A|user-agent= e|referer= b|cookie= w|write-out= r|range= url= \
    m|max-time= connect-timeout= retry= retry-delay= retry-max-time= max-redirs= max-filesize= limit-rate= proto= \
    C|continue-at= noproxy= T|upload-file=r cacert=r E|cert=r key=r netrc-file=r !K|config=r o|output=w \
    D|dump-header=w c|cookie-jar=w stderr=w trace=w trace-ascii=w O|remote-name s|silent S|show-error f|fail \
    L|location i|include I|head v|verbose k|insecure G|get g|globoff N|no-buffer #|progress-bar 4|ipv4 6|ipv6 q|disable \
    fail-with-body compressed create-dirs http1.0 http1.1 http2 tlsv1.2 tlsv1.3 no-progress-meter retry-all-errors \
    retry-connrefused path-as-is basic digest V|version h|help";
pub(super) const WGET: &str = "header= method= post-data= body-data= U|user-agent= T|timeout= t|tries= w|wait= user= password= \
    post-file=r body-file=r ca-certificate=r !i|input-file=r O|output-document=w o|output-file=w P|directory-prefix= \
    q|quiet c|continue S|server-response v|verbose n= no-verbose spider show-progress no-check-certificate V|version";

/// The file that an option's text names, as `-d @FILE` and `-F name=<FILE` do. It is dynamic if it cannot be told.
fn sent_file(option: &GivenOption<'_>) -> Option<Word> {
    let value = option.value.as_ref()?;
    let text = value.text.as_str();
    let is_whole = option.is("header data data-ascii data-binary json write-out");
    if !is_whole && !option.is("form data-urlencode url-query cookie") {
        return None;
    }
    if value.kind == WordKind::Dynamic {
        return (!is_whole || !starts_plainly(value)).then(|| value.clone());
    }
    let file = if is_whole {
        text.strip_prefix('@')?
    } else if option.is("cookie") {
        (!text.contains('=')).then_some(text)?
    } else if option.is("form") {
        let content = text.split_once('=')?.1;
        let file = content.strip_prefix(['@', '<']).map(|file| file.split(';').next().unwrap_or_default());
        if content.contains("headers=") || file.is_some_and(|_| content.contains([',', '"'])) {
            return Some(Word::dynamic(text));
        }
        file?
    } else {
        text.split_once('@').filter(|(name, _)| !name.contains('='))?.1
    };
    (file != "-").then(|| value.part(file))
}

/// The name that a download is saved under, or else the whole folder.
fn saved_name(url: &str) -> &str {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    let name = address.rsplit_once('/').map_or("", |(_, name)| name);
    match name {
        _ if address.contains(['%', '?', '#', '[', '\\']) || name == ".." => ".",
        "" => "index.html",
        name => name,
    }
}

impl CommandAnalyzer<'_> {
    pub(super) fn download(&mut self, program: &mut Program, args: &[Word], at: &Folders) {
        let is_curl = program.name == "curl";
        let parsed = ParsedArgs::parse(&[if is_curl { CURL } else { WGET }], OptionOrder::Anywhere, args);
        program.writes = true;
        program.options = parsed.spellings();
        self.option_files(program, &parsed, at);
        let sent: Vec<_> = parsed.options.iter().filter(|_| is_curl).filter_map(sent_file).collect();
        self.touch_all(&[Read], &sent, at);
        // Among the other options are proxies, and files with more options.
        let mut is_followed = !parsed.is_opaque
            && !parsed.has_unknown()
            && parsed.possible_operands.is_empty()
            && parsed.values("upload-file").all(|file| !file.text.contains(['{', '[']))
            && parsed.values("output").all(|file| !file.text.contains('#'))
            && parsed.values("write-out").all(|format| {
                format.kind != WordKind::Dynamic && !format.text.contains("%output") && !format.text.starts_with('@')
            });
        let saves = if is_curl { parsed.has("remote-name") } else { !parsed.has("output-document spider") };
        let folder = parsed.values("directory-prefix").last().cloned().unwrap_or_else(|| Word::plain("."));
        for word in parsed.operands.iter().chain(parsed.values("url")) {
            let text = word.text.as_str();
            if word.kind == WordKind::Dynamic || text.contains('{') || text.to_ascii_lowercase().starts_with("file:") {
                is_followed = false;
                path::of_file_uri(text).iter().for_each(|file| self.touch(&[Read], &word.part(file), at));
                continue;
            }
            let scheme = if text.contains("://") { "" } else { "http://" };
            self.effects.urls.insert(Some(format!("{scheme}{text}")));
            if saves {
                self.touch(&[Write], &folder.part(&format!("{}/{}", folder.text, saved_name(text))), at);
            }
        }
        if !is_followed {
            self.effects.urls.insert(None);
            self.opaque(program);
        }
    }
}
