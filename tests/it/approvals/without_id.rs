//! Answering a held call without naming it.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Stdio};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::*;

/// A command whose standard input is a terminal.
struct Conversation {
    child: Child,
    keyboard: File,
}

impl Conversation {
    fn start(gateway: &Gateway, args: &[&str]) -> Self {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY;
        let terminal = rustix::fs::open(ptsname(&keyboard, Vec::new()).unwrap(), flags, rustix::fs::Mode::empty());
        let mut command = gateway.command(args);
        let child = command.stdin(terminal.unwrap()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        Self { child, keyboard: keyboard.into() }
    }

    /// What it prints up to this question.
    fn until(&mut self, question: &str) -> String {
        let (mut printed, mut byte) = (Vec::new(), [0]);
        while !printed.ends_with(question.as_bytes()) {
            let count = self.child.stderr.as_mut().unwrap().read(&mut byte).unwrap();
            assert_eq!(count, 1, "{}", String::from_utf8_lossy(&printed));
            printed.extend(byte);
        }
        String::from_utf8(printed).unwrap()
    }

    fn say(&mut self, answer: &str) {
        writeln!(self.keyboard, "{answer}").unwrap();
    }

    fn end_with(mut self, answer: &str) -> i32 {
        self.say(answer);
        self.child.wait().unwrap().code().unwrap()
    }
}

#[test]
fn a_script_answers_the_only_call_and_never_one_of_several() {
    let gateway = start(&bank(), "");
    assert!(gateway.run(&["approvals", "approve"]).stderr.contains("no call waits"));
    let ids = [1, 2].map(|sum| id_of(&pay(&gateway, json!({ "sum": sum }))));
    let several = gateway.run(&["approvals", "approve"]);
    assert!(several.code == 2 && ids.iter().all(|id| several.stderr.contains(id)), "{several:?}");

    let first_call = shown(&gateway, &ids[0])["call"].as_str().unwrap().to_owned();
    assert_eq!(gateway.run(&["approvals", "reject", &first_call]).code, 0);
    let approved = gateway.run(&["approvals", "approve"]);
    assert!(approved.code == 0 && approved.stdout.contains(r#"{"sum":2}"#), "{approved:?}");
    assert_eq!([1, 2].map(|sum| pay(&gateway, json!({ "sum": sum })).status), [403, 200]);
}

#[test]
fn a_person_is_asked_and_answers_only_the_call_that_was_shown() {
    let gateway = start(&bank(), "");
    let state = |id: &str| shown(&gateway, id)["state"].take();
    let first = id_of(&pay(&gateway, json!({ "sum": 1 })));
    let mut declining = Conversation::start(&gateway, &["approvals", "approve"]);
    declining.until("[y/N]");
    assert_eq!((declining.end_with(""), state(&first)), (1, json!("pending")));

    let mut approving = Conversation::start(&gateway, &["approvals", "approve"]);
    assert!(approving.until("[y/N]").contains(r#"{"sum":1}"#));
    let second = id_of(&pay(&gateway, json!({ "sum": 2 })));
    assert_eq!(approving.end_with("y"), 0);
    assert_eq!([state(&first), state(&second)], ["approved", "pending"]);

    let third = id_of(&gateway.call_as("key-of-bot", "mock", "wipe", json!({})));
    let mut choosing = Conversation::start(&gateway, &["approvals", "approve"]);
    assert!(choosing.until("[1-2]").contains(&format!("1  {third}")));
    choosing.say("1");
    choosing.until("type `wipe`:");
    assert_eq!(choosing.end_with("wipe"), 0);

    let mut rejecting = Conversation::start(&gateway, &["approvals", "reject"]);
    rejecting.until("Reject this call? [y/N]");
    assert_eq!(rejecting.end_with("yes"), 0);
    assert_eq!([state(&second), state(&third)], ["rejected", "approved"]);
}
