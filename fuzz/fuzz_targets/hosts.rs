//! The host that is judged is the host that other parsers find in what is forwarded.
#![no_main]

use std::net::IpAddr;

use libfuzzer_sys::arbitrary::Unstructured;
use toolgate_core::policy::shape::host;
use toolgate_fuzz::text_of;

const STARTS: &[&str] = &["https://", "http://", "postgres://", "file://", "mailto:", "A <", ""];
const PIECES: &[&str] = &[
    "a",
    "B",
    "example",
    ".com",
    ".",
    ".",
    "@",
    ":",
    "/",
    "\\",
    "?",
    "#",
    "%",
    "%2e",
    "%40",
    "[",
    "]",
    "::",
    "::1",
    "ffff:",
    "0x7f",
    "0177",
    "127",
    "10",
    "0",
    "1",
    "80",
    "localhost",
    "xn--",
    "ß",
    "。",
    "①",
    "-",
    ",",
    ";",
    " ",
    ">",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut input = Unstructured::new(input);
    let (Ok(start), Ok(rest)) = (input.choose(STARTS), text_of(&mut input, PIECES, 16)) else { return };
    let text = format!("{start}{rest}");
    let Ok(judged) = host::parse(&text) else { return };
    let forwarded = judged.respelled.as_deref().unwrap_or(&text);

    let again = host::parse(forwarded).unwrap_or_else(|cause| panic!("{text:?} as {forwarded:?}: {cause}"));
    assert_eq!((&again.name, again.port, &again.respelled), (&judged.name, judged.port, &None), "{text:?}");
    assert_eq!(host::normal_name(&judged.name).as_ref(), Ok(&judged.name), "a policy cannot name {text:?}");

    if let Some((_, after_scheme)) =
        forwarded.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case(&judged.scheme))
    {
        assert_eq!(plain(by_rfc_3986(after_scheme)), judged.name, "{text:?} as {forwarded:?}");
        if let Some(found) = forwarded.parse::<http::Uri>().ok().as_ref().and_then(http::Uri::host) {
            assert_eq!(plain(found), judged.name, "{text:?} as {forwarded:?}");
        }
    }
    let is_private = match judged.name.parse() {
        Ok(IpAddr::V4(ip)) => ip.is_loopback() || ip.is_private() || ip.is_link_local() || ip.is_unspecified(),
        Ok(IpAddr::V6(ip)) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
        Err(_) => judged.name.rsplit('.').next() == Some("localhost"),
    };
    assert!(judged.private || !is_private, "{text:?}");
});

fn by_rfc_3986(after_scheme: &str) -> &str {
    let authority = after_scheme.split(['/', '?', '#']).next().unwrap_or_default();
    let with_port = authority.split_once('@').map_or(authority, |(_, rest)| rest);
    with_port.split(if with_port.starts_with('[') { ']' } else { ':' }).next().unwrap_or_default()
}

/// Only the changes that every resolver makes too.
fn plain(host: &str) -> String {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.');
    host.parse::<IpAddr>().map_or_else(|_| host.to_ascii_lowercase(), |ip| ip.to_canonical().to_string())
}
