//! Whom the user's codex talks to, and with which key. A login or a key goes nowhere else.

use std::env;

use toml::{Table, Value};

use super::{
    codex_config::{CodexConfig, text},
    keys::Keys,
    login::{Kind, Login},
};
use crate::{
    base::error::{Error, Result, bail},
    policy::{
        grants::EnvGrant,
        hosts::{Destination, HostRule},
    },
    proxy,
    redact::{Secrets, is_secret_name},
};

const OPENAI_API: &str = "https://api.openai.com";
const CHATGPT: &str = "https://chatgpt.com";
/// Built-in providers that sign in through a cloud's own tools, at hosts that those choose.
const CLOUDS: [&str; 3] = ["amazon-bedrock", "amazon-bedrock-runtime", "gcp"];
/// The keys of a provider's table that do the same.
const OTHER_SIGN_INS: [&str; 2] = ["aws", "gateway_oauth"];
/// The variable for a key that the user's config spells out.
const MOVED_KEY: &str = "PALISADE_PROVIDER_KEY";

#[derive(Default)]
pub(super) struct Provider {
    pub name: String,
    /// For the throwaway `config.toml`.
    pub settings: Table,
    pub hosts: Vec<HostRule>,
    pub keys: Keys,
    /// The other variables that codex reads for it.
    pub variables: Vec<EnvGrant>,
    /// Whether it takes a ChatGPT login.
    pub uses_login: bool,
    pub warnings: Vec<String>,
}

impl Provider {
    /// Adds the provider's keys to `secrets`. An error is the reason to skip the review.
    pub(super) fn choose(config: &CodexConfig, login: Option<&Login>, secrets: &mut Secrets) -> Result<Self> {
        let settings = config.carried();
        let id = text(&settings, "model_provider").unwrap_or("openai").to_owned();
        let mut provider = Self { name: id.clone(), settings, ..Self::default() };
        provider.settings.insert("model_provider".into(), id.clone().into());
        let login = login.filter(|_| config.keeps_login_in_a_file());
        match (id.as_str(), config.provider(&id)) {
            (cloud, _) if CLOUDS.contains(&cloud) => return Err(provider.hosts_unknown("signs in through its cloud")),
            ("openai" | "ollama" | "lmstudio", Some(_)) => {
                bail!("codex lets no [model_providers] table replace its provider `{id}`; give the table another name")
            }
            ("openai", None) => provider.use_openai(login)?,
            ("ollama", None) => provider.use_local(11434)?,
            ("lmstudio", None) => provider.use_local(1234)?,
            (_, Some(table)) => provider.use_custom(table, login, secrets)?,
            (_, None) => bail!("codex's provider `{id}` has no [model_providers] table with a base_url; add one"),
        }
        provider.keys.add_secrets(secrets);
        Ok(provider)
    }

    pub(super) fn model(&self) -> Option<&str> {
        text(&self.settings, "model")
    }

    fn use_openai(&mut self, login: Option<&Login>) -> Result<()> {
        let base_url = text(&self.settings, "openai_base_url").map(str::to_owned);
        self.sign_in_to_openai(login, base_url.as_deref())?;
        self.pass("OPENAI_ORGANIZATION");
        self.pass("OPENAI_PROJECT");
        let meant = variable("OPENAI_BASE_URL").and_then(|url| host_of(url.trim()));
        if base_url.is_some() || meant.is_none() || meant == host_of(OPENAI_API) {
            return Ok(());
        }
        // That key belongs to that host, which codex would not use.
        if self.keys.has("OPENAI_API_KEY") {
            bail!(
                "codex ignores OPENAI_BASE_URL, so OPENAI_API_KEY would go to OpenAI; \
                 set openai_base_url in codex's config.toml, or unset the variable"
            );
        }
        let fix = "to use that host, set openai_base_url in codex's config.toml";
        self.warnings.push(format!("codex ignores OPENAI_BASE_URL, and so does a review; {fix}"));
        Ok(())
    }

    /// Codex prefers `CODEX_API_KEY` to a login, and so do we.
    fn sign_in_to_openai(&mut self, login: Option<&Login>, base_url: Option<&str>) -> Result<()> {
        match (variable("CODEX_API_KEY"), login.map(Login::kind)) {
            (Some(key), _) | (None, Some(Kind::ApiKey(key))) => self.keys.add("CODEX_API_KEY", &key),
            (None, Some(Kind::ChatGpt)) => self.uses_login = true,
            (None, Some(Kind::Other)) => bail!(
                "codex's auth.json holds neither a ChatGPT login nor an API key, so the hosts that it is for are \
                 unknown; run `codex login`, or export CODEX_API_KEY"
            ),
            (None, None) => {
                if let Some(key) = variable("OPENAI_API_KEY") {
                    // Some versions read the one name, and some the other.
                    self.keys.add("OPENAI_API_KEY", &key);
                    self.keys.add("CODEX_API_KEY", &key);
                }
            }
        }
        if base_url.is_none() {
            self.name = "OpenAI".into();
        }
        if !self.uses_login {
            return self.reach(base_url.unwrap_or(OPENAI_API));
        }
        let backend = text(&self.settings, "chatgpt_base_url").unwrap_or(CHATGPT).to_owned();
        self.reach(base_url.unwrap_or(CHATGPT))?;
        self.reach(&backend)
    }

