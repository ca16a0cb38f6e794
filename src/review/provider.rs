//! Whom the user's codex talks to, and with which key. Nothing else of its config is used.

use std::env;
use std::path::Path;

use toml::{Table, Value};

use super::login::Login;
use crate::error::{Context, Error, Result, bail};
use crate::policy::grants::EnvGrant;
use crate::policy::hosts::{Destination, HostRule};
use crate::redact::{Secrets, is_secret_name};
use crate::store::Dir;

const MAX_CONFIG_BYTES: u64 = 4 << 20;
/// The top-level keys that choose a model and say how to reach it.
const CARRIED: [&str; 11] = [
    "model",
    "model_provider",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "model_context_window",
    "service_tier",
    "openai_base_url",
    "chatgpt_base_url",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
];

#[derive(Default)]
pub(super) struct Provider {
    pub name: String,
    /// For the throwaway `config.toml`.
    pub settings: Table,
    pub hosts: Vec<HostRule>,
    /// The variables that hold its key.
    pub variables: Vec<EnvGrant>,
    /// Another vendor's model has no business with an OpenAI login.
    pub uses_login: bool,
}

impl Provider {
    /// Adds the provider's keys to `secrets`. An error is the reason to skip the review.
    pub(super) fn read(home: &Path, login: Option<&Login>, secrets: &mut Secrets) -> Result<Self> {
        let config = read_config(home)?;
        let profile = text(&config, "profile").and_then(|name| entry(&config, "profiles", name));
        let mut provider = Self::default();
        for layer in [&config].into_iter().chain(profile) {
            let carried = layer.iter().filter(|(key, _)| CARRIED.contains(&key.as_str()));
            provider.settings.extend(carried.map(|(key, value)| (key.clone(), value.clone())));
        }
        let id = text(&provider.settings, "model_provider").unwrap_or("openai").to_owned();
        // Stated, so that a system-wide config cannot make the notice untrue.
        provider.settings.insert("model_provider".into(), id.clone().into());
        provider.name.clone_from(&id);
        match (id.as_str(), entry(&config, "model_providers", &id)) {
            ("openai", _) => provider.use_openai(login, None)?,
            (_, Some(table)) => provider.use_custom(table, login, secrets)?,
            ("ollama", None) => provider.reach("http://localhost:11434")?,
            ("lmstudio", None) => provider.reach("http://localhost:1234")?,
            _ => bail!("codex's provider `{id}` has no [model_providers] table with a base_url; add one"),
        }
        let values = provider.variables.iter().filter_map(|variable| variable.value.as_ref());
        values.for_each(|value| _ = secrets.add_value(value.as_encoded_bytes()));
        Ok(provider)
    }

    pub(super) fn model(&self) -> Option<&str> {
        text(&self.settings, "model")
    }

    /// Codex prefers `CODEX_API_KEY` to a login, and so do we.
    fn use_openai(&mut self, login: Option<&Login>, base_url: Option<&str>) -> Result<()> {
        self.uses_login = !self.pass("CODEX_API_KEY", "CODEX_API_KEY") && login.is_some();
        if self.variables.is_empty() && !self.uses_login {
            // Some versions read the one name, and some the other.
            self.pass("OPENAI_API_KEY", "OPENAI_API_KEY");
            self.pass("OPENAI_API_KEY", "CODEX_API_KEY");
        }
        let is_chatgpt = self.uses_login && login.is_some_and(Login::is_chatgpt);
        if let Ok(url) = env::var("OPENAI_BASE_URL").as_deref().map(str::trim)
            && !url.is_empty()
        {
            self.settings.entry("openai_base_url").or_insert(url.into());
        }
        let backend = text(&self.settings, "chatgpt_base_url").unwrap_or("https://chatgpt.com");
        let (backend, chosen) = (backend.to_owned(), base_url.or(text(&self.settings, "openai_base_url")));
        match chosen.map(str::to_owned) {
            Some(url) => self.reach(&url)?,
            None if is_chatgpt => self.name = "OpenAI".into(),
            None => {
                self.name = "OpenAI".into();
                self.reach("https://api.openai.com")?;
            }
        }
        if is_chatgpt {
            self.reach(&backend)?;
            self.reach("https://auth.openai.com")?;
        }
        Ok(())
    }

    fn use_custom(&mut self, table: &Table, login: Option<&Login>, secrets: &mut Secrets) -> Result<()> {
        let id = self.name.clone();
        if table.contains_key("auth") {
            bail!("codex's provider `{id}` gets its key from a command, which a review does not run; use env_key");
        }
        let key = text(table, "env_key");
        if let Some(name) = key.filter(|name| !self.pass(name, name)) {
            bail!("the key of codex's provider `{id}` is not set; export {name}");
        }
        for (_, name) in strings(table, "env_http_headers") {
            self.pass(name, name);
        }
        let fixed = strings(table, "http_headers").chain(strings(table, "query_params"));
        let fixed = fixed.filter(|(name, _)| is_secret_name(name) || *name == "key");
        // The last word, for `Bearer KEY`.
        let keys = fixed.filter_map(|(_, value)| value.split_whitespace().next_back());
        keys.chain(text(table, "experimental_bearer_token")).for_each(|key| _ = secrets.add_value(key.as_bytes()));

        let url = text(table, "base_url");
        if key.is_none() && table.get("requires_openai_auth") == Some(&Value::Boolean(true)) {
            self.use_openai(login, url)?;
        } else {
            self.reach(url.unwrap_or("https://api.openai.com"))?;
        }
        let only = Table::from_iter([(id, table.clone().into())]);
        self.settings.insert("model_providers".into(), only.into());
        Ok(())
    }

    /// False if `from` is not set.
    fn pass(&mut self, from: &str, name: &str) -> bool {
        let value = env::var_os(from).filter(|value| !value.is_empty());
        let grant = value.map(|value| EnvGrant { name: name.into(), value: Some(value) });
        grant.map(|grant| self.variables.push(grant)).is_some()
    }

    fn reach(&mut self, url: &str) -> Result<()> {
        let host = || {
            let uri: hyper::Uri = url.parse().ok()?;
            let port = [("https", 443), ("http", 80)].into_iter().find(|it| Some(it.0) == uri.scheme_str())?.1;
            Destination::parse(uri.authority()?.as_str(), port)?.to_string().parse().ok()
        };
        // The URL is not repeated: it may hold a password.
        let Some(host) = host() else {
            bail!("the base URL of codex's provider `{}` must be http or https, with no user or password", self.name)
        };
        if !self.hosts.contains(&host) {
            self.hosts.push(host);
        }
        Ok(())
    }
}

fn read_config(home: &Path) -> Result<Table> {
    if !home.exists() {
        return Ok(Table::new());
    }
    let bytes = Dir::open(home, None, false)?.read("config.toml", MAX_CONFIG_BYTES)?;
    // The error's own text would quote the line, and so perhaps a key.
    toml::from_slice(&bytes.unwrap_or_default())
        .map_err(|error| Error::new(error.message()))
        .context(|| format!("fix {}", home.join("config.toml").display()))
}

fn text<'a>(table: &'a Table, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}

fn entry<'a>(table: &'a Table, group: &str, name: &str) -> Option<&'a Table> {
    table.get(group)?.get(name)?.as_table()
}

fn strings<'a>(table: &'a Table, key: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let entries = table.get(key).and_then(Value::as_table).into_iter().flatten();
    entries.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
}
