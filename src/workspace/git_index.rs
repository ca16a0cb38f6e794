//! Looks names up in git's index (versions 2 to 4), reading no further than the last of them.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// Times, device, inode, mode, owner and size.
const STAT_BYTES: usize = 40;
const EXTENDED: u8 = 0x40;

/// Those of `wanted` that the index lists. A damaged index lists nothing from the damage on.
pub(super) fn find<'a>(index: &Path, wanted: &BTreeSet<&'a [u8]>, hash_bytes: usize) -> Vec<&'a [u8]> {
    let mut found = Vec::new();
    if let Ok(file) = super::open_regular(index) {
        search(BufReader::new(file), wanted, hash_bytes, &mut found);
    }
    found
}

pub(crate) fn search<'a>(
    mut index: impl BufRead,
    wanted: &BTreeSet<&'a [u8]>,
    hash_bytes: usize,
    found: &mut Vec<&'a [u8]>,
) -> Option<()> {
    let [signature, version, count] = [bytes(&mut index)?, bytes(&mut index)?, bytes(&mut index)?];
    let (version, last) = (Some(u32::from_be_bytes(version)).filter(|_| &signature == b"DIRC")?, *wanted.last()?);
    let (mut fixed, mut name) = (vec![0; STAT_BYTES + hash_bytes], Vec::new());
    for _ in 0..u32::from_be_bytes(count) {
        index.read_exact(&mut fixed).ok()?;
        let [flags, _] = bytes(&mut index)?;
        let flag_bytes = if flags & EXTENDED == 0 { 2 } else { bytes::<2>(&mut index).map(|_| 4)? };
        // Version 4 gives only what differs from the name before.
        name.truncate(if version == 4 { name.len().checked_sub(offset(&mut index)?)? } else { 0 });
        index.by_ref().take(libc::PATH_MAX as u64).read_until(0, &mut name).ok()?;
        name.pop_if(|byte| *byte == 0)?;
        if version < 4 {
            let padding = 7 - (fixed.len() + flag_bytes + name.len()) % 8;
            index.read_exact(&mut [0; 8][..padding]).ok()?;
        }
        found.extend(wanted.get(&name[..]));
        if &name[..] >= last {
            break;
        }
    }
    Some(())
}

fn bytes<const N: usize>(index: &mut impl Read) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    index.read_exact(&mut bytes).ok().map(|()| bytes)
}

/// Git's variable-length number.
fn offset(index: &mut impl Read) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let [byte] = bytes(index)?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
