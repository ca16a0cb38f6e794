//! Which network destinations a run may reach.

/// One `--allow-host` value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HostRule(String);

impl std::str::FromStr for HostRule {
    type Err = crate::error::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.to_owned()))
    }
}

impl std::fmt::Display for HostRule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
