//! Codex's `auth.json`. Palisade refreshes it, and the reviewer gets a copy with no real token.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::{
    base::{
        error::{Result, bail},
        store::Dir,
    },
    redact::Secrets,
};

pub(super) const FILE: &str = "auth.json";
const MAX_BYTES: u64 = 256 * 1024;
const TOKENS: [&str; 3] = ["id_token", "access_token", "refresh_token"];

/// The claims about the account, which codex reads.
const ACCOUNT: &str = "https://api.openai.com/auth";
pub(super) const REFRESH_URL: &str = "https://auth.openai.com/oauth/token";
/// Codex's, for a token that names none.
const CLIENT: &str = "app_EMoamEEZ73f0CkXaXp7hrann";
/// Codex refreshes a token that has no expiry when it is this old.
const USUAL_LIFE: Duration = Duration::from_secs(8 * 24 * 3600);

/// The user's login, as it was when the review began.
pub(super) struct Login {
    directory: PathBuf,
    pub text: String,
}

pub(super) enum Kind {
    ApiKey(String),
    ChatGpt,
    Other,
}

impl Login {
    pub(super) fn read(directory: &Path) -> Result<Option<Self>> {
        if !directory.exists() {
            return Ok(None);
        }
        let bytes = Dir::open(directory, None, false)?.read(FILE, MAX_BYTES)?;
        let text = bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(text.map(|text| Self { directory: directory.to_owned(), text }))
    }

    /// Without an `auth_mode`, codex takes a stored key before tokens.
    pub(super) fn kind(&self) -> Kind {
        let login = parse(self.text.as_bytes());
        match (login["auth_mode"].as_str(), login["OPENAI_API_KEY"].as_str()) {
            (Some("apikey") | None, Some(key)) => Kind::ApiKey(key.into()),
            (Some("chatgpt" | "chatgptAuthTokens") | None, _) if login["tokens"].is_object() => Kind::ChatGpt,
            _ => Kind::Other,
        }
    }

    pub(super) fn access_token(&self) -> String {
        parse(self.text.as_bytes())["tokens"]["access_token"].as_str().unwrap_or_default().into()
    }

    /// The login as the reviewer gets it. It says whose the account is, and proves nothing.
    pub(super) fn to_lend(&self, stand_in: &str) -> String {
        let login = parse(self.text.as_bytes());
        let claims = json!({ ACCOUNT: claims(&login["tokens"]["id_token"])[ACCOUNT] });
        let id_token = [r#"{"alg":"none"}"#, &claims.to_string(), "palisade"].map(|part| URL_SAFE_NO_PAD.encode(part));
        let tokens = json!({
            "id_token": id_token.join("."),
            "access_token": stand_in,
            "refresh_token": "palisade",
            "account_id": login["tokens"]["account_id"],
        });
        format!("{:#}", json!({ "OPENAI_API_KEY": null, "tokens": tokens, "last_refresh": crate::audit::now() }))
    }

    /// What to send for new tokens, unless the present ones last for `needed`.
    pub(super) fn refresh_request(&self, needed: Duration) -> Option<Vec<u8>> {
        let login = parse(self.text.as_bytes());
        let claims = claims(&login["tokens"]["access_token"]);
        let end = match claims["exp"].as_u64() {
            Some(seconds) => SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?,
            None => humantime::parse_rfc3339(login["last_refresh"].as_str()?).ok()? + USUAL_LIFE,
        };
        let token = login["tokens"]["refresh_token"].as_str().filter(|token| !token.is_empty())?;
        let client = claims["client_id"].as_str().unwrap_or(CLIENT);
        let request = json!({ "client_id": client, "grant_type": "refresh_token", "refresh_token": token });
        (end < SystemTime::now() + needed).then(|| request.to_string().into_bytes())
    }

    /// A refresh ends the old tokens, so the new ones in the issuer's `reply` go to the user's file at once.
    pub(super) fn take_refresh(&mut self, reply: &[u8]) -> Result<()> {
        let (mut login, reply) = (parse(self.text.as_bytes()), parse(reply));
        let is_token = |token: &Value| {
            token.as_str().is_some_and(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic()))
        };
        if !is_token(&reply["access_token"]) {
            bail!("the answer has no token");
        }
        for name in TOKENS.into_iter().filter(|name| is_token(&reply[name])) {
            login["tokens"][name] = reply[name].clone();
        }
        login["last_refresh"] = crate::audit::now().into();
        let old = std::mem::replace(&mut self.text, format!("{login:#}"));
        Dir::open(&self.directory, None, false)?.replace(FILE, Some(old.as_bytes()), self.text.as_bytes())
    }
}

pub(super) fn add_secrets(file: &[u8], secrets: &mut Secrets) {
    let login = parse(file);
    let tokens = TOKENS.iter().map(|name| &login["tokens"][name]);
    let values = tokens.chain([&login["OPENAI_API_KEY"]]).filter_map(Value::as_str);
    values.for_each(|value| _ = secrets.add_value(value.as_bytes()));
    // This finds the fields with secret-like names in other kinds of login.
    if login.is_object() {
        secrets.add_value(file);
    }
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}

/// What a JSON web token says.
fn claims(token: &Value) -> Value {
    let payload = token.as_str().and_then(|token| token.split('.').nth(1)).unwrap_or_default();
    parse(&URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).unwrap_or_default())
}
