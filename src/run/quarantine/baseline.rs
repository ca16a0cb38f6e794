//! What the files that other tools run held before a command could change them.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use nix::unistd::symlinkat;

use crate::{
    base::{
        files::read_start,
        store::{Dir, Draft},
    },
    scan::Armed,
};

/// A larger file is only noted. No installer's and no editor's is.
const LARGEST: u64 = 16 << 20;
const MOST_BYTES: u64 = 64 << 20;

#[derive(PartialEq)]
pub(super) enum State {
    File {
        mode: u32,
        content: Vec<u8>,
    },
    Link(PathBuf),
    /// Its content is not known. The text changes whenever the file does.
    Unread(String),
}

impl State {
    /// `None` for a directory, and if nothing is there. At most `limit` bytes are read.
    pub(super) fn of(path: &Path, limit: u64) -> Option<Self> {
        let found = path.symlink_metadata().ok().filter(|found| !found.is_dir())?;
        if found.is_symlink() {
            return fs::read_link(path).ok().map(Self::Link);
        }
        Some(match (found.len() <= limit.min(LARGEST)).then(|| read_start(path, LARGEST)).flatten() {
            Some(content) => Self::File { mode: found.mode() & 0o7777, content },
            None => Self::Unread(format!("{} {} {}", found.ino(), found.ctime(), found.ctime_nsec())),
        })
    }

    pub(super) fn content(&self) -> Option<&[u8]> {
        if let Self::File { content, .. } = self { Some(content) } else { None }
    }

    /// Nothing has the name `path`.
    pub(super) fn put_back(&self, path: &Path) -> io::Result<()> {
        let (above, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let directory = Dir::open_real(above, None, true)?;
        match self {
            Self::File { mode, content } => {
                let draft = Draft::filled(&directory, None, content)?;
                draft.file.set_permissions(PermissionsExt::from_mode(*mode))?;
                draft.publish_new(name)
            }
            Self::Link(text) => Ok(symlinkat(text, &directory, name)?),
            Self::Unread(_) => Err(io::Error::other("what it held before was too large to keep")),
        }
    }
}

#[derive(Default)]
pub(super) struct Baseline(pub BTreeMap<PathBuf, State>);

impl Baseline {
    pub(super) fn of(armed: &Armed) -> Self {
        let (mut baseline, mut left) = (Self::default(), MOST_BYTES);
        for path in armed.0.keys() {
            if let Some(state) = State::of(path, left) {
                left = left.saturating_sub(state.content().map_or(0, <[u8]>::len) as u64);
                baseline.0.insert(path.clone(), state);
            }
        }
        baseline
    }

    /// For each file: its path, its kind and the length of its bytes, each ended by a NUL, and then those bytes.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut encoded = Vec::new();
        for (path, state) in &self.0 {
            let (kind, bytes) = match state {
                State::File { mode, content } => (mode.to_string(), &content[..]),
                State::Link(text) => ("link".into(), text.as_os_str().as_bytes()),
                State::Unread(stamp) => ("unread".into(), stamp.as_bytes()),
            };
            encoded.extend(
                [path.as_os_str().as_bytes(), kind.as_bytes(), bytes.len().to_string().as_bytes(), bytes].join(&0),
            );
        }
        encoded
    }

    /// `None` if it is damaged.
    pub(super) fn decode(mut encoded: &[u8]) -> Option<Self> {
        let mut baseline = Self::default();
        while !encoded.is_empty() {
            let mut fields = encoded.splitn(4, |byte| *byte == 0);
            let (path, kind, length) = (fields.next()?, str::from_utf8(fields.next()?).ok()?, fields.next()?);
            let bytes;
            (bytes, encoded) = fields.next()?.split_at_checked(str::from_utf8(length).ok()?.parse().ok()?)?;
            let state = match kind {
                "link" => State::Link(OsStr::from_bytes(bytes).into()),
                "unread" => State::Unread(String::from_utf8_lossy(bytes).into()),
                mode => State::File { mode: mode.parse().ok()?, content: bytes.into() },
            };
            baseline.0.insert(OsStr::from_bytes(path).into(), state);
        }
        Some(baseline)
    }
}
