use super::*;

fn raw(text: &str) -> Raw {
    Raw::parse(text.to_owned().into(), 64).unwrap()
}

#[test]
fn a_secret_is_found_in_every_spelling() {
    let redactor = Redactor::default();
    redactor.register(["s3/cr\"et+é😀".to_owned()]);
    for (given, clean) in [
        (r#"{"a": "x s3/cr\"et+é😀 y", "n": 1.10}"#, r#"{"a": "x [redacted] y", "n": 1.10}"#),
        (r#"["\u00733\/cr\u0022et+\u00e9\ud83d\ude00"]"#, r#"["[redacted]"]"#),
        (r#"{"s3/cr\"et+é😀":1}"#, r#"{"[redacted]":1}"#),
        (r#""{\"k\":\"s3/cr\\\"et+é😀\"}""#, r#""{\"k\":\"[redacted]\"}""#),
        (r#""?k=s3%2Fcr%22et%2B%C3%A9%F0%9F%98%80""#, r#""?k=[redacted]""#),
    ] {
        assert_eq!(redactor.json(&raw(given)).as_str(), clean);
    }
    let after_half_a_pair = redactor.json(&raw(r#""\ud800 \u00733/cr\"et+é😀""#));
    assert!(after_half_a_pair.as_str().ends_with(" [redacted]\""), "{after_half_a_pair:?}");
}

#[test]
fn secrets_that_overlap_leave_no_part() {
    let redactor = Redactor::default();
    redactor.register(["qqq-first-mid".to_owned(), "mid-second-qqq".to_owned(), "first".repeat(2)]);
    assert_eq!(redactor.text("<qqq-first-mid-second-qqq>"), "<[redacted]>");
}

#[test]
fn a_secret_of_digits_leaves_valid_json() {
    let redactor = Redactor::default();
    redactor.register(["8675309421".to_owned()]);
    assert_eq!(redactor.json(&raw("[-8675309421.5, 7]")).as_str(), r#"["[redacted]", 7]"#);
}

#[test]
fn a_clean_value_is_not_copied() {
    let redactor = Redactor::default();
    redactor.register(["never-in-this-value".to_owned()]);
    let value = raw(r#"{"a":"\u00e9\n"}"#);
    assert_eq!(redactor.json(&value).bytes().as_ptr(), value.bytes().as_ptr());
}

#[test]
fn values_under_secret_keys_are_removed_at_any_depth() {
    let redactor = Redactor::default();
    let given =
        r#"{"db":[{"Pass\u0077ord" : {"a":["]"]}}],"x-api-key":7,"token":null,"body":"{\"accessToken\":\"t\"}"}"#;
    let stored = redactor.arguments(Some(&raw(given)));
    assert_eq!(
        stored.arguments.as_str(),
        r#"{"db":[{"Pass\u0077ord" : "[redacted]"}],"x-api-key":"[redacted]","token":null,"body":"{\"accessToken\":\"[redacted]\"}"}"#
    );
    assert!(stored.redacted);
}

#[test]
fn keys_that_only_look_secret_are_kept() {
    let redactor = Redactor::default();
    let given =
        raw(r#"{"max_tokens":5,"key":"SOC-1","page_token":"p","nextToken":"n","note":"password","author":"a"}"#);
    assert_eq!(redactor.arguments(Some(&given)), StoredArguments { arguments: given, sha256: None, redacted: false });
}

#[test]
fn long_arguments_are_redacted_before_they_are_cut() {
    let redactor = Redactor::default();
    let padding = "é".repeat(40_000);
    let stored = redactor.arguments(Some(&raw(&format!(r#"{{"password":"hunter2","text":"{padding}"}}"#))));
    let whole = format!(r#"{{"password":"[redacted]","text":"{padding}"}}"#);
    let start: String = stored.arguments.decode().unwrap();
    assert!(whole.starts_with(&start) && start.len() > 30_000 && start.len() <= PREFIX_BYTES);
    assert_eq!(stored.sha256, Some(digest::hex(whole)));
}

#[test]
fn a_credential_that_is_told_by_its_form_leaves_valid_json() {
    let redactor = Redactor::default();
    let body = "Ab-_9".repeat(55);
    let keys = raw(&format!(r#"["tgs_{body}\n", "\tgs_{body}", "tgs_short"]"#));
    assert_eq!(redactor.json(&keys).as_str(), r#"["tgs_[redacted]\n", "\tgs_[redacted]", "tgs_short"]"#);

    let token = raw(&format!(r#"{{"note":"Bearer eyJhbGciOiJ9.eyJzdWIiOiJ9.{body}"}}"#));
    let clean = r#"{"note":"Bearer eyJhbGciOiJ9.eyJzdWIiOiJ9.[redacted]"}"#;
    assert_eq!([redactor.arguments(Some(&token)).arguments.as_str(), &*redactor.text(token.as_str())], [clean, clean]);
    assert_eq!(redactor.json(&token), token);
}

#[test]
fn clones_share_their_secrets_and_other_redactors_do_not() {
    let redactor = Redactor::default();
    let clone = redactor.clone();
    redactor.register(["plain-words".to_owned()]);
    assert_eq!(clone.text("<plain-words>"), "<[redacted]>");
    assert_eq!(Redactor::default().text("<plain-words>"), "<plain-words>");
}