    fn use_local(&mut self, usual_port: u16) -> Result<()> {
        let port = variable("CODEX_OSS_PORT").and_then(|port| port.parse().ok()).unwrap_or(usual_port);
        self.pass("CODEX_OSS_PORT");
        self.pass("CODEX_OSS_BASE_URL");
        self.reach(&variable("CODEX_OSS_BASE_URL").unwrap_or(format!("http://localhost:{port}")))
    }

    fn use_custom(&mut self, table: &Table, login: Option<&Login>, secrets: &mut Secrets) -> Result<()> {
        let id = self.name.clone();
        if table.contains_key("auth") {
            bail!("codex's provider `{id}` gets its key from a command, which a review does not run; use env_key");
        }
        if let Some(key) = OTHER_SIGN_INS.iter().find(|key| table.contains_key(**key)) {
            return Err(self.hosts_unknown(&format!("signs in by its `{key}` table")));
        }
        let table = self.take_keys(table, secrets)?;
        let wants_openai = table.get("requires_openai_auth") == Some(&Value::Boolean(true));
        match text(&table, "base_url") {
            url if wants_openai && text(&table, "env_key").is_none() => self.sign_in_to_openai(login, url)?,
            Some(url) => self.reach(url)?,
            None => return Err(self.hosts_unknown("has no base_url")),
        }
        if let Some(url) = text(&table, "model_catalog_url") {
            self.reach(url)?;
        }
        self.settings.insert("model_providers".into(), Table::from_iter([(id, table.into())]).into());
        Ok(())
    }

    /// Returns the table with variables in place of its keys: the model's commands can read codex's config.
    fn take_keys(&mut self, original: &Table, secrets: &mut Secrets) -> Result<Table> {
        let mut table = original.clone();
        table.remove("experimental_bearer_token");
        if let Some(name) = text(original, "env_key") {
            let Some(key) = variable(name) else {
                bail!("the key of codex's provider `{}` is not set; export {name}", self.name)
            };
            self.keys.add(name, &key);
        } else if let Some(token) = text(original, "experimental_bearer_token") {
            self.keys.add(MOVED_KEY, token);
            table.insert("env_key".into(), MOVED_KEY.into());
        }

        let (mut fixed, mut from_variables) = (Table::new(), Table::new());
        for (index, (header, value)) in strings(original, "http_headers").enumerate() {
            if proxy::authenticates(&header.to_lowercase()) {
                let name = format!("{MOVED_KEY}_{index}");
                self.keys.add(&name, value);
                from_variables.insert(header.into(), name.into());
            } else {
                self.leave_in_sight(header, value, secrets);
                fixed.insert(header.into(), value.into());
            }
        }
        for (header, name) in strings(original, "env_http_headers") {
            let Some(value) = variable(name) else { continue };
            if proxy::authenticates(&header.to_lowercase()) {
                self.keys.add(name, &value);
            } else {
                self.leave_in_sight(header, &value, secrets);
                secrets.add_value(value.as_bytes());
                self.pass(name);
                // A stand-in in this header would arrive as it is.
                if is_secret_name(name) {
                    self.keys.rule_out("a header that is not known to authenticate holds one");
                }
            }
            from_variables.insert(header.into(), name.into());
        }
        table.extend([("http_headers".into(), fixed.into()), ("env_http_headers".into(), from_variables.into())]);

        for (parameter, value) in strings(original, "query_params") {
            if self.leave_in_sight(parameter, value, secrets) {
                self.keys.rule_out("the URL holds one");
            }
        }
        Ok(table)
    }

    /// For a header or a parameter that no stand-in can fill. True if it looks like a key.
    fn leave_in_sight(&mut self, name: &str, value: &str, secrets: &mut Secrets) -> bool {
        let is_key = is_secret_name(name) || name == "key";
        if is_key {
            secrets.add_value(value.split_whitespace().next_back().unwrap_or_default().as_bytes());
            self.warnings.push(format!(
                "the model's commands may read the provider's `{name}`, which is no authentication header; use env_key"
            ));
        }
        is_key
    }

    fn pass(&mut self, name: &str) {
        self.variables.extend(variable(name).map(|value| EnvGrant { name: name.into(), value: Some(value.into()) }));
    }

    fn reach(&mut self, url: &str) -> Result<()> {
        // The URL is not repeated: it may hold a password.
        let Some(host) = host_of(url) else {
            bail!("the base URL of codex's provider `{}` must be http or https, with no user or password", self.name)
        };
        if !url.to_lowercase().starts_with("https:") && host.loopback_addresses().is_empty() {
            self.keys.rule_out("the provider is reached without TLS");
        }
        if !self.hosts.contains(&host) {
            self.hosts.push(host);
        }
        Ok(())
    }

    fn hosts_unknown(&self, why: &str) -> Error {
        Error::new(format!(
            "codex's provider `{}` {why}, so Palisade cannot name the hosts that the repository would go to; \
             use a provider with a base_url and an env_key",
            self.name
        ))
    }
}

fn host_of(url: &str) -> Option<HostRule> {
    let uri: hyper::Uri = url.parse().ok()?;
    let port = match uri.scheme_str()? {
        "https" => 443,
        "http" => 80,
        _ => return None,
    };
    Destination::parse(uri.authority()?.as_str(), port)?.to_string().parse().ok()
}

/// As codex reads one: a blank value is none.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn strings<'a>(table: &'a Table, key: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let entries = table.get(key).and_then(Value::as_table).into_iter().flatten();
    entries.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
}
