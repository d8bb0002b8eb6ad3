use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as B64;
use sha2::{Digest, Sha256};
use toolgate_core::approval::SignatureChecker;

use super::*;

const PRESENT_AND_VERIFIED: u8 = 0b101;

type Sign = Box<dyn Fn(&[u8]) -> Vec<u8>>;

/// An authenticator in software.
struct Key {
    id: String,
    algorithm: (&'static str, i64),
    public: String,
    sign: Sign,
}

/// What a browser and an authenticator put into an answer.
struct Ceremony {
    client: Value,
    site: &'static str,
    flags: u8,
    count: u32,
}

impl Key {
    fn new(name: &'static str) -> Self {
        let (number, public, sign): (_, _, Sign) = match name {
            "es256" => {
                let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
                let public = B64.encode(pair.public_key().as_der().unwrap().as_ref());
                (-7, public, Box::new(move |data| pair.sign(&SystemRandom::new(), data).unwrap().as_ref().into()))
            }
            "eddsa" => {
                let pair = Ed25519KeyPair::generate().unwrap();
                let public = B64.encode(pair.public_key().as_der().unwrap().as_ref());
                (-8, public, Box::new(move |data| pair.sign(data).as_ref().into()))
            }
            _ => {
                let pair = RsaKeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
                let public = B64.encode(pair.public_key().as_der().unwrap().as_ref());
                let sign = move |data: &[u8]| {
                    let mut signed = vec![0; 256];
                    pair.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), data, &mut signed).unwrap();
                    signed
                };
                (-257, public, Box::new(sign))
            }
        };
        Self { id: B64.encode(rand::random::<[u8; 16]>()), algorithm: (name, number), public, sign }
    }

    fn text(&self) -> String {
        format!("{}:{}:{}", self.algorithm.0, self.id, self.public)
    }

    fn answer(&self, Ceremony { client, site, flags, count }: Ceremony) -> Value {
        let data = [&Sha256::digest(site)[..], &[flags], &count.to_be_bytes()].concat();
        let signature = (self.sign)(&[&data[..], &Sha256::digest(client.to_string())[..]].concat());
        json!({ "id": self.id, "type": "public-key", "response": {
            "clientDataJSON": B64.encode(client.to_string()), "authenticatorData": B64.encode(data),
            "signature": B64.encode(signature), "publicKey": self.public, "publicKeyAlgorithm": self.algorithm.1,
        } })
    }
}

fn ceremony(gateway: &Gateway, kind: &str, path: &str) -> Ceremony {
    let options = api(gateway, "admin", path, Some(json!({})));
    assert_eq!(options.status, 200, "{}", options.text);
    let origin = gateway.admin_url.replace("127.0.0.1", "localhost");
    let client = json!({ "type": kind, "challenge": options.json["publicKey"]["challenge"], "origin": origin });
    Ceremony { client, site: "localhost", flags: PRESENT_AND_VERIFIED, count: 0 }
}

fn asked(gateway: &Gateway, id: &str) -> Ceremony {
    ceremony(gateway, "webauthn.get", &format!("approvals/{id}/challenge"))
}

fn send(gateway: &Gateway, id: &str, assertion: Value) -> Response {
    let consent = json!({ "digest": shown(gateway, id)["digest"], "assertion": assertion });
    api(gateway, "admin", &format!("approvals/{id}/approve"), Some(consent))
}

fn guarded(mock: &Mock, keys: &[&Key]) -> String {
    let passkeys: Vec<_> = keys.iter().map(|key| key.text()).collect();
    config(
        mock,
        "approvers: { passkey: true }",
        &format!("operators: {{ admin: {{ passkeys: {} }} }}", json!(passkeys)),
    )
}

