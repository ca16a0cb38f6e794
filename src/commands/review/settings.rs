//! The config's say in a review. Anyone who can write to the repository may have changed it.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use crate::{
    base::error::{Context, Result, bail},
    config::{Format, Review},
    facts::Project,
    policy::allowlist::{Allowlist, Shape},
};

const LONGEST: Duration = Duration::from_secs(300);

pub(super) struct Settings {
    pub bin: String,
    pub model: Option<String>,
    pub timeout: Duration,
    /// Where the reviewer starts: a real path in the workspace.
    pub directory: PathBuf,
}

impl Settings {
    /// An error is the reason to skip the review.
    pub(super) fn read(project: &Project) -> Result<Self> {
        let Review { enabled, bin, args, model, timeout } = project.config.review.clone()?;
        match (project.config.format, enabled) {
            (Format::Correctless, None | Some(false)) => {
                bail!("reviews are off; set workflow.require_external_review to true")
            }
            (_, Some(false)) => bail!("reviews are off; set review.enabled to true"),
            _ if project.workspace.is_none() => {
                bail!("{} is never a workspace; change to a project", project.origin.display())
            }
            _ => {}
        }
        Ok(Self {
            bin: bin.unwrap_or("codex".into()),
            model: model.map(checked_model).transpose()?,
            timeout: timeout.unwrap_or(LONGEST).clamp(Duration::from_secs(1), LONGEST),
            directory: directory(&args.unwrap_or_default(), project)?,
        })
    }
}

fn checked_model(name: String) -> Result<String> {
    let fits = |letter: char| letter.is_ascii_alphanumeric() || "._-:/@".contains(letter);
    if name.starts_with('-') || !(1..=128).contains(&name.len()) || !name.chars().all(fits) {
        bail!("the model's name must be letters, digits and `._-:/@`, and not start with `-`");
    }
    Ok(name)
}

/// Checks the arguments. The launcher always passes the admitted flags, so only `--cd` has any effect.
fn directory(configured: &[String], project: &Project) -> Result<PathBuf> {
    let (mut words, mut kept) = (configured.iter().peekable(), Vec::<OsString>::new());
    while let Some(word) = words.next() {
        // The sandbox is the launcher's choice alone.
        if word == "--sandbox" {
            words.next_if(|value| !value.starts_with('-'));
        } else if !word.starts_with("--sandbox=") {
            kept.push(word.into());
        }
    }
    let grammar = Allowlist {
        flags: ["exec", "--json", "--ephemeral", "-"].map(String::from).into(),
        options: [("--cd".to_owned(), Shape::Path)].into(),
        positional: None,
    };
    if let Err(refusal) = grammar.admit(&kept, project.scope(), project.scope()) {
        // No config can add to this list.
        bail!("the reviewer's arguments are refused: {}", refusal.message.lead);
    }
    let (mut words, mut chosen) = (kept.iter().filter_map(|word| word.to_str()), ".");
    while let Some(word) = words.next() {
        let value = if word == "--cd" { words.next() } else { word.strip_prefix("--cd=") };
        chosen = value.unwrap_or(chosen);
    }
    let real = project.scope().join(chosen).canonicalize().context(|| format!("--cd {chosen}"))?;
    if !real.is_dir() || !real.starts_with(project.scope()) {
        bail!("--cd {chosen}: give a directory in the workspace");
    }
    Ok(real)
}
