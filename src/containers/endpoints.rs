//! The endpoints that exist for a command. Any other is refused.

use hyper::{Method, Uri};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::refusal::{Result, refuse};

/// Before this version, a container could be given its privileges when it was started.
const OLDEST_VERSION: u32 = 24;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Action {
    /// The request has no body, and its reply is passed on as it comes.
    Pass,
    /// The same, but the reply is JSON that may name the run's things.
    Describe,
    Info,
    List,
    Create,
    Start,
    Remove,
    Attach,
    Upload,
    CreateExec,
    StartExec,
    Pull,
    Connect,
    Disconnect,
}

/// The method, the path with `*` for a name, the parameters that are passed on, and what is done.
#[rustfmt::skip]
const ENDPOINTS: &[(Method, &str, &str, Action)] = {
    use Action::*;
    const LOGS: &str = "follow stdout stderr since until timestamps tail details";
    &[
        (Method::GET, "_ping", "", Pass),
        (Method::HEAD, "_ping", "", Pass),
        (Method::GET, "version", "", Pass),
        (Method::GET, "info", "", Info),
        (Method::GET, "images/json", "", List),
        (Method::GET, "images/*/json", "", Describe),
        (Method::POST, "images/create", "platform", Pull),
        (Method::GET, "containers/json", "all", List),
        (Method::POST, "containers/create", "platform", Create),
        (Method::GET, "containers/*/json", "", Describe),
        (Method::GET, "containers/*/logs", LOGS, Pass),
        (Method::GET, "containers/*/stats", "stream one-shot", Pass),
        // Its one parameter would go to a `ps` on the host.
        (Method::GET, "containers/*/top", "", Pass),
        (Method::POST, "containers/*/start", "", Start),
        (Method::POST, "containers/*/restart", "t signal", Start),
        (Method::POST, "containers/*/stop", "t signal", Pass),
        (Method::POST, "containers/*/kill", "signal", Pass),
        (Method::POST, "containers/*/pause", "", Pass),
        (Method::POST, "containers/*/unpause", "", Pass),
        (Method::POST, "containers/*/wait", "condition", Pass),
        (Method::POST, "containers/*/resize", "h w", Pass),
        (Method::POST, "containers/*/attach", "logs stream stdin stdout stderr detachKeys", Attach),
        (Method::GET, "containers/*/archive", "path", Pass),
        (Method::HEAD, "containers/*/archive", "path", Pass),
        (Method::PUT, "containers/*/archive", "path noOverwriteDirNonDir copyUIDGID", Upload),
        (Method::DELETE, "containers/*", "force", Remove),
        (Method::POST, "containers/*/exec", "", CreateExec),
        (Method::POST, "exec/*/start", "", StartExec),
        (Method::POST, "exec/*/resize", "h w", Pass),
        (Method::GET, "exec/*/json", "", Pass),
        // There is none, but `docker inspect` asks.
        (Method::GET, "plugins/*/json", "", Describe),
        (Method::GET, "networks", "", List),
        (Method::POST, "networks/create", "", Create),
        (Method::GET, "networks/*", "", Describe),
        (Method::POST, "networks/*/connect", "", Connect),
        (Method::POST, "networks/*/disconnect", "", Disconnect),
        (Method::DELETE, "networks/*", "", Pass),
        (Method::GET, "volumes", "", List),
        (Method::POST, "volumes/create", "", Create),
        (Method::GET, "volumes/*", "", Describe),
        (Method::DELETE, "volumes/*", "force", Pass),
    ]
};

/// What an endpoint is about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Engine,
    Image,
    Container,
    Exec,
    Network,
    Volume,
}

/// A request that has an endpoint.
#[derive(Debug)]
pub(super) struct Call {
    pub method: Method,
    pub action: Action,
    pub kind: Kind,
    /// What stood for the `*`.
    pub name: Option<String>,
    version: Option<u32>,
    pattern: &'static str,
    passed: &'static str,
    /// Some clients repeat their body here, so one that is not known is dropped.
    parameters: Vec<(String, String)>,
}

impl Call {
    pub(super) fn of(method: &Method, uri: &Uri) -> Result<Self> {
        let whole = decoded(uri.path().trim_matches('/'));
        let (version, path) = match whole.strip_prefix("v1.").and_then(|rest| rest.split_once('/')) {
            Some((minor, path)) => match minor.parse() {
                Ok(minor @ OLDEST_VERSION..) => (Some(minor), path),
                _ => return refuse(format!("only version 1.{OLDEST_VERSION} of the API and later ones are served")),
            },
            None => (None, &*whole),
        };
        let pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let parameters = pairs.map(|(key, value)| (decoded(key), decoded(&value.replace('+', " ")))).collect();
        for &(_, pattern, passed, action) in ENDPOINTS.iter().filter(|(listed, ..)| listed == method) {
            let kind = Kind::of(pattern);
            let name = match pattern.split_once('*') {
                None if path == pattern => None,
                None => continue,
                Some((before, after)) => match path.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)) {
                    Some(name) if kind == Kind::Image || is_a_name(name) => Some(name.to_owned()),
                    _ => continue,
                },
            };
            return Ok(Self { method: method.clone(), action, kind, name, version, pattern, passed, parameters });
        }
        refuse("this endpoint is not served: a run can only pull and start images, and use its own containers")
    }

    pub(super) fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.iter().find(|(known, value)| known == key && !value.is_empty()).map(|(_, value)| &**value)
    }

    /// The path and query for the engine, which knows the thing as `name`.
    pub(super) fn target(&self, name: &str, added: &[(&str, &str)]) -> String {
        let version = self.version.map(|minor| format!("/v1.{minor}")).unwrap_or_default();
        let kept = self.passed.split(' ').filter_map(|key| Some((key, self.parameter(key)?)));
        let pair = |(key, value)| format!("{key}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
        let query: Vec<_> = kept.filter(|(key, _)| !key.is_empty()).chain(added.iter().copied()).map(pair).collect();
        format!("{version}/{}?{}", self.pattern.replace('*', name), query.join("&"))
    }
}

impl Kind {
    fn of(pattern: &str) -> Self {
        match pattern.split('/').next() {
            Some("images") => Self::Image,
            Some("containers") => Self::Container,
            Some("exec") => Self::Exec,
            Some("networks") => Self::Network,
            Some("volumes") => Self::Volume,
            _ => Self::Engine,
        }
    }
}

/// Whether it can name a container, a network or a volume. No such name is a path.
pub(super) fn is_a_name(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-".contains(letter))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
