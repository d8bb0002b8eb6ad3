//! The kinds, on text that was written for this test. The labels are model-labelled.

use super::*;

const EMAILS: &[&str] = &[
    "ann@example.com",
    "Ann.O'Neil+billing@mail.example.co.uk",
    "j.müller@bücher.example",
    "x_1@163.example",
    "ANN@EXAMPLE.ORG",
    "иван@пример.рф",
    "a-b@sub-1.example.xn--p1ai",
    "nick@example.net",
    "tom@example.io",
    "ann&#64;example.com",
    "ann&#x40;example.com",
];
const PHONES: &[&str] = &[
    "+49 30 1234567",
    "+49 (0)30 123456-78",
    "+4915112345678",
    "+1 (415) 555-0123",
    "+1-415-555-0123",
    "+1.4155550123",
    "(+44) 20 7946 0958",
    "+33 1 23 45 67 89",
    "+91 98765 43210",
    "+81-3-1234-5678",
    "+41\u{a0}44\u{a0}668\u{a0}18\u{a0}00",
    "(415) 555-0123",
    "(415)555-0123",
    "415-555-0123",
    "415.555.0123",
    "415 555 0123",
    "1-800-555-0199",
    "030 1234567",
    "030/1234567",
    "0171 / 1234567",
    "(030) 123456",
    "020 7946 0958",
    "07700 900123",
    "01 23 45 67 89",
    "01.23.45.67.89",
    "0049 30 1234567",
    "03-1234-5678",
    "044 668 18 00",
];
const CARDS: &[&str] = &[
    "4111111111111111",
    "4111 1111 1111 1111",
    "4111-1111-1111-1111",
    "4111  1111  1111  1111",
    "4222222222222",
    "5555 5555 5555 4444",
    "2223003122003222",
    "378282246310005",
    "3782 822463 10005",
    "6011111111111117",
    "3056 930902 5904",
    "3566002020360505",
    "6200 0000 0000 0005",
    "6205 5000 0000 0000 004",
];
const IBANS: &[&str] = &[
    "DE89370400440532013000",
    "DE89 3704 0044 0532 0130 00",
    "GB82 WEST 1234 5698 7654 32",
    "DE89  3704  0044  0532  0130  00",
    "nl91abna0417164300",
    "FR14 2004 1010 0505 0001 3M02 606",
    "NO93 8601 1117 947",
    "CH93-0076-2011-6238-5295-7",
    "MT84MALT011000012345MTLCAST001S",
];

const ORDINARY: &[&str] = &[
    "2027-01-04",
    "2027-01-04T08:30:02.114+01:00",
    "2027-01-04 08:30:02 +0100",
    "04.01.2027 10:30",
    "01/04/2027 1030",
    "04-01-27 1030",
    "+2027-01-04 added",
    "20270104083002",
    "1798890000",
    "1798890000123",
    "1798890000123456",
    "2021 2022 2023 2024",
    "01/2027 1234",
    "08:30:02 1234 5678",
    "Mon, 04 Jan 2027 08:30:02 GMT",
    "1.2.3",
    "v10.0.19045.3803",
    "120.0.6099.129",
    "left-pad@1.3.0",
    "react@19.0.0-rc.next",
    "@types/node@22.x",
    "actions/checkout@v4",
    "logo@2x.png",
    r"react@19\.0\.0\-rc\.next",
    "a&b.example",
    "030  1234567",
    "git@example.com:team/app.git",
    "@app.route",
    "user@localhost",
    "$1,299.00",
    "1.234.567,89 €",
    "+1.234.567.890",
    "+12345678.90",
    "+12.5%",
    "-415.55",
    "1 234 567 890",
    "0.4111111111111111",
    "+52.5200066, +13.4049540",
    "192.168.100.200",
    "10.0.0.1:8080",
    "fe80::1234:5678",
    "00:1A:2B:03:04:05",
    "550e8400-e29b-41d4-a716-446655440000",
    "01234567-0123-4123-8123-012345678901",
    "01MB862QTPQA179YB6DPY9SKQ3",
    "de89a4111111111111111b3c",
    "ORD-415-555-0123",
    "INV-2027-000123",
    "SKU-0123-456789",
    "order 4155550123",
    "978-3-16-148410-0",
    "0-306-40615-2",
    "4006381333931",
    "1Z999AA10123456784",
    "CVE-2027-12345",
    "02134-1234",
    "1798890000123456789",
    "4111111111111112",
    "4111 1111 1111 1112",
    "DE89370400440532013001",
    "DE123456789",
    "headphones 1234567",
    "hotel 1234567",
    "phone_id: 1234567",
    "/2027/01/04/0123456789",
    "112-1234567-1234567",
];

