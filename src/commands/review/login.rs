//! Codex's `auth.json`, and what may be taken back from the reviewer's copy of it.

use std::path::{Path, PathBuf};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::{
        error::{Context, Result, bail},
        store::Dir,
    },
    redact::Secrets,
};

pub(super) const FILE: &str = "auth.json";
pub(super) const MAX_BYTES: u64 = 256 * 1024;
const TOKENS: [&str; 3] = ["id_token", "access_token", "refresh_token"];

/// The user's login, as it was when the review began.
#[derive(Serialize, Deserialize)]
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

    /// What codex needs of a ChatGPT login. An API key beside it is left out.
    pub(super) fn to_lend(&self) -> String {
        let mut login = parse(self.text.as_bytes());
        if let Some(key) = login.get_mut("OPENAI_API_KEY") {
            *key = Value::Null;
        }
        format!("{login:#}")
    }

    /// Stores the tokens of the reviewer's `copy`, if they are new. Its commands may have written that file,
    /// so nothing else in it is kept, and only tokens that name the same account.
    pub(super) fn take_refresh(&self, copy: &[u8]) -> Result<()> {
        let (mut login, copy) = (parse(self.text.as_bytes()), parse(copy));
        if TOKENS.iter().all(|name| login["tokens"][name] == copy["tokens"][name]) {
            return Ok(());
        }
        if !is_refresh(&login["tokens"], &copy["tokens"]) {
            bail!("the reviewer's copy of the login was changed, and not by a refresh, so yours is left as it was");
        }
        for name in TOKENS {
            login["tokens"][name] = copy["tokens"][name].clone();
        }
        let is_time = |text: &&str| humantime::parse_rfc3339(text).is_ok();
        if let Some(time) = copy["last_refresh"].as_str().filter(is_time) {
            login["last_refresh"] = time.into();
        }
        Dir::open(&self.directory, None, false)
            .and_then(|directory| directory.replace(FILE, Some(self.text.as_bytes()), format!("{login:#}").as_bytes()))
            .context(|| "the refreshed login is not stored, so codex may ask you to log in again".into())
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

fn is_refresh(old: &Value, new: &Value) -> bool {
    let is_token = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
    let fits = |name: &&str| {
        new[name] == old[name] || (new[name].as_str().is_some_and(is_token) && owner(&new[name]) == owner(&old[name]))
    };
    old.is_object() && new["account_id"] == old["account_id"] && TOKENS.iter().all(fits)
}

/// The user and the account that a JSON web token claims to be for. Only its issuer can tell if that is true.
fn owner(token: &Value) -> [Value; 2] {
    let payload = token.as_str().and_then(|token| token.split('.').nth(1)).unwrap_or_default();
    let claims = parse(&URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).unwrap_or_default());
    [&claims["sub"], &claims["https://api.openai.com/auth"]["chatgpt_account_id"]].map(Value::clone)
}
