//! Whatever stands around them, a masked address and a masked field are gone, and the JSON stays valid at each level.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, json};
use toolgate_core::config::MaskSettings;
use toolgate_core::json::Raw;
use toolgate_core::mask::{MASKED, Mask, Masks};
use toolgate_fuzz::text_of;

const PIECES: &[&str] = &[
    "\\",
    "\"",
    "'",
    "\\u",
    "\\n",
    "\\/",
    "d800",
    "0040",
    "%",
    "%40",
    "@",
    "example.com",
    "+49 ",
    "(030) ",
    "415-",
    "555",
    "0123",
    "4111 ",
    "1111 ",
    "4111111111111111",
    "DE89",
    "370400440532013000",
    "phone",
    "salary",
    "\"salary\":",
    ":",
    ",",
    "{",
    "}",
    "[",
    "]",
    " ",
    "\n",
    "\u{a0}",
    "é",
    "1e-",
];
const LISTS: [&str; 3] =
    ["email, phone_number, card_number, iban", "email, $..salary", "email, iban, $[?@.salary].*, $.salary"];

fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let list = *input.choose(&LISTS)?;
    let masks = Masks::new(&Mask::parse_list(list).expect("the list is valid"), &MaskSettings::default());
    let (before, after) = (text_of(input, PIECES, 16)?, text_of(input, PIECES, 16)?);
    let data = json!({ "note": format!("{before} planted@example.com {after}"), "salary": input.arbitrary::<i64>()? });
    let blocks = [data.to_string(), before].map(|text| json!({ "type": "text", "text": text }));
    let Ok(masked) = masks.apply(&Raw::of(&json!({ "content": blocks, "structuredContent": data }))) else {
        return Ok(());
    };
    let result: Value = masked.decode().expect("the result is JSON");
    let text = result["content"][0]["text"].as_str().expect("the block has text");
    for copy in [&result["structuredContent"], &serde_json::from_str(text).expect("the text is JSON")] {
        assert_eq!(copy["note"].to_string().matches("planted@").count(), 0, "{copy}");
        assert!(!list.contains("salary") || copy["salary"] == MASKED, "{copy}");
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = check(&mut Unstructured::new(input));
});
