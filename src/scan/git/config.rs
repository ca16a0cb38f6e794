//! Reads a config file with all that it includes.
//!
//! The condition of an `includeIf` is never tested: a command can change the branch or a remote, and so meet it.

use crate::redact::{Document, Format, Vouched};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use nix::unistd::User;

use super::{
    Env,
    files::{self, Unreadable},
    syntax::{Entry, parse},
};
use crate::base::error::{Context, Result, bail};

/// Git's own limit.
const DEEPEST_INCLUDE: usize = 10;
const MOST_FILES: usize = 4096;
const MOST_BYTES: usize = 16 << 20;

#[derive(Debug, Default)]
pub(super) struct Config {
    /// In git's order. A file that is included twice counts once.
    pub entries: Vec<Entry>,
    /// Every file that git would try to read, whether or not it is there.
    pub sources: BTreeSet<PathBuf>,
    /// The files that were read, and the lists and templates that they name.
    pub needed: Vec<PathBuf>,
    /// The files that were read, and that may hold a secret.
    pub with_secrets: Vec<PathBuf>,
}

/// Its limits hold for all the configs that it reads, taken together.
pub(super) struct Reader {
    pub home: Option<PathBuf>,
    unreadable: Unreadable,
    files: usize,
    bytes: usize,
}

impl Reader {
    pub(super) fn new(env: Env<'_>, unreadable: Unreadable) -> Self {
        let home = env("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
        Self { home, unreadable, files: 0, bytes: 0 }
    }

    /// Adds `file` and its includes to `config`.
    pub(super) fn read(&mut self, file: &Path, config: &mut Config) -> Result<()> {
        self.read_at_depth(file, 0, config)
    }

    fn read_at_depth(&mut self, file: &Path, depth: usize, config: &mut Config) -> Result<()> {
        if !config.sources.insert(file.into()) {
            return Ok(());
        }
        self.files += 1;
        if self.files > MOST_FILES {
            bail!("with {}, git has more than {MOST_FILES} config files; remove some includes", file.display());
        }
        let Some(text) = files::read(file, self.unreadable)? else { return Ok(()) };
        if depth > DEEPEST_INCLUDE {
            bail!("git's config {} is more than {DEEPEST_INCLUDE} includes deep; remove an include", file.display());
        }
        config.needed.push(file.into());
        if !Document::read(Format::GitConfig, text.clone(), &|_| Vouched::No).is_ok_and(|it| it.secrets.is_empty()) {
            config.with_secrets.push(file.into());
        }
        let directory = file.parent().unwrap_or(file);
        for entry in parse(&text).context(|| format!("cannot use git's config {}", file.display()))? {
            let is_needed = matches!(&*entry.key, "core.excludesfile" | "core.attributesfile" | "commit.template");
            let is_include = is_include(&entry);
            let mut named = None;
            if is_needed || is_include {
                named = self.expand(&entry.value).map(|path| directory.join(path));
            }
            self.bytes += size_of::<Entry>() + entry.key.len() + entry.value.len();
            self.bytes += named.as_ref().map_or(0, |path| path.as_os_str().len());
            if self.bytes > MOST_BYTES {
                bail!("with {}, git has more than 16 MiB of settings; remove some", file.display());
            }
            config.entries.push(entry);
            match named {
                Some(path) if is_include => self.read_at_depth(&path, depth + 1, config)?,
                Some(path) => config.needed.push(path),
                None => {}
            }
        }
        Ok(())
    }

    /// A value as git reads a path. It may still be relative. `None` if it names nothing.
    pub(super) fn expand(&self, value: &OsStr) -> Option<PathBuf> {
        let value = value.as_bytes();
        let value = value.strip_prefix(b":(optional)").unwrap_or(value);
        if value.is_empty() {
            return None;
        }
        if let Some(rest) = value.strip_prefix(b"%(prefix)/") {
            return Some(Path::new("/usr").join(OsStr::from_bytes(rest)));
        }
        let Some(value) = value.strip_prefix(b"~") else { return Some(OsStr::from_bytes(value).into()) };
        let (user, rest) = value.split_at(memchr::memchr(b'/', value).unwrap_or(value.len()));
        let mut path = match user {
            [] => self.home.clone()?,
            _ => User::from_name(str::from_utf8(user).ok()?).ok()??.dir,
        };
        path.as_mut_os_string().push(OsStr::from_bytes(rest));
        Some(path)
    }
}

pub(super) fn is_include(entry: &Entry) -> bool {
    entry.key == "include.path" || entry.section_and_name() == ("includeif", "path")
}
