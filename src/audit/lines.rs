//! Reading a log, its rotated files first, one line at a time.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use super::log::{identity, rotated};
use crate::base::{
    error::{Context, Result},
    files::open_regular,
};

/// Far above any record. A longer line is read in pieces, none of which is a record.
const MAX_LINE: u64 = 64 << 20;

pub(super) struct Line<'a> {
    pub path: &'a Path,
    pub file: &'a File,
    pub number: u64,
    pub bytes: &'a [u8],
}

/// Whether `path` is a rotated file of `log`, and so is read with it.
pub(crate) fn is_rotated_from(path: &Path, log: &Path) -> bool {
    let number = path.extension().and_then(|digits| digits.to_str()?.parse::<u32>().ok());
    number.is_some() && path.with_extension("") == log
}

pub(super) fn for_each_line(log: &Path, mut visit: impl FnMut(Line)) -> Result<()> {
    let attempt = |path: &Path| format!("cannot read the audit log {}", path.display());
    let log = &match log.is_symlink() {
        true => log.canonicalize().context(|| attempt(log))?,
        false => log.to_owned(),
    };
    // Opened before the listing, so that a rotation in between hides nothing.
    let current = open_regular(log);
    let current_identity = current.as_ref().ok().and_then(|file| identity(file).ok());
    let older = rotated_paths(log);
    for path in &older {
        let file = open_regular(path).context(|| attempt(path))?;
        if identity(&file).ok() == current_identity {
            break;
        }
        read(path, &file, &mut visit).context(|| attempt(path))?;
    }
    match current {
        // A writer died between its rotation and its append.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !older.is_empty() => Ok(()),
        _ => current.and_then(|file| read(log, &file, &mut visit)).context(|| attempt(log)),
    }
}

fn rotated_paths(log: &Path) -> Vec<PathBuf> {
    let dir = Path::new(".").join(log.parent().unwrap_or(log));
    let found = log.file_name().and_then(|name| rotated(&dir, name).ok()).unwrap_or_default();
    found.into_iter().map(|(_, name)| log.with_file_name(name)).collect()
}

fn read(path: &Path, file: &File, visit: &mut impl FnMut(Line)) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let (mut buffer, mut number) = (Vec::new(), 0);
    while (&mut reader).take(MAX_LINE).read_until(b'\n', &mut buffer)? > 0 {
        number += 1;
        visit(Line { path, file, number, bytes: buffer.strip_suffix(b"\n").unwrap_or(&buffer) });
        buffer.clear();
    }
    Ok(())
}
