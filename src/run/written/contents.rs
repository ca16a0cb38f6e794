//! What a file holds: its own bytes, and those that gzip or zip has packed into it.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    path::Path,
};

use flate2::read::MultiGzDecoder;
use nix::{
    errno::Errno,
    sys::stat::Mode,
    unistd::{Whence, lseek},
};
use zip::ZipArchive;

use crate::base::{files::open_regular, store::Unlocked};

const CHUNK: u64 = 256 << 10;
/// Deflate packs no tighter. Only an archive whose members overlap holds more.
const MOST_GROWTH: u64 = 1032;

/// Reads one file after another, with one buffer.
#[derive(Default)]
pub(super) struct Contents(Vec<u8>);

/// It gets one piece after another, until it returns true.
type Test<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

impl Contents {
    pub(super) fn any(&mut self, path: &Path, test: Test<'_>) -> io::Result<bool> {
        let mut file = open(path)?;
        self.read(&file)?;
        let (is_gzip, is_zip) = (self.0.starts_with(b"\x1f\x8b"), self.0.starts_with(b"PK\x03\x04"));
        loop {
            if test(&self.0) {
                return Ok(true);
            }
            if (self.0.len() as u64) < CHUNK || !skip_hole(&file)? {
                break;
            }
            self.read(&file)?;
        }
        if !is_gzip && !is_zip {
            return Ok(false);
        }
        file.rewind()?;
        let mut room = file.metadata()?.len().saturating_mul(MOST_GROWTH);
        if is_gzip {
            return self.any_unpacked(MultiGzDecoder::new(file), &mut room, test);
        }
        let Ok(mut archive) = ZipArchive::new(BufReader::new(file)) else { return Ok(false) };
        for index in 0..archive.len() {
            if let Ok(member) = archive.by_index(index)
                && self.any_unpacked(member, &mut room, test)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A damaged archive is read as far as it goes.
    fn any_unpacked(&mut self, mut member: impl Read, room: &mut u64, test: Test<'_>) -> io::Result<bool> {
        loop {
            let has_more = self.read(&mut member).is_ok_and(|count| count as u64 == CHUNK);
            if test(&self.0) {
                return Ok(true);
            }
            *room = room.checked_sub(self.0.len() as u64).ok_or_else(|| io::Error::other("it is a zip bomb"))?;
            if !has_more {
                return Ok(false);
            }
        }
    }

    fn read(&mut self, source: impl Read) -> io::Result<usize> {
        self.0.clear();
        source.take(CHUNK).read_to_end(&mut self.0)
    }
}

fn open(path: &Path) -> io::Result<File> {
    match open_regular(path) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            let _unlocked = Unlocked::new(path, Mode::S_IRUSR);
            open_regular(path)
        }
        opened => opened,
    }
}

/// Moves on to the next data of a sparse file. Returns false if there is none.
fn skip_hole(mut file: &File) -> io::Result<bool> {
    Ok(lseek(file, file.stream_position()? as i64, Whence::SeekData) != Err(Errno::ENXIO))
}
