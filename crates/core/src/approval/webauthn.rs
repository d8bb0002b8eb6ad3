//! The relying party's side of WebAuthn Level 3, sections 7.1 and 7.2.
//!
//! A key is trusted because the config lists it, so attestation is neither asked for nor read.

use anyhow::{Context, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::config::Passkey;
use crate::digest;
use crate::text::excerpt;

/// How long a person has to answer a challenge.
pub const CHALLENGE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(300);

/// The most text in one member of an answer. It is journalled.
const MAX_MEMBER_BYTES: usize = 8 << 10;

const USER_PRESENT: u8 = 1;
const USER_VERIFIED: u8 = 1 << 2;
const BACKUP_ELIGIBLE: u8 = 1 << 3;
const BACKED_UP: u8 = 1 << 4;

/// A browser's `PublicKeyCredential`, as its `toJSON()` writes it.
#[derive(Debug, Deserialize)]
pub struct PublicKeyCredential {
    id: String,
    response: AuthenticatorResponse,
}

/// The `response` of a credential, from a registration or an authentication.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AuthenticatorResponse {
    #[serde(rename = "clientDataJSON")]
    client_data: String,
    authenticator_data: String,
    signature: String,
    user_handle: Option<String>,
    public_key: Option<String>,
    public_key_algorithm: i64,
}

/// The `clientDataJSON` that the browser has the authenticator sign.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientData {
    r#type: String,
    challenge: String,
    origin: String,
    cross_origin: Option<bool>,
    top_origin: Option<String>,
}

/// A passkey's assertion with its key: all that is needed to check it again. Binary members are in base64url.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SignedAssertion {
    pub key: String,
    pub client_data: String,
    pub authenticator_data: String,
    pub signature: String,
}

/// What an assertion says, once its signature is checked.
pub struct VerifiedAssertion {
    challenge: Vec<u8>,
    origin: String,
    pub sign_count: u32,
}

/// The console as a WebAuthn relying party. Its passkeys work at this one origin.
pub struct RelyingParty {
    origin: String,
    id: String,
}

impl RelyingParty {
    pub fn at(console: &Url) -> anyhow::Result<Self> {
        let id = console.domain().context("passkeys do not work at an IP address: set `admin.url` to a name")?;
        Ok(Self { origin: console.origin().ascii_serialization(), id: id.to_owned() })
    }

    /// For `PublicKeyCredential.parseRequestOptionsFromJSON`.
    pub fn request_options(&self, challenge: &[u8], passkeys: &[Passkey]) -> Value {
        json!({
            "challenge": URL_SAFE_NO_PAD.encode(challenge),
            "rpId": self.id,
            "allowCredentials": descriptors(passkeys),
            "userVerification": "required",
            "timeout": CHALLENGE_TIMEOUT.as_secs() * 1000,
        })
    }

    /// For `PublicKeyCredential.parseCreationOptionsFromJSON`.
    pub fn creation_options(&self, challenge: &[u8], operator: &str, passkeys: &[Passkey]) -> Value {
        json!({
            "challenge": URL_SAFE_NO_PAD.encode(challenge),
            "rp": { "id": self.id, "name": "toolgate" },
            "user": { "id": user_handle(operator), "name": operator, "displayName": operator },
            "pubKeyCredParams": Passkey::ALGORITHMS.map(|(_, number)| json!({ "type": "public-key", "alg": number })),
            "excludeCredentials": descriptors(passkeys),
            "authenticatorSelection": { "residentKey": "discouraged", "userVerification": "required" },
            "attestation": "none",
            "timeout": CHALLENGE_TIMEOUT.as_secs() * 1000,
        })
    }

    /// Reads the passkey out of a new credential.
    pub fn register(&self, credential: PublicKeyCredential, challenge: &[u8]) -> anyhow::Result<Passkey> {
        let PublicKeyCredential { id, response } = credential;
        let made = read("webauthn.create", &decode(&response.client_data)?, &decode(&response.authenticator_data)?)?;
        self.expect(&made, challenge)?;
        let algorithm = Passkey::ALGORITHMS.into_iter().find(|(_, number)| *number == response.public_key_algorithm);
        let ((algorithm, _), key) =
            algorithm.zip(response.public_key).context("its key is not ES256, EdDSA or RS256")?;
        format!("{algorithm}:{id}:{key}").parse().map_err(|_| anyhow!("its id or its public key cannot be read"))
    }

