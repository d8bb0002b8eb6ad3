//! Subscriptions that outlast the rules which allowed them.

use super::*;

const UPDATED: &str = "notifications/resources/updated";

fn subscribed(gateway: &Gateway, era: Era, key: &str, uris: &[&str]) -> (Client, Stream) {
    let client = Client::new(&gateway.mcp_url("mock"), era).key(key).connect();
    let stream = client.listen(uris);
    (client, stream)
}

/// The URIs that a stream hears of when both resources change.
fn heard(mock: &Mock, stream: &mut Stream) -> Vec<Value> {
    for uri in ["mock://secret", "mock://doc"] {
        mock.notify(UPDATED, json!({ "uri": uri }));
    }
    let mut uris = Vec::new();
    while uris.last() != Some(&json!("mock://doc")) {
        uris.push(stream.expect(UPDATED)["params"]["uri"].clone());
    }
    uris
}

#[test]
fn a_reload_ends_the_subscriptions_that_it_forbids_and_charges_the_others_nothing() {
    let forbid = r#"forbid (principal in Group::"guests", action, resource == Uri::"mock://secret");"#;
    let agents = |groups| format!("agents:\n  one: {{ key: {KEY_ONE}, groups: [{groups}], budget: {{ calls: 2 }} }}\n");
    for era in Era::BOTH {
        let mock = Mock::stdio(Era::Legacy);
        let gateway = Gateway::start(&(agents("staff") + &mock.config()), &format!("{PERMIT_ALL}\n{forbid}"));
        let (_client, mut stream) = subscribed(&gateway, era, KEY_ONE, &["mock://secret", "mock://doc"]);
        assert_eq!(heard(&mock, &mut stream), ["mock://secret", "mock://doc"]);
        gateway.write_config(&(agents("guests") + &mock.config()));
        gateway.wait_for_log("reloaded");
        assert_eq!(heard(&mock, &mut stream), ["mock://doc"]);
        assert_eq!(mock.wait_for("resources/unsubscribe").message["params"]["uri"], "mock://secret");
        let records = gateway.records_after(1, "denied");
        let denial = records.iter().find(|record| record["event"] == "denied").unwrap();
        assert_eq!([&denial["method"], &denial["code"]], ["resources/subscribe", "forbidden"]);
    }
}

#[test]
fn a_stop_ends_its_agents_subscriptions_for_good() {
    for era in Era::BOTH {
        let mock = Mock::stdio(Era::Legacy);
        let gateway = Gateway::start(&format!("{KEYS}{}", mock.config()), PERMIT_ALL);
        let (_one, mut stopped) = subscribed(&gateway, era, KEY_ONE, &["mock://secret"]);
        let (_two, mut other) = subscribed(&gateway, era, KEY_TWO, &["mock://doc"]);
        for command in ["stop", "resume"] {
            assert_eq!(gateway.run(&[command, "--agent", "one"]).code, 0);
        }
        assert_eq!(heard(&mock, &mut other), ["mock://doc"]);
        mock.notify("notifications/prompts/list_changed", json!({}));
        assert_eq!(stopped.next().unwrap()["method"], "notifications/prompts/list_changed");
    }
}

#[test]
fn a_stop_of_all_calls_ends_every_subscription() {
    for era in Era::BOTH {
        let mock = Mock::stdio(Era::Legacy);
        let gateway = Gateway::start(&format!("{KEYS}{}", mock.config()), PERMIT_ALL);
        let (_one, mut stopped) = subscribed(&gateway, era, KEY_ONE, &["mock://secret"]);
        for command in ["stop", "resume"] {
            assert_eq!(gateway.run(&[command]).code, 0);
        }
        let (_two, mut later) = subscribed(&gateway, era, KEY_TWO, &["mock://doc"]);
        assert_eq!(heard(&mock, &mut later), ["mock://doc"]);
        mock.notify("notifications/prompts/list_changed", json!({}));
        assert_eq!(stopped.next().unwrap()["method"], "notifications/prompts/list_changed");
    }
}

#[test]
fn a_listen_with_nothing_left_to_hear_of_ends() {
    let mock = Mock::stdio(Era::Legacy);
    let gateway = front(&mock);
    let asked = json!({ "notifications": { "resourceSubscriptions": ["mock://doc"] } });
    let mut listen = gateway.client(Era::Modern, "mock").start("subscriptions/listen", asked);
    listen.expect("notifications/subscriptions/acknowledged");
    gateway.write("policies/main.cedar", "");
    gateway.wait_for_log("reloaded");
    assert_eq!(listen.next().unwrap()["result"]["resultType"], "complete");
}

#[test]
fn one_agents_subscriptions_leave_room_for_anothers() {
    let mock = Mock::stdio(Era::Legacy);
    let gateway = Gateway::start(&format!("{KEYS}{}", mock.config()), PERMIT_ALL);
    let listen = |key, batch: usize| {
        let uris: Vec<_> = (0..256).map(|number| format!("mock://{batch}/{number}")).collect();
        let client = Client::new(&gateway.mcp_url("mock"), Era::Modern).key(key);
        let mut stream =
            client.start("subscriptions/listen", json!({ "notifications": { "resourceSubscriptions": uris } }));
        let accepted =
            stream.next().unwrap()["params"]["notifications"]["resourceSubscriptions"].as_array().map(Vec::len);
        (accepted, stream)
    };
    let _greedy: Vec<_> = (0..4).map(|batch| listen(KEY_ONE, batch)).collect();
    assert!(listen(KEY_TWO, 4).0.is_some());
}
