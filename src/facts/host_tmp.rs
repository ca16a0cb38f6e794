//! The paths in `/tmp` that mean the host's: those that the operator types, and those that earlier runs put there.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use nix::unistd::geteuid;

use super::{client::Client, project::Project};
use crate::{
    base::paths,
    config::request::{Request, Target},
    sandbox::{Marks, Ownership, TMP},
};

#[derive(Default)]
pub(crate) struct HostTmp {
    /// Names directly in `/tmp` that are free, or are this user's files. `/tmp` itself stands for every new name.
    pub names: BTreeSet<PathBuf>,
    /// The other files and directories, which exist and can be granted.
    pub existing: Vec<PathBuf>,
}

impl HostTmp {
    pub(super) fn find(request: &Request, client: &Client, project: &Project, marks: &Marks) -> Self {
        let mut found = Self::default();
        for path in typed_arguments(request, client).iter().filter_map(|word| path_in(word)) {
            found.add(&path, project);
        }
        for (path, ownership) in marks.all() {
            if ownership == Some(Ownership::Shared) {
                found.add(&path, project);
            }
        }
        found
    }

    fn add(&mut self, path: &Path, project: &Project) {
        let Ok(inside) = path.strip_prefix(TMP) else { return };
        let Some(top) = inside.iter().next().map(|name| Path::new(TMP).join(name)) else {
            self.names.insert(TMP.into());
            return;
        };
        // A tree that holds the workspace or the home directory is no temporary file, and others can plant links.
        let mut surroundings =
            [project.workspace.as_ref(), project.home.as_ref(), Some(&project.state.path)].into_iter();
        if surroundings.any(|inner| inner.is_some_and(|inner| inner.starts_with(&top))) || paths::real(path) != path {
            return;
        }
        let mut ways = path.ancestors().take_while(|above| above.starts_with(&top));
        match ways.find_map(|above| Some((above, above.symlink_metadata().ok()?))) {
            None => _ = self.names.insert(top),
            Some((closest, found)) if found.is_file() && closest == top && found.uid() == geteuid().as_raw() => {
                self.names.insert(top);
            }
            // A sticky directory is everyone's, as `/tmp` is.
            Some((closest, found)) if found.is_file() || (found.is_dir() && found.mode() & libc::S_ISVTX == 0) => {
                self.existing.push(closest.into());
            }
            Some(_) => {}
        }
    }
}

/// A config's words are the repository's, and a wrapped command's are an agent's.
fn typed_arguments<'a>(request: &'a Request, client: &Client) -> &'a [OsString] {
    match &request.target {
        _ if request.script.is_some() || !matches!(client, Client::Plain) || !request.stated_source().is_trusted() => {
            &[]
        }
        Target::Argv(argv) => argv.get(1..).unwrap_or_default(),
        Target::Named(_, appended) => appended,
        Target::Text(_) => &[],
    }
}

/// The path in `/tmp` that `word` is, or gives to an option: `--out=PATH`, `xml:PATH` or `-oPATH`.
fn path_in(word: &OsStr) -> Option<PathBuf> {
    let word = word.as_bytes();
    let (option, path) = word.split_at(word.iter().position(|byte| *byte == b'/')?);
    let is_an_option = match option {
        [] | [b'-', _] => true,
        [name @ .., b'=' | b':'] => name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=:,".contains(byte)),
        _ => false,
    };
    let path = Path::new(OsStr::from_bytes(path));
    (is_an_option && path.starts_with(TMP) && !paths::goes_up(path)).then(|| paths::normalize(path))
}
