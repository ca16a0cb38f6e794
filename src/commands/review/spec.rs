//! The specification that a review is about.

use std::path::Path;

use super::history;
use crate::{
    base::{
        error::{Context, Result, bail},
        paths,
        store::Dir,
    },
    facts::Project,
};

/// Codex takes about a million characters.
pub(crate) const MAX_SPEC_BYTES: u64 = 1_000_000;

/// What is to be reviewed.
pub(crate) struct Spec {
    pub(super) slug: String,
    /// Empty for a change alone.
    pub(super) text: String,
    /// The change since this revision is reviewed too.
    pub base: Option<String>,
}

impl Spec {
    /// For a change that has no specification.
    pub(crate) fn none() -> Self {
        Self { slug: "change".into(), text: String::new(), base: None }
    }

    /// Follows no link that leads from the workspace to something that should not be sent.
    pub(crate) fn read(typed: &Path, project: &Project) -> Result<Self> {
        let path = paths::absolute(typed, &project.origin);
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            bail!("--spec {}: give a file", typed.display())
        };
        let bytes = Dir::open(parent, Some(project.scope()), false)
            .and_then(|directory| directory.read(name, MAX_SPEC_BYTES))
            .context(|| "--spec".into())?;
        match bytes {
            Some(bytes) => Self::new(&name.to_string_lossy(), &bytes),
            None => bail!("--spec {}: there is no such file", typed.display()),
        }
    }

    pub(crate) fn new(name: &str, bytes: &[u8]) -> Result<Self> {
        if bytes.trim_ascii().is_empty() {
            bail!("the spec is empty; write down what is to be reviewed");
        } else if bytes.len() as u64 > MAX_SPEC_BYTES {
            bail!("the spec is larger than {MAX_SPEC_BYTES} bytes; review it in parts");
        }
        let slug = history::plain(name.strip_suffix(".md").unwrap_or(name));
        Ok(Self { slug, text: encoding_rs::UTF_8.decode(bytes).0.into_owned(), base: None })
    }
}
