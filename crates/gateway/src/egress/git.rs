//! Git's smart HTTP protocol: what a request's body asks for, and how to tell git that a push is refused.

use std::collections::BTreeSet;

/// The first word of each line that a fetch may hold, in all versions of the protocol.
const FETCH_WORDS: &str = "want want-ref have done shallow deepen deepen-since deepen-not deepen-relative filter \
    command agent object-format session-id server-option promisor-remote peel symrefs unborn ref-prefix thin-pack \
    no-progress include-tag ofs-delta sideband-all packfile-uris wait-for-done size oid";
const FLUSH: &[u8] = b"0000";

/// The commands at the start of a push.
#[derive(Debug, Default)]
pub(super) struct GitPush {
    pub refs: BTreeSet<String>,
    capabilities: String,
}

/// One pkt-line.
enum Packet<'a> {
    Flush,
    Delimiter,
    Line(&'a [u8]),
}

/// Takes the next packet from `body`. `None` if it is cut off or is none.
fn next_packet<'a>(body: &mut &'a [u8]) -> Option<Packet<'a>> {
    let (digits, rest) = body.split_first_chunk::<4>()?;
    let mut length = [0; 2];
    hex::decode_to_slice(digits, &mut length).ok()?;
    let (packet, rest) = match usize::from(u16::from_be_bytes(length)) {
        0 => (Packet::Flush, rest),
        1 => (Packet::Delimiter, rest),
        length => {
            let (line, rest) = rest.split_at_checked(length.checked_sub(4)?)?;
            (Packet::Line(line), rest)
        }
    };
    *body = rest;
    Some(packet)
}

/// Whether it is the empty request with which git tries its credentials before it sends a large one.
pub(super) fn is_probe(body: &[u8]) -> bool {
    body == FLUSH
}

/// Whether the body holds nothing but the lines of a fetch. A long one is judged by its start.
pub(super) fn is_fetch(mut body: &[u8], is_whole: bool) -> bool {
    const MAX_CUT_LINE_BYTES: usize = 1024;
    while let Some(packet) = next_packet(&mut body) {
        if let Packet::Line(line) = packet {
            let word = line.split(|byte| b" =\n".contains(byte)).next().unwrap_or_default();
            if !FETCH_WORDS.split(' ').any(|known| known.as_bytes() == word) {
                return false;
            }
        }
    }
    body.is_empty() || (!is_whole && body.len() < MAX_CUT_LINE_BYTES)
}

impl GitPush {
    /// `None` unless every ref that the push changes can be told.
    pub(super) fn parse(mut body: &[u8]) -> Option<Self> {
        let mut push = Self::default();
        // A signed push has its commands in a certificate, whose lines need not be one to a packet.
        let (mut certificate, mut in_certificate) = (String::new(), false);
        loop {
            let line = match next_packet(&mut body)? {
                Packet::Flush => break,
                Packet::Delimiter => return None,
                Packet::Line(line) => String::from_utf8_lossy(line),
            };
            if in_certificate {
                in_certificate = line != "push-cert-end\n";
                certificate += &line;
                continue;
            }
            let line = line.strip_suffix('\n').unwrap_or(&line);
            let (line, capabilities) = line.split_once('\0').unwrap_or((line, ""));
            push.capabilities += capabilities;
            if line == "push-cert" {
                in_certificate = true;
            } else if !line.strip_prefix("shallow ").is_some_and(is_object_id) {
                push.add_command(line)?;
            }
        }
        if certificate.contains('\0') {
            return None;
        }
        for line in certificate.split('\n').filter(|line| line.split(' ').next().is_some_and(is_object_id)) {
            // A signature's lines have no spaces.
            if line.contains(' ') {
                push.add_command(line)?;
            }
        }
        (!push.refs.is_empty()).then_some(push)
    }

    fn add_command(&mut self, line: &str) -> Option<()> {
        let (old, rest) = line.split_once(' ')?;
        let (new, name) = rest.split_once(' ')?;
        let is_odd = |letter: char| letter.is_control() || matches!(letter, ' ' | char::REPLACEMENT_CHARACTER);
        let is_name =
            name.starts_with("refs/") && !name.contains(is_odd) && !name.contains("..") && !name.contains("//");
        (is_object_id(old) && is_object_id(new) && is_name).then(|| {
            self.refs.insert(name.to_owned());
        })
    }

    /// The report that rejects every ref, if the client has asked for one. `reason` is one line.
    pub(super) fn rejection(&self, reason: &str) -> Option<Vec<u8>> {
        const MAX_BAND_BYTES: usize = 995;
        let has = |wanted: &str| self.capabilities.split(' ').any(|capability| capability.starts_with(wanted));
        if !has("report-status") {
            return None;
        }
        let mut report = packet(b"unpack ok\n")?;
        for name in &self.refs {
            report.extend(packet(format!("ng {name} {reason}\n").as_bytes())?);
        }
        report.extend(FLUSH);
        if !has("side-band-64k") {
            return Some(report);
        }
        let mut banded = Vec::new();
        for piece in report.chunks(MAX_BAND_BYTES) {
            banded.extend(packet(&[&[1], piece].concat())?);
        }
        banded.extend(FLUSH);
        Some(banded)
    }
}

fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn packet(line: &[u8]) -> Option<Vec<u8>> {
    let length = u16::try_from(line.len() + 4).ok()?;
    Some([format!("{length:04x}").as_bytes(), line].concat())
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Packets in which `@` stands for an object's id, and a flush.
    pub(in crate::egress) fn packets(lines: &[&str]) -> Vec<u8> {
        let lines = lines.iter().flat_map(|line| packet(line.replace('@', &"a".repeat(40)).as_bytes()).unwrap());
        lines.chain(*b"0000").collect()
    }

    fn refs(lines: &[&str]) -> Option<String> {
        GitPush::parse(&packets(lines)).map(|push| Vec::from_iter(push.refs).join(" "))
    }

    #[test]
    fn a_push_gives_every_ref() {
        let deletion = format!("@ {} refs/tags/v1\n", "0".repeat(40));
        let plain = ["shallow @\n", "@ @ refs/heads/main\0 report-status", &deletion];
        assert_eq!(refs(&plain).unwrap(), "refs/heads/main refs/tags/v1");
        let signed = [
            "push-cert\0report-status",
            "certificate version 0.1\n",
            "\n@ @ refs/heads/a\n@ @ refs/he",
            "ads/main\n",
            "-----BEGIN PGP SIGNATURE-----\n",
            "push-cert-end\n",
        ];
        assert_eq!(refs(&signed).unwrap(), "refs/heads/a refs/heads/main");
    }

    #[test]
    fn a_push_that_cannot_be_read_gives_none() {
        for lines in [&[][..], &["@ @ main"], &["@ @ refs/heads/a\n\n"], &["@ @ refs/heads/a", "junk"]] {
            assert_eq!(refs(lines), None, "{lines:?}");
        }
        assert_eq!(refs(&["push-cert", "\n@ @ refs/heads/a\n@ @ refs/heads/ma\0x", "in\n"]), None);
        let whole = packets(&["@ @ refs/heads/a"]);
        assert!((0..whole.len()).all(|length| GitPush::parse(&whole[..length]).is_none()));
    }

    #[test]
    fn a_fetch_holds_nothing_else() {
        assert!(is_fetch(&packets(&["command=fetch\n", "want @ ofs-delta\n", "done\n"]), true));
        assert!(!is_fetch(&packets(&["@ @ refs/heads/main"]), true));
        assert!(!is_fetch(br#"{"content":"x"}"#, true));
    }
}