#[test]
fn each_algorithm_signs_and_is_checked_offline() {
    let (mock, keys) = (bank(), ["es256", "eddsa", "rs256"].map(Key::new));
    let mut gateway = Gateway::start(&guarded(&mock, &keys.each_ref()), ASK);
    for key in &keys {
        let arguments = json!({ "to": "é\u{202e}", "sum": 5, "password": key.algorithm.0 });
        let id = id_of(&pay(&gateway, arguments.clone()));
        assert_eq!(send(&gateway, &id, key.answer(asked(&gateway, &id))).json["state"], "approved");
        assert_eq!(pay(&gateway, arguments).status, 200);
    }
    gateway.terminate();
    let verified = gateway.run(&["audit", "verify"]);
    assert!(verified.code == 0 && verified.stdout.contains("3 signed approvals"), "{verified:?}");
    assert!(!verified.stdout.contains("does not list"), "{verified:?}");
    gateway.write_config(&guarded(&mock, &[]));
    assert!(gateway.run(&["audit", "verify"]).stdout.contains("does not list"));

    // Whoever rewrites the journal can mend its hashes, but not these signatures.
    let journal = gateway.run(&["audit", "export", "--all"]).stdout;
    let check = |journal: &str| {
        let mut signatures = SignatureChecker::new(None);
        journal.lines().try_for_each(|record| signatures.check(record.as_bytes()))
    };
    assert_eq!(check(&journal), Ok(()));
    assert!(check(&journal.replace(r#""sum":5"#, r#""sum":6"#)).unwrap_err().contains("another call"));
    assert!(check(&journal.replace(&keys[0].public, &Key::new("es256").public)).unwrap_err().contains("is wrong"));
}

#[test]
fn every_step_of_the_check_can_refuse() {
    let (mock, key) = (bank(), Key::new("es256"));
    let gateway = Gateway::start(&guarded(&mock, &[&key]), ASK);
    let (id, other) = (id_of(&pay(&gateway, json!({}))), id_of(&pay(&gateway, json!({ "sum": 1 }))));
    let stale = asked(&gateway, &id).client["challenge"].clone();
    let foreign = asked(&gateway, &other).client["challenge"].clone();
    let changed = |key: &str, value: Value| {
        let mut ceremony = asked(&gateway, &id);
        ceremony.client[key] = value;
        ceremony
    };
    let fails = |ceremony, cause| refused(&send(&gateway, &id, key.answer(ceremony)), 403, cause);
    fails(changed("type", json!("webauthn.create")), "its type");
    fails(changed("challenge", stale), "another challenge");
    fails(changed("challenge", foreign), "another call");
    fails(changed("origin", json!("http://localhost:1")), "the console is at");
    fails(changed("crossOrigin", json!(true)), "another site's page");
    fails(Ceremony { site: "example.com", ..asked(&gateway, &id) }, "belongs to another site");
    fails(Ceremony { flags: 0b100, ..asked(&gateway, &id) }, "no user was present");
    fails(Ceremony { flags: 0b001, ..asked(&gateway, &id) }, "not verified");
    fails(Ceremony { flags: 0b10101, ..asked(&gateway, &id) }, "backup flags");
    let forger = Key { id: key.id.clone(), ..Key::new("es256") };
    let ceremony = asked(&gateway, &id);
    let again = Ceremony { client: ceremony.client.clone(), ..ceremony };
    refused(&send(&gateway, &id, forger.answer(ceremony)), 403, "signature is wrong");
    refused(&send(&gateway, &id, key.answer(again)), 409, "challenge is used");
    assert_eq!(id_of(&pay(&gateway, json!({}))), id);

    assert_eq!(send(&gateway, &id, key.answer(Ceremony { count: 7, ..asked(&gateway, &id) })).status, 200);
    refused(&send(&gateway, &other, key.answer(Ceremony { count: 7, ..asked(&gateway, &other) })), 403, "cloned");
}

#[test]
fn the_admin_token_does_not_get_round_a_passkey() {
    let (mock, trusted, own) = (bank(), Key::new("es256"), Key::new("eddsa"));
    let settings = guarded(&mock, &[&trusted]);
    let mut gateway = Gateway::start(&settings, ASK);
    let id = id_of(&pay(&gateway, json!({})));
    assert!(gateway.run(&["approvals", "approve", &id]).stderr.contains("must be approved with a passkey"));
    let made_here = own.answer(ceremony(&gateway, "webauthn.create", "passkeys/challenge"));
    assert_eq!(api(&gateway, "admin", "passkeys", Some(made_here)).json["passkey"], own.text());
    refused(&send(&gateway, &id, own.answer(asked(&gateway, &id))), 403, "operators.admin.passkeys");

    // With the gateway down, a command works on the state under whatever config it is given.
    gateway.terminate();
    gateway.write_config(&config(&mock, "", ""));
    assert_eq!(gateway.run(&["approvals", "approve", &id]).code, 0);
    gateway.write_config(&settings);
    gateway.restart();
    assert_eq!((id_of(&pay(&gateway, json!({}))), made(&mock)), (id, 0));
}
