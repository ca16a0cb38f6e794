//! Where a path really leads, and through which links.

use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

/// The kernel's own limit on links in one lookup.
const MAX_LINKS: usize = 40;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Resolved {
    /// Absolute and free of links. It need not exist.
    pub real: PathBuf,
    /// Each link that was followed: its own real place, and its text.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Resolved {
    /// Whether a link inside `dir` led out of it: one that a command writing there could have planted.
    pub(crate) fn escapes_through_link_in(&self, dir: &Path) -> bool {
        !self.real.starts_with(dir) && self.links.iter().any(|(link, _)| link.starts_with(dir))
    }
}

/// Follows every link in the absolute `path`, dangling ones too. Fails only on a loop.
pub(crate) fn resolve(path: &Path) -> io::Result<Resolved> {
    let mut resolved = Resolved { real: PathBuf::from("/"), links: Vec::new() };
    follow(path, &mut resolved)?;
    Ok(resolved)
}

/// Where `path` really leads. A loop of links leads nowhere, so it stands for itself.
pub(crate) fn real(path: &Path) -> PathBuf {
    resolve(path).map_or_else(|_| path.to_owned(), |found| found.real)
}

fn follow(path: &Path, so_far: &mut Resolved) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::RootDir => so_far.real = PathBuf::from("/"),
            Component::ParentDir => drop(so_far.real.pop()),
            Component::CurDir | Component::Prefix(_) => {}
            Component::Normal(name) => {
                so_far.real.push(name);
                let Ok(text) = fs::read_link(&so_far.real) else { continue };
                if so_far.links.len() == MAX_LINKS {
                    return Err(io::Error::from_raw_os_error(libc::ELOOP));
                }
                so_far.links.push((so_far.real.clone(), text.clone()));
                so_far.real.pop();
                follow(&text, so_far)?;
            }
        }
    }
    Ok(())
}

/// `$HOME`, if it is an absolute path.
pub(crate) fn home() -> Option<PathBuf> {
    env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute())
}

/// `/`, the home directory and those above it are never a workspace.
pub(crate) fn may_be_workspace(directory: &Path, home: Option<&Path>) -> bool {
    directory.parent().is_some() && !home.is_some_and(|home| home.starts_with(directory))
}

/// Makes a typed path absolute: `~` is the home directory, and anything relative starts at `base`.
pub(crate) fn absolute(typed: &Path, base: &Path) -> PathBuf {
    match (typed.strip_prefix("~"), home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(typed),
    }
}

/// Removes `.` and `..` by their spelling alone.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, component| {
        match component {
            Component::ParentDir => drop(so_far.pop()),
            other => so_far.push(other),
        }
        so_far
    })
}
