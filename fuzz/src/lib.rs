//! What the fuzz targets share.

use std::path::Path;
use std::sync::Arc;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::Value;
use toolgate_core::call::Call;
use toolgate_core::catalog::{Pins, ServerPins};
use toolgate_core::config::Config;
use toolgate_core::http_tool::{HttpRequest, RequestTarget};
use toolgate_core::json::Raw;
use toolgate_core::paths::Links;
use toolgate_core::policy::{Rulebook, Shaped, SourceFile, Sources};
use url::Url;

/// Text made mostly of `pieces`, so that what matters to a parser is met early, with any character between them.
pub fn text_of(input: &mut Unstructured<'_>, pieces: &[&str], most: usize) -> Result<String> {
    let mut text = String::new();
    for _ in 0..input.int_in_range(0..=most)? {
        match pieces.get(usize::from(input.arbitrary::<u8>()?) % (pieces.len() + 2)) {
            Some(piece) => text.push_str(piece),
            None if input.arbitrary()? => text.push(input.arbitrary()?),
            None => text.push(char::from(input.arbitrary::<u8>()? % 128)),
        }
    }
    Ok(text)
}

/// The stream in pieces, whose sizes repeat `sizes`.
pub fn cut<'a>(mut stream: &'a [u8], sizes: &[u8]) -> Vec<&'a [u8]> {
    let mut sizes = sizes.iter().cycle();
    let mut pieces = Vec::new();
    while !stream.is_empty() {
        let size = sizes.next().map_or(stream.len(), |size| 1 + usize::from(size % 16));
        let (piece, rest) = stream.split_at(size.min(stream.len()));
        pieces.push(piece);
        stream = rest;
    }
    pieces
}

/// What serde_json reads, unless the text names the key to which it gives a meaning of its own.
pub fn value_of(text: &[u8]) -> Option<Value> {
    serde_json::from_slice(text).ok().filter(|_| !String::from_utf8_lossy(text).contains("serde_json::"))
}

/// A project with the one server `s`. `settings` are further keys of that server, in YAML's flow style.
pub fn rulebook(settings: &str, tools: &[Raw], policies: &str) -> Rulebook {
    let text = format!("state: /state\nallow_writes: true\nservers:\n  s: {{ url: 'http://s.invalid', {settings} }}");
    let config = Config::parse(&text, Path::new("/project/toolgate.yaml")).expect("the config is valid");
    let sources = Sources {
        policies: vec![SourceFile { path: "p.cedar".into(), name: "p.cedar".to_owned(), text: policies.to_owned() }],
        pins: Pins { servers: [("s".to_owned(), ServerPins::of(tools))].into() },
        ..Sources::default()
    };
    Rulebook::compile(Arc::new(config), &sources).unwrap_or_else(|faults| panic!("{faults}\n{tools:?}\n{policies}"))
}

pub fn shape(rulebook: &Rulebook, tool: &str, arguments: &Value) -> Shaped {
    let caller = Arc::new(rulebook.config().caller("agent"));
    let call = Call::tool(caller, "s".to_owned(), tool.to_owned(), Some(Raw::of(arguments)));
    rulebook.shape(&call, None, Links::AsText)
}

/// Where a client would send a request of the API at `http://s.invalid/api`, which is never on another host.
pub fn url_of(request: &HttpRequest) -> Url {
    let RequestTarget::Below(rest) = &request.target else { panic!("{request:?}") };
    let url = Url::parse(&format!("http://s.invalid/api{rest}")).expect("it is a URL");
    assert_eq!((url.host_str(), url.fragment()), (Some("s.invalid"), None), "{request:?}");
    url
}
