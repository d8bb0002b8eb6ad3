//! A path is judged as the standard library splits it, and a URI as what it decodes to.
#![no_main]

use std::path::{Component, Path, PathBuf};

use libfuzzer_sys::arbitrary::Unstructured;
use percent_encoding::percent_decode_str;
use toolgate_core::paths::path;
use toolgate_core::policy::Resource;
use toolgate_fuzz::text_of;

const BASE: &str = "/base/folder";
const PIECES: &[&str] = &[
    "/", "/", ".", "..", "a", "b", "~", "\\", "%", "%2e", "%2F", "%25", "%32", "%34", "%31", "%65", "2", "e", "?", "#",
    ":", " ", "\t", "\0", "é", "file:", "Note://",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(text) = text_of(&mut Unstructured::new(input), PIECES, 40) else { return };
    check_path(&text);
    check_uri(&text);
});

fn check_path(text: &str) {
    let Ok(normal) = path::absolute(text, Some(BASE)) else {
        assert!(text.is_empty() || text.starts_with('~') || text.contains(['\0', '\\']), "{text:?} is refused");
        return;
    };
    let mut expected = PathBuf::new();
    for component in
        Path::new(BASE).join(text.strip_prefix('~').map_or(text.into(), |rest| format!(".{rest}"))).components()
    {
        match component {
            Component::ParentDir => drop(expected.pop()),
            other => expected.push(other),
        }
    }
    assert_eq!(Some(normal.as_str()), expected.to_str(), "{text:?}");
    assert!(!path::has_dot_segment(&normal), "{text:?}");
    assert_eq!(path::absolute(&normal, None).as_ref(), Ok(&normal));
    assert!(path::ancestors(&normal).eq(expected.ancestors().skip(1).filter_map(Path::to_str)), "{text:?}");
    assert_eq!(path::absolute(text, None).ok(), text.starts_with('/').then_some(normal));
}

fn check_uri(text: &str) {
    if let Some(file) = path::of_file_uri(text) {
        assert!(file.starts_with('/') && !file.split('/').any(|name| name == ".."), "{text:?}");
    }
    let Ok(resource) = Resource::uri(text) else { return };
    let decoded = |uri: &str| percent_decode_str(uri).collect::<Vec<_>>().to_ascii_lowercase();
    assert_eq!(decoded(resource.id()), decoded(text), "{text:?} is judged as {:?}", resource.id());
    assert_eq!(Resource::uri(resource.id()).as_ref(), Ok(&resource), "{text:?}");
    let before_query = decoded(text.split(['?', '#']).next().unwrap_or_default());
    assert!(!before_query.split(|byte| b"/\\".contains(byte)).any(|name| name == b".."), "{text:?}");
}
