//! The hosts that `ssh`, `scp`, `rsync` and the like name without a URL.

use super::CommandAnalyzer;
use super::options::{OptionOrder, ParsedArgs};
use super::word::Word;

const SSH: &str = "p|port= J= o= B= b= c= D= E= e= F= I= i= L= l= m= O= P= Q= R= S= W= w=";
const SCP: &str = "P|port= J= o= c= D= F= i= l= S= X=";
const SFTP: &str = "P|port= J= o= B= b= c= D= F= i= l= R= S= s= X=";
const RSYNC: &str = "e|rsh= f|filter= exclude= include= chown= usermap= out-format=";
const NETCAT: &str = "I= i= M= m= O= P= p= q= s= T= V= W= w= X= x=";

impl CommandAnalyzer<'_> {
    /// Does nothing for a program that is not one of these.
    pub(super) fn remote_hosts(&mut self, name: &str, args: &[Word]) {
        let (table, order) = match name {
            "ssh" => (SSH, OptionOrder::First),
            "sftp" => (SFTP, OptionOrder::First),
            "scp" => (SCP, OptionOrder::Anywhere),
            "rsync" => (RSYNC, OptionOrder::Anywhere),
            "nc" | "ncat" | "netcat" | "telnet" => (NETCAT, OptionOrder::Anywhere),
            _ => return,
        };
        let parsed = ParsedArgs::parse(&[table], order, args);
        let Some((first, rest)) = parsed.operands.split_first() else { return };
        if table == NETCAT {
            if name == "telnet" || !parsed.has("l listen U") {
                self.connect("tcp", &first.text, rest.first().map_or("", |port| &port.text));
            }
            return;
        }
        // ssh takes further options between the host and the command.
        let later = ParsedArgs::parse(&[table], order, if name == "ssh" { rest } else { &[] });
        let values = |names: &'static str| parsed.values(names).chain(later.values(names));
        let port = values("port").next().map_or("22", |port| &port.text);
        if order == OptionOrder::First && !first.text.contains("://") {
            self.connect("ssh", first.text.split(':').next().unwrap_or_default(), port);
        }
        if name != "ssh" {
            for word in parsed.operands.iter().chain(&parsed.possible_operands) {
                self.remote_path(word, port);
            }
        }
        let mut further: Vec<_> = values("J").map(|hosts| hosts.text.as_str()).collect();
        for (key, hosts) in values("o").filter_map(|setting| setting.text.split_once(['=', ' '])) {
            if key.eq_ignore_ascii_case("HostName") || (key.eq_ignore_ascii_case("ProxyJump") && hosts != "none") {
                further.push(hosts.trim_matches(['=', ' ']));
            }
        }
        for address in further.into_iter().flat_map(|hosts| hosts.split(',')) {
            let (login, port) = address.split_once(':').unwrap_or((address, "22"));
            self.connect("ssh", login, port);
        }
    }

    /// Notes the host of `[USER@]HOST:PATH`. With a slash before the colon, the word is a local path.
    pub(super) fn remote_path(&mut self, word: &Word, port: &str) {
        if let Some((login, path)) = word.text.split_once(':')
            && !login.contains('/')
            && !path.starts_with("//")
            && login != "file"
        {
            self.connect("ssh", login, port);
        }
    }

    /// The host is unknown unless it is a plain name or an IPv4 address.
    fn connect(&mut self, scheme: &str, login: &str, port: &str) {
        // A word with a variable in it keeps its quotes.
        let host = login.rsplit('@').next().unwrap_or_default().trim_matches('"');
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        let port = port.parse::<u16>().map(|port| format!(":{port}")).unwrap_or_default();
        let is_plain = !host.is_empty() && host.bytes().all(is_name);
        self.effects.urls.insert(is_plain.then(|| format!("{scheme}://{host}{port}")));
    }
}