    /// Checks an operator's answer to the challenge that was made for this digest.
    pub fn authenticate(
        &self,
        PublicKeyCredential { id, response }: PublicKeyCredential,
        (operator, passkeys): (&str, &[Passkey]),
        digest: &[u8; 32],
        challenge: &[u8],
    ) -> anyhow::Result<(SignedAssertion, VerifiedAssertion)> {
        let passkey = passkeys.iter().find(|passkey| passkey.id() == id);
        let passkey = passkey.with_context(|| format!("it is not in `operators.{operator}.passkeys`"))?;
        let AuthenticatorResponse { client_data, authenticator_data, signature, user_handle: handle, .. } = response;
        ensure!(handle.is_none_or(|it| it.is_empty() || it == user_handle(operator)), "it was made for someone else");
        let signed = SignedAssertion { key: passkey.as_str().to_owned(), client_data, authenticator_data, signature };
        let verified = signed.verify(digest)?;
        self.expect(&verified, challenge)?;
        Ok((signed, verified))
    }

    /// Other ports of the same host share its passkeys, so the whole origin is compared.
    fn expect(&self, verified: &VerifiedAssertion, challenge: &[u8]) -> anyhow::Result<()> {
        ensure!(verified.challenge == challenge, "it answers another challenge than the last");
        let (used, own) = (excerpt(&verified.origin), &self.origin);
        ensure!(verified.origin == *own, "it was used at {used}, and the console is at {own}: see `admin.url`");
        Ok(())
    }
}

/// The call's digest, then 32 random bytes.
pub fn challenge(digest: &[u8; 32]) -> Vec<u8> {
    [*digest, rand::random()].concat()
}

impl SignedAssertion {
    /// Checks that a verified user signed this digest with this key.
    pub fn verify(&self, digest: &[u8; 32]) -> anyhow::Result<VerifiedAssertion> {
        let passkey: Passkey = self.key.parse().map_err(|_| anyhow!("its key cannot be read"))?;
        let (client_data, authenticator_data) = (decode(&self.client_data)?, decode(&self.authenticator_data)?);
        let verified = read("webauthn.get", &client_data, &authenticator_data)?;
        ensure!(verified.challenge.starts_with(digest), "it signs another call");
        let message = [authenticator_data.as_slice(), &digest::bytes(&client_data)].concat();
        ensure!(passkey.has_signed(&message, &decode(&self.signature)?), "its signature is wrong");
        Ok(verified)
    }
}

/// The steps that both ceremonies share.
fn read(ceremony: &str, client_data: &[u8], authenticator_data: &[u8]) -> anyhow::Result<VerifiedAssertion> {
    let client_data = client_data.strip_prefix("\u{feff}".as_bytes()).unwrap_or(client_data);
    let client: ClientData = serde_json::from_slice(client_data).ok().context("its client data cannot be read")?;
    ensure!(client.r#type == ceremony, "its type is not `{ceremony}`");
    ensure!(client.cross_origin != Some(true) && client.top_origin.is_none(), "it was used inside another site's page");
    let parts = authenticator_data.split_first_chunk::<32>().and_then(|(site, rest)| Some((site, rest.first_chunk()?)));
    let (site, &[flags, a, b, c, d]) = parts.context("its authenticator data is too short")?;
    let origin = Url::parse(&client.origin).ok();
    ensure!(origin.as_ref().and_then(Url::domain).map(digest::bytes) == Some(*site), "it belongs to another site");
    ensure!(flags & USER_PRESENT != 0, "no user was present");
    ensure!(flags & USER_VERIFIED != 0, "the user was not verified, by PIN or biometrics");
    ensure!(flags & BACKUP_ELIGIBLE != 0 || flags & BACKED_UP == 0, "its backup flags contradict each other");
    let sign_count = u32::from_be_bytes([a, b, c, d]);
    Ok(VerifiedAssertion { challenge: decode(&client.challenge)?, origin: client.origin, sign_count })
}

fn decode(text: &str) -> anyhow::Result<Vec<u8>> {
    ensure!(text.len() <= MAX_MEMBER_BYTES, "a member is longer than {MAX_MEMBER_BYTES} bytes");
    URL_SAFE_NO_PAD.decode(text).ok().context("a member is not base64url")
}

fn user_handle(operator: &str) -> String {
    URL_SAFE_NO_PAD.encode(digest::of_parts(["toolgate operator", operator]))
}

fn descriptors(passkeys: &[Passkey]) -> Vec<Value> {
    passkeys.iter().map(|passkey| json!({ "type": "public-key", "id": passkey.id() })).collect()
}
