//! Gives a file to one of the user's other groups, which a user namespace cannot name.
//!
//! Inside, each of those shows as the overflow id. A program that passes that on is copying a group from another file.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
};

use nix::{
    Result,
    errno::Errno,
    fcntl::AtFlags,
    sys::stat::fstat,
    unistd::{Gid, fchownat, getegid, geteuid, getgroups},
};

use super::{
    caller::{Answer, Caller},
    metadata::{self, Change},
    supervised::Supervised,
};
use crate::{
    base::store::trees,
    sandbox::{boundary::Tier, trace::Target},
};

const OVERFLOW: u32 = 65534;
const OVERFLOW_NAMES: [&[u8]; 3] = [b"65534", b"nogroup", b"nobody"];
const UNCHANGED: u32 = u32::MAX;

/// Those of the user's other groups that the workspace's files have, by their sizes. They are listed at the first need.
#[derive(Default)]
pub(super) struct Groups(Option<HashMap<u64, BTreeSet<u32>>>);

impl Groups {
    pub(super) fn handle(&mut self, caller: &Caller, run: &Supervised) -> Option<Result<Answer>> {
        let (place, Change::Owner) = metadata::classify(caller)? else { return None };
        let [user, group] = [0, 1].map(|offset| caller.int(place.first_argument() + offset) as u32);
        let keeps_user = user == UNCHANGED || user == geteuid().as_raw();
        if geteuid().is_root() || (keeps_user && (group == UNCHANGED || group == getegid().as_raw())) {
            return None;
        }
        if !keeps_user {
            return Some(Err(Errno::EPERM));
        }
        // The file is reached through the command's mounts, so a read-only one refuses.
        Some(metadata::locate(caller, Tier::Namespaces, place, Change::Owner).and_then(|file| {
            let is_copied = group == OVERFLOW && !names_the_overflow_group(caller);
            let group = if is_copied { self.meant(caller, run, &file)? } else { Some(group) };
            fchownat(&file, "", None, group.map(Gid::from_raw), AtFlags::AT_EMPTY_PATH).map(|()| Answer::Return(0))
        }))
    }

    /// `None` if the call would not have been made outside.
    fn meant(&mut self, caller: &Caller, run: &Supervised, file: &OwnedFd) -> Result<Option<u32>> {
        let (target, own) = (fstat(file)?, getegid().as_raw());
        let others: Vec<_> = getgroups()?.into_iter().map(Gid::as_raw).filter(|group| *group != own).collect();
        // The original is often still open.
        let open = fs::read_dir(caller.in_proc("fd")).into_iter().flatten().flatten();
        let open = open.filter(|entry| !["0", "1", "2"].iter().any(|stream| entry.file_name() == *stream));
        let open = open
            .filter_map(|entry| entry.path().metadata().ok())
            .filter(|it| it.is_file() && it.ino() != target.st_ino);
        let mut likely: BTreeSet<_> = open.map(|found| found.gid()).filter(|group| *group != own).collect();
        if likely.is_empty() {
            let by_size = self.0.get_or_insert_with(|| list(run, &others));
            let of_its_size = by_size.get(&(target.st_size as u64)).cloned();
            likely = of_its_size.unwrap_or_else(|| by_size.values().flatten().copied().collect());
        }
        if likely.len() > 1 {
            run.saw(
                caller,
                "chown",
                Target::Other("to one of your other groups, which the sandbox cannot tell apart".into()),
            );
            return Err(Errno::EINVAL);
        }
        // Rsync copies only the user's own groups, and inside it takes every foreign one for those.
        let as_asked = (caller.program() != "rsync").then_some(OVERFLOW);
        Ok(likely.pop_first().or(as_asked))
    }
}

/// As in `chgrp nogroup FILE` and `rsync --chown=:65534`.
fn names_the_overflow_group(caller: &Caller) -> bool {
    let words = fs::read(caller.in_proc("cmdline")).unwrap_or_default();
    words.split(|byte| b"\0:=+".contains(byte)).any(|word| OVERFLOW_NAMES.contains(&word))
}

fn list(run: &Supervised, others: &[u32]) -> HashMap<u64, BTreeSet<u32>> {
    let (files, mut by_size) = (&run.boundary.files, HashMap::<_, BTreeSet<_>>::new());
    let named = files.grants.iter().filter(|grant| grant.is_named_write_tree()).map(|grant| &grant.path);
    for (_, found) in
        files.workspace.iter().chain(named).filter(|_| !others.is_empty()).flat_map(|tree| trees::walk(tree))
    {
        if others.contains(&found.gid()) {
            by_size.entry(found.len()).or_default().insert(found.gid());
        }
    }
    by_size
}
