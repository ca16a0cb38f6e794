//! A variable whose value is for one host alone.

use std::fmt;

use super::rule::HostRule;
use crate::base::error::{Error, bail};

/// One `--credential` value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct CredentialRule {
    pub name: String,
    pub host: HostRule,
}

impl std::str::FromStr for CredentialRule {
    type Err = Error;

    /// The text is never quoted back: a secret's value may stand where the name or the host belongs.
    fn from_str(text: &str) -> Result<Self, Error> {
        let Some((name, host)) = text.trim().split_once('=') else {
            bail!("write NAME=HOST or NAME=HOST:PORT, such as NPM_TOKEN=registry.example.com");
        };
        let is_name = name.starts_with(|letter: char| !letter.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_name {
            bail!("before the `=` goes a variable's name: letters, digits and `_`");
        }
        match HostRule::parse(host) {
            _ if host.starts_with('*') => bail!("a credential goes to hosts that are named in full, with no `*`"),
            Ok(host) if host.is_a_range() => bail!("a credential goes to one host and port, not to a range"),
            Ok(host) => Ok(Self { name: name.to_owned(), host }),
            Err(fix) => bail!("after the `=` goes a host, and not the variable's value; {fix}"),
        }
    }
}

impl fmt::Display for CredentialRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.host)
    }
}
