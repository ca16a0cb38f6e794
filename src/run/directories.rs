//! Makes the directories that a permit has planned.

use std::{collections::BTreeSet, fs::DirBuilder, io::ErrorKind, os::unix::fs::DirBuilderExt};

use crate::{
    base::{
        error::{Result, bail},
        paths,
    },
    decide::Permit,
};

/// Returns the permit less those that could not be made. A tool that misses one says so itself.
pub(super) fn make(permit: &Permit) -> Result<Permit> {
    let (mut missing, files) = (BTreeSet::new(), &permit.boundary.files);
    for directory in &permit.directories.missing {
        let path = &directory.path;
        // Another run may have been quicker. A link that has appeared since the decision is not followed.
        let is_link_free = || paths::real(path) == *path;
        let cause = match is_link_free().then(|| DirBuilder::new().mode(directory.mode).create(path)) {
            Some(Ok(())) => continue,
            Some(Err(cause)) if cause.kind() == ErrorKind::AlreadyExists && path.is_dir() && is_link_free() => continue,
            Some(Err(cause)) => cause.to_string(),
            None => "a link has taken its place".into(),
        };
        if files.grants.iter().any(|grant| grant.is_named() && grant.path.starts_with(path)) {
            bail!("cannot make {} for --write: {cause}; create it first", path.display());
        }
        missing.insert(path.clone());
    }
    Ok(permit.without(&missing))
}

/// The permit for a sandbox in which nothing will run, so that nothing is made for it.
pub(super) fn leave_out(permit: &Permit) -> Permit {
    let mut missing: BTreeSet<_> = permit.directories.missing.iter().map(|it| it.path.clone()).collect();
    missing.extend(permit.boundary.files.private_home.as_ref().map(|home| home.state.clone()));
    missing.extend(permit.boundary.files.tmp.as_ref().map(|tmp| tmp.tmpdir.clone()));
    permit.without(&missing)
}
