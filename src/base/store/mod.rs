//! The files that Palisade writes: held directories, locks and atomic replacement.

mod attributes;
mod conditional;
pub(crate) mod dir;
mod draft;
mod json;
mod output;
mod state;
#[cfg(test)]
mod tests;
pub(crate) mod trees;
mod unlocked;

pub(crate) use attributes::{ACCESS_ACL, DEFAULT_ACL, copy_attributes};
pub(crate) use conditional::{Attempt, Expected, write_if};
pub(crate) use dir::Dir;
pub(crate) use draft::{Draft, unused_name};
pub(crate) use json::{Versioned, read_json, update_json};
pub(crate) use output::{OutputFile, write_fully};
pub(crate) use state::{StateDir, existing_state_dir, state_dir, workspace_key};
pub(crate) use unlocked::Unlocked;

/// In the state directory, it has a record of each workspace that was run in.
pub(crate) const RECORDS: &str = "workspaces";

/// The SHA-256 of `bytes`, in hexadecimal.
pub(crate) fn digest(bytes: &[u8]) -> String {
    use sha2::Digest;
    hex(&sha2::Sha256::digest(bytes))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}
