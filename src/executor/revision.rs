//! The policy's files as one commit has them, for `--config-ref`.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::confined_git;
use crate::config::{self, Config, Format};
use crate::error::{Context, Result, bail};

type Files = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Clone)]
pub(super) struct Revision {
    root: PathBuf,
    /// A name at first, and the commit's id once git has answered.
    commit: String,
}

impl Revision {
    /// Also gives the config that applies in `cwd` at that commit, and its workspace.
    pub(super) fn open(
        root: &Path,
        name: &str,
        cwd: &Path,
        explicit: Option<&Path>,
    ) -> Result<(Self, Option<(PathBuf, Config)>)> {
        // A search that finds nothing names every place to look, so that git is asked once.
        let mut places = Vec::new();
        let _ = config::locate_with(cwd, Some(root), explicit, |path| {
            places.push(path.to_owned());
            false
        });
        let named = Self { root: root.to_owned(), commit: name.to_owned() };
        let (commit, files) = named.ask(&places)?;
        let revision = Self { commit, ..named };
        let exists = |path: &Path| files.contains_key(path);
        let Some(located) = config::locate_with(cwd, Some(root), explicit, exists)? else {
            return Ok((revision, None));
        };
        let mut config = config::parse(&located, &files[&located.path])?;
        revision.take_pattern_files(&mut config, &located.workspace)?;
        Ok((revision, Some((located.workspace, config))))
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
    }

    /// The contents of those `paths` that are files in the commit.
    pub(super) fn files(&self, paths: &[PathBuf]) -> Result<Files> {
        Ok(if paths.iter().any(|path| self.covers(path)) { self.ask(paths)?.1 } else { Files::new() })
    }

    fn take_pattern_files(&self, config: &mut Config, workspace: &Path) -> Result<()> {
        let (are_optional, redact) = (config.format == Format::Correctless, &mut config.redact);
        if are_optional {
            redact.pattern_files = config::PATTERN_FILES.map(|file| workspace.join(file)).into();
        }
        redact.committed = self.files(&redact.pattern_files)?;
        let is_missing = |file: &PathBuf| self.covers(file) && !redact.committed.contains_key(file);
        redact.pattern_files.retain(|file| !are_optional || !is_missing(file));
        match redact.pattern_files.iter().find(|file| is_missing(file)) {
            Some(file) => bail!("--config-ref: the pattern file {file:?} is not in that commit"),
            None => Ok(()),
        }
    }

    /// The commit's id, and the files.
    fn ask(&self, paths: &[PathBuf]) -> Result<(String, Files)> {
        let commit = format!("{}^{{commit}}", self.commit);
        let inside: Vec<_> =
            paths.iter().filter_map(|path| Some((path, path.strip_prefix(&self.root).ok()?))).collect();
        let mut questions = vec![commit.clone().into_bytes()];
        questions
            .extend(inside.iter().map(|(_, name)| [commit.as_bytes(), b":", name.as_os_str().as_bytes()].concat()));
        if questions.iter().flatten().any(|byte| b"\n\0".contains(byte)) {
            bail!("--config-ref cannot take a name or a directory with a line break in it");
        }
        let batch = ["cat-file", "--batch=%(objecttype) %(objectsize) %(objectname)", "--follow-symlinks"];
        let output = confined_git(&self.root, &batch, &[questions.join(&b'\n'), vec![b'\n']].concat())
            .context(|| format!("--config-ref {}", self.commit))?;
        let mut rest = &output[..];
        let Some(("commit", id, _)) = next_answer(&mut rest) else {
            bail!("--config-ref: cannot find the commit `{}`; fetch it first", self.commit)
        };
        let mut files = Files::new();
        for (path, name) in inside {
            match next_answer(&mut rest) {
                Some(("blob", _, content)) => _ = files.insert(path.clone(), content.to_vec()),
                Some(("symlink" | "dangling" | "loop", ..)) => {
                    bail!("--config-ref: {name:?} is a link that leads to no file in that commit")
                }
                _ => {}
            }
        }
        Ok((id.to_owned(), files))
    }
}

/// Takes one answer off `rest`: its kind, id and content. `None` if there is no such object.
fn next_answer<'a>(rest: &mut &'a [u8]) -> Option<(&'a str, &'a str, &'a [u8])> {
    let (header, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
    *rest = &after[1..];
    // Such a line repeats the question, whatever that holds.
    let header = str::from_utf8(header).ok().filter(|line| !line.ends_with(" missing"))?;
    let mut words = header.split(' ');
    let (kind, size) = (words.next()?, words.next()?.parse().ok()?);
    let (content, after) = rest.split_at_checked(size)?;
    *rest = after.get(1..)?;
    Some((kind, words.next().unwrap_or_default(), content))
}
