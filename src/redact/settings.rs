//! The `[redact]` settings.

use std::{collections::BTreeMap, path::PathBuf};

/// What the user can change about masking.
#[derive(Debug, Default, Clone, PartialEq)]
pub(crate) struct Settings {
    pub(crate) marker: Option<String>,
    pub(crate) emails: bool,
    pub(crate) patterns: Vec<String>,
    /// Each is a `gitleaks.toml`, or a list with one POSIX ERE a line.
    pub(crate) pattern_files: Vec<PathBuf>,
    /// The contents of those among them that come from a git revision, not from the disk.
    pub(crate) committed: BTreeMap<PathBuf, Vec<u8>>,
    /// The file that stands in for Correctless's pattern files. No config sets this or `preset`.
    pub(crate) source: Option<PathBuf>,
    pub(crate) preset: Option<Preset>,
}

/// Another tool, all of whose masks are added to ours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Preset {
    CodeDecay,
    Correctless,
}

impl Settings {
    /// These, laid on top of `defaults`.
    pub(crate) fn over(&self, defaults: &Self) -> Self {
        Self {
            marker: self.marker.clone().or(defaults.marker.clone()),
            emails: self.emails || defaults.emails,
            patterns: [&defaults.patterns[..], &self.patterns[..]].concat(),
            pattern_files: [&defaults.pattern_files[..], &self.pattern_files[..]].concat(),
            committed: self.committed.clone(),
            source: self.source.clone(),
            preset: self.preset,
        }
    }
}
