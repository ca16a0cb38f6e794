//! Where a path really leads, and through which links.

use std::{
    env, fs, io,
    path::{Component, Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2},
};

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
    // After a missing name, only `..` could lead back to a link.
    if !goes_up(path) && meets_no_link(path) {
        return Ok(Resolved { real: normalize(path), links: Vec::new() });
    }
    resolve_with(path, &|place| fs::read_link(place).ok())
}

/// The same, where `link_at` gives the text of each link.
pub(super) fn resolve_with(path: &Path, link_at: &dyn Fn(&Path) -> Option<PathBuf>) -> io::Result<Resolved> {
    let mut resolved = Resolved { real: PathBuf::from("/"), links: Vec::new() };
    follow(path, link_at, &mut resolved)?;
    Ok(resolved)
}

/// Where `path` really leads. A loop of links leads nowhere, so it stands for itself.
pub(crate) fn real(path: &Path) -> PathBuf {
    resolve(path).map_or_else(|_| path.to_owned(), |found| found.real)
}

/// Whether the kernel's lookup ends, at the file or at a missing name, before any link. False also where it cannot tell.
pub(crate) fn meets_no_link(path: &Path) -> bool {
    // Asking for a directory saves opening and closing any other file.
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    path.is_absolute() && matches!(openat2(AT_FDCWD, path, how), Ok(_) | Err(Errno::ENOENT | Errno::ENOTDIR))
}

/// Whether one of its names is `..`.
pub(crate) fn goes_up(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().split(|byte| *byte == b'/').any(|name| name == b"..")
}

fn follow(path: &Path, link_at: &dyn Fn(&Path) -> Option<PathBuf>, so_far: &mut Resolved) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::RootDir => so_far.real = PathBuf::from("/"),
            Component::ParentDir => drop(so_far.real.pop()),
            Component::CurDir | Component::Prefix(_) => {}
            Component::Normal(name) => {
                so_far.real.push(name);
                let Some(text) = link_at(&so_far.real) else { continue };
                if so_far.links.len() == MAX_LINKS {
                    return Err(io::Error::from_raw_os_error(libc::ELOOP));
                }
                so_far.links.push((so_far.real.clone(), text.clone()));
                so_far.real.pop();
                follow(&text, link_at, so_far)?;
            }
        }
    }
    Ok(())
}

/// `$HOME`, if it is an absolute path.
pub(crate) fn home() -> Option<PathBuf> {
    env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute())
}

/// Below the home directory, what holds all tools' settings and programs, or a user's logins.
#[rustfmt::skip]
const NO_PROJECTS: [&str; 12] = [
    ".config", ".cache", ".local", ".local/share", ".local/state", ".local/bin", ".ssh", ".gnupg", ".aws", ".kube",
    ".docker", ".cargo",
];

/// `/`, the home directory, those above it and those that all tools share are never a workspace.
pub(crate) fn may_be_workspace(directory: &Path, home: Option<&Path>) -> bool {
    let is_shared = |home: &Path| {
        let inside = directory.strip_prefix(home).unwrap_or(directory);
        home.starts_with(directory) || NO_PROJECTS.iter().any(|name| inside == Path::new(name))
    };
    directory.parent().is_some() && !home.is_some_and(is_shared)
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn the_single_lookup_agrees_with_the_table() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("d/d")).unwrap();
        for above in [root.clone(), root.join("d")] {
            fs::write(above.join("file"), "").unwrap();
            for (link, text) in [("link", "d"), ("dangling", "absent/x"), ("loop", "loop")] {
                symlink(text, above.join(link)).unwrap();
            }
        }
        let table = crate::base::lookup::PathTable::default();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let names = ["d", "file", "link", "dangling", "loop", "absent", ".", "..", ""];
            let words: Vec<_> = (0..random.usize(1..5)).map(|_| random.choice(names).unwrap()).collect();
            let path = PathBuf::from(format!("{}/{}", root.display(), words.join("/")));
            assert_eq!(resolve(&path).ok(), table.resolve(&path).ok(), "{path:?}");
            if !goes_up(&path) && !words.contains(&".") && !words.contains(&"") {
                assert_eq!(table.kind(&path).is_some(), path.exists(), "{path:?}");
                assert_eq!(table.is_link(&path), path.is_symlink(), "{path:?}");
            }
        }
    }
}
