//! A secret that stays with Palisade, and the stand-in that the command holds in its place.

use crate::{
    base::error::{Result, bail},
    policy::hosts::HostRule,
    redact::{Secrets, Source, StandIns},
};

const LONGEST_VALUE: usize = 16 << 10;

/// It has no `Debug`, so that it cannot be printed by accident.
pub(crate) struct Credential {
    pub name: String,
    pub hosts: Vec<HostRule>,
    pub value: Vec<u8>,
    /// As long as the value.
    pub stand_in: Vec<u8>,
}

impl Credential {
    pub(crate) fn new(
        name: &str,
        source: &Source,
        value: &[u8],
        hosts: Vec<HostRule>,
        stand_ins: &mut StandIns,
    ) -> Result<Self> {
        Self::check(name, value)?;
        let value = value.trim_ascii();
        Ok(Self { name: name.to_owned(), hosts, value: value.to_vec(), stand_in: stand_ins.pin(source, name, value) })
    }

    /// Whether the proxy could put `value` into a request.
    pub(crate) fn check(name: &str, value: &[u8]) -> Result<()> {
        let value = value.trim_ascii();
        if value.iter().any(u8::is_ascii_control) {
            bail!("the credential {name} holds a line break or a control character, which no header can carry");
        }
        if value.len() > LONGEST_VALUE {
            bail!("the credential {name} is over 16 KiB, which is too long for a header");
        }
        if !Secrets::default().add_value(value) || !value.iter().any(u8::is_ascii_alphanumeric) {
            bail!("the credential {name} is too short to be told from ordinary text; pass it with --secret");
        }
        Ok(())
    }
}