fn personal() -> impl Iterator<Item = (&'static str, &'static str)> {
    let kinds = [("email", EMAILS), ("phone_number", PHONES), ("card_number", CARDS), ("iban", IBANS)];
    kinds.into_iter().flat_map(|(kind, samples)| samples.iter().map(move |sample| (kind, *sample)))
}

#[test]
fn each_kind_is_masked_whole_wherever_it_stands() {
    let places = ["#", "Use #.", "a\n#\nb", "a\t#\t7", "7,#,7", "<#>", "'#', then", "2027-01-04|#|x", "« # »"];
    for ((kind, sample), place) in personal().flat_map(|sample| places.map(|place| (sample, place))) {
        for list in [kind, ALL_KINDS] {
            assert_eq!(text(list, &place.replace('#', sample)).unwrap(), place.replace('#', MASKED), "{sample}");
        }
    }
}

#[test]
fn a_kind_masks_no_other() {
    for (kind, sample) in personal() {
        let others: Vec<_> = ALL_KINDS.split(", ").filter(|other| *other != kind).collect();
        assert_eq!(text(&others.join(","), sample).unwrap(), sample);
    }
}

#[test]
fn no_escape_hides_one() {
    for (_, sample) in personal() {
        let unicode: String = sample.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
        let percent = percent_encoding::utf8_percent_encode(sample, percent_encoding::NON_ALPHANUMERIC);
        for written in [unicode, sample.replace('/', "\\/").replace('+', "\\u002B"), percent.to_string()] {
            let nest = |value: &str, levels| {
                (0..levels)
                    .fold(format!(r#"{{"data":"\u003c{value}\n"}}"#), |inner, _| json!({ "text": inner }).to_string())
            };
            for levels in 0..4 {
                let masked = masks(ALL_KINDS).apply(&raw(&nest(&written, levels))).unwrap();
                assert_eq!(masked.as_str(), nest(MASKED, levels), "{written}");
            }
        }
    }
}

#[test]
fn plain_digits_are_a_phone_number_only_after_a_word_that_says_so() {
    for label in ["Phone: ", "Tel. ", "tel:", "mobile number = ", "\"homePhoneNumber\": \"", "FAX_NO=", "\"phone2\":\""]
    {
        for number in ["4155550123", "555-0123"] {
            assert_eq!(text("phone_number", &format!("{label}{number}")).unwrap(), format!("{label}{MASKED}"));
        }
    }
}

#[test]
fn a_number_of_a_rare_issuer_is_a_card_only_after_a_word_that_says_so() {
    for (label, is_masked) in [("\"credit_card_number\": ", true), ("Card no. ", true), ("parcel ", false)] {
        let masked = text("card_number", &format!("{label}503808606001")).unwrap();
        assert_eq!(masked.contains(MASKED), is_masked, "{masked}");
    }
}

#[test]
fn numbers_in_a_row_are_each_masked() {
    for (before, after) in [
        ("030 1234567 030 7654321", "[masked] [masked]"),
        ("+49 30 1234567 2027-01-04", "[masked] 2027-01-04"),
        ("415-555-0123/415-555-0124 x7", "[masked]/[masked] x7"),
        ("12 4111 1111 1111 1111 12/27", "12 [masked] 12/27"),
        ("4111111111111111 5555555555554444", "[masked] [masked]"),
        ("ann@example.com,bob@example.com-", "[masked],[masked]-"),
    ] {
        assert_eq!(text(ALL_KINDS, before).unwrap(), after);
    }
}

#[test]
fn markdowns_escapes_and_a_label_without_a_space_hide_nothing() {
    for (before, after) in [
        (r"ann\_b@example\.com", MASKED),
        ("to\n\\_a\\.b\\+c\\@my\\-mail\\.example\\.xn\\-\\-p1ai\\.", "to\n[masked]\\."),
        (r#"é "ann\_b@example\.com\" 100%25"#, r#"é "[masked]\" 100%25"#),
        ("IBANDE89370400440532013000", "IBAN[masked]"),
    ] {
        assert_eq!(data(ALL_KINDS, json!({ "note": before })), json!({ "note": after }));
    }
}

#[test]
fn dates_ids_versions_and_prices_stay() {
    for sample in ORDINARY.iter().flat_map(|sample| [(*sample).to_owned(), format!("It is\n{sample}, see.")]) {
        assert_eq!(text(ALL_KINDS, &sample).unwrap(), sample);
    }
}
