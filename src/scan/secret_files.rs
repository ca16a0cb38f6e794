//! The files that may hold secrets, each read once.

use std::{
    collections::BTreeSet,
    fs::Metadata,
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
};

use crate::{
    base::{files::open_regular, glob::is_listed, paths},
    redact::{Document, Format, Secrets, Vouched},
};

const LARGEST_FILE: usize = 1 << 20;
const MOST_BYTES: usize = 16 << 20;
const MOST_FILES: usize = 2000;

pub(crate) struct SecretFile {
    /// The name under which it was found, which may be a link.
    pub path: PathBuf,
    pub real: PathBuf,
    pub owner: Owner,
    pub content: Content,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    /// `--secret` and `--credential` can name its values.
    Project,
    /// Git, a tool, or another project.
    Other,
}

pub(crate) enum Content {
    Understood(Box<(Document, Metadata)>),
    /// It is hidden whole, for this reason. Its start is kept for the masker.
    Opaque {
        reason: String,
        start: Vec<u8>,
    },
    /// Its mode keeps this user out, which a command could change.
    Closed,
}

#[derive(Default)]
pub(crate) struct SecretFiles {
    files: Vec<SecretFile>,
    /// Names and globs whose values are plain, however random they look.
    vouched: Vec<String>,
    seen: BTreeSet<PathBuf>,
    bytes_read: usize,
}

impl SecretFile {
    pub(crate) fn document(&self) -> Option<&Document> {
        match &self.content {
            Content::Understood(read) => Some(&read.0),
            Content::Opaque { .. } | Content::Closed => None,
        }
    }

    pub(crate) fn may_hold_a_secret(&self) -> bool {
        self.document().is_none_or(|document| !document.secrets.is_empty())
    }
}

impl SecretFiles {
    pub(crate) fn new(vouched: Vec<String>) -> Self {
        Self { vouched, ..Self::default() }
    }

    pub(crate) fn vouched(&self) -> &[String] {
        &self.vouched
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &SecretFile> {
        self.files.iter()
    }

    /// Does nothing if there is no such file, or if it is known already.
    pub(crate) fn add(&mut self, path: &Path, format: Format, owner: Owner) {
        let Ok(metadata) = path.metadata() else { return };
        if metadata.is_dir() || (metadata.is_file() && metadata.len() == 0) {
            return;
        }
        let real = paths::real(path);
        if !real.starts_with("/dev") && self.seen.insert(real.clone()) {
            let content = self.read(&real, format, metadata);
            self.files.push(SecretFile { path: path.into(), real, owner, content });
        }
    }

    pub(super) fn into_first(self) -> Option<SecretFile> {
        self.files.into_iter().next()
    }

    pub(super) fn retain(&mut self, keep: impl FnMut(&SecretFile) -> bool) {
        self.files.retain(keep);
    }

    fn read(&mut self, real: &Path, format: Format, metadata: Metadata) -> Content {
        let opaque = |reason: &str, start| Content::Opaque { reason: reason.into(), start };
        if self.files.len() >= MOST_FILES || self.bytes_read > MOST_BYTES {
            return opaque("there are over 2,000 such files, or over 16 MiB of them", Vec::new());
        }
        let mut text = Vec::with_capacity(LARGEST_FILE.min(metadata.len() as usize) + 1);
        match open_regular(real).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut text)) {
            Ok(length) => self.bytes_read += length,
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => return Content::Closed,
            Err(cause) => return opaque(&cause.to_string(), Vec::new()),
        }
        if text.len() > LARGEST_FILE {
            return opaque("it is over 1 MiB", text);
        }
        let vouch = |name: &str| if is_listed(&self.vouched, name) { Vouched::Yes } else { Vouched::No };
        match Document::read(format, text.clone(), &vouch) {
            Ok(document) => Content::Understood(Box::new((document, metadata))),
            Err(reason) => opaque(&reason.to_string(), text),
        }
    }

    /// Each value that the project's files give `name`.
    pub(crate) fn values_of<'a>(&'a self, name: &'a str) -> Vec<(&'a SecretFile, &'a [u8])> {
        let mut values = Vec::new();
        for file in self.iter().filter(|file| file.owner == Owner::Project) {
            for value in file.document().into_iter().flat_map(|document| document.values_of(name)) {
                if !value.is_empty() {
                    values.push((file, value));
                }
            }
        }
        values
    }

    /// The value of `name` in the `.env` of `directory`, if every loader would read the same from every file.
    pub(crate) fn sole_value<'a>(&'a self, name: &'a str, directory: &Path) -> Option<&'a [u8]> {
        let values = self.values_of(name);
        let (_, value) = values.iter().find(|(file, _)| file.path == directory.join(".env"))?;
        let is_literal = !value.iter().any(|byte| b"$\\#\"'`".contains(byte));
        (is_literal && values.iter().all(|(_, other)| other == value)).then_some(value)
    }

    /// Where a file is unhidden, or the host cannot cover it, its values are still masked.
    pub(crate) fn add_secrets(&self, secrets: &mut Secrets) {
        for file in self.iter() {
            match &file.content {
                Content::Understood(read) => secrets.add_document(&read.0),
                Content::Opaque { start, .. } => secrets.add_dotenv(start),
                Content::Closed => {}
            }
        }
    }
}
