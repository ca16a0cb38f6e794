//! Which format a file has, by its name.

use std::path::Path;

use crate::redact::names::listed;

/// What people and editors put after the name of a file that they keep a copy of.
const BACKUP_ENDINGS: [&str; 7] = ["~", ".bak", ".backup", ".old", ".orig", ".save", ".tmp"];
const SWAP_ENDINGS: [&str; 3] = [".swp", ".swo", ".swn"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Dotenv,
    Shell,
    /// Also whatever else has one setting on a line.
    Ini,
    GitConfig,
    Json,
    Toml,
    Yaml,
    Xml,
    Netrc,
    Pgpass,
    /// All of it is one secret, apart from any certificates.
    Key,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Self {
        let written = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let name = original_name(&written);
        let ending = name.rsplit('.').next().unwrap_or(name).as_bytes();
        let is_in = |directory: &str| path.parent().is_some_and(|parent| parent.ends_with(directory));
        match name {
            // An editor's swap file holds the text in blocks of its own.
            _ if SWAP_ENDINGS.iter().any(|swap| written.ends_with(swap)) => Self::Key,
            _ if listed("json jsonc", ending) => Self::Json,
            _ if ending == b"toml" || is_in(".cargo") => Self::Toml,
            _ if listed("yml yaml kubeconfig condarc mambarc gemrc", ending) => Self::Yaml,
            "config" if is_in(".kube") || is_in(".bundle") => Self::Yaml,
            _ if ending == b"xml" || name == "nuget.config" => Self::Xml,
            _ if listed("netrc _netrc", ending) => Self::Netrc,
            _ if ending == b"pgpass" => Self::Pgpass,
            _ if name.starts_with(".envrc") || name.ends_with("activate") => Self::Shell,
            _ if listed("sh bash zsh", ending) => Self::Shell,
            _ if listed("php js mjs cjs ts py rb ini properties", ending) => Self::Ini,
            _ if name.starts_with(".env") || name.starts_with(".dev.vars") => Self::Dotenv,
            _ if listed("env flaskenv secrets renviron", ending) => Self::Dotenv,
            _ if listed("pem key p8 vault-token", ending) || name.starts_with("id_") => Self::Key,
            _ if name.ends_with("_rsa") || name.ends_with("_ed25519") => Self::Key,
            _ => Self::Ini,
        }
    }
}

/// The name of the file that `name` is a backup of, or else `name` itself.
pub(crate) fn original_name(name: &str) -> &str {
    if let Some(inside) = name.strip_prefix('#').and_then(|rest| rest.strip_suffix('#')) {
        return inside;
    }
    let mut endings = BACKUP_ENDINGS.iter().chain(&SWAP_ENDINGS);
    endings.find_map(|ending| name.strip_suffix(ending)).filter(|rest| !rest.is_empty()).unwrap_or(name)
}
