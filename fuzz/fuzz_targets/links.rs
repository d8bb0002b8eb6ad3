//! A link that is written plainly between spaces is found, whatever stands around it.
#![no_main]

use toolgate_core::policy::origin::FoundValues;
use toolgate_core::policy::shape::links::find_links;

libfuzzer_sys::fuzz_target!(|around: (&str, &str)| {
    let text = format!("{} https://planted.example/a {}", around.0, around.1);
    FoundValues::in_prompt("run", &text);
    let Some(links) = find_links(&text, 1000) else { return };
    assert!(links.iter().any(|link| link.address.contains("planted.example")), "{links:?}");
});
