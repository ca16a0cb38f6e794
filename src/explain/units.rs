//! Chooses what to grant for a file: the unit that a person would think of, and never a place that all tools share.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
};

use super::credentials;
use crate::{
    base::{paths, text::quote},
    facts::KnownPaths,
    sandbox::{Access, Attempt, Boundary},
    toolchain::xdg,
};

/// More files than this in one directory are granted as that directory.
pub(super) const MOST_SIBLINGS: usize = 3;
/// What marks the top of a virtual environment.
const ENVIRONMENT_MARKS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
const CODE_DIRECTORIES: [&str; 6] = ["node_modules", "site-packages", "dist-packages", "gems", "toolchains", "shims"];
/// What a shell or a desktop runs at its start, from the home directory.
const STARTUP: [&str; 7] =
    [".bashrc", ".bash_profile", ".profile", ".zshrc", ".config/fish", ".config/autostart", ".config/systemd"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Unit {
    pub path: PathBuf,
    pub access: Access,
    /// If it does not exist, whether it has to be made as a directory.
    pub is_directory: bool,
}

pub(super) struct Units<'a> {
    boundary: &'a Boundary,
    known: &'a KnownPaths,
    /// How many files were refused in each directory.
    siblings: BTreeMap<(&'a Path, Access), usize>,
    holds_credential: HashMap<PathBuf, bool>,
    is_installation: HashMap<PathBuf, bool>,
}

fn access_for(attempt: Attempt) -> Access {
    if attempt >= Attempt::Change { Access::Write } else { Access::Read }
}

impl<'a> Units<'a> {
    pub(super) fn new(refused: &[(&'a Path, Attempt)], boundary: &'a Boundary, known: &'a KnownPaths) -> Self {
        let mut files: Vec<_> = refused.iter().map(|(path, attempt)| (*path, access_for(*attempt))).collect();
        files.sort_unstable();
        files.dedup();
        let mut siblings = BTreeMap::new();
        for (path, access) in files {
            *siblings.entry((path.parent().unwrap_or(path), access)).or_insert(0) += 1;
        }
        Self { boundary, known, siblings, holds_credential: HashMap::new(), is_installation: HashMap::new() }
    }

    /// The widest fitting unit that holds no credential, or why there is none.
    pub(super) fn choose(&mut self, path: &Path, attempt: Attempt, operation: &str) -> Result<Unit, String> {
        let (access, home) = (access_for(attempt), self.known.home.as_deref());
        let parent = path.parent().unwrap_or(path);
        let mut least = if attempt >= Attempt::Rename { parent } else { path };
        let entry = xdg::tools_entry(path, &self.boundary.files.xdg_directories, home);
        // A new file or directory in a shared place can be granted by itself, once it exists.
        let is_new = attempt == Attempt::MakeDirectory || (attempt == Attempt::Rename && operation == "write");
        if is_new && self.is_shared(least) && (entry.is_some() || attempt == Attempt::MakeDirectory || path.exists()) {
            least = path;
        } else if attempt == Attempt::MakeDirectory && entry.is_none() {
            least = least.ancestors().find(|above| above.exists()).filter(|it| !self.is_shared(it)).unwrap_or(least);
        }
        let is_crowded = self.siblings.get(&(parent, access)).is_some_and(|count| *count > MOST_SIBLINGS);
        // Writing one file of an installation is no reason to open the rest.
        let installation = if access == Access::Read { self.installation(path) } else { None };
        let tools = entry
            .filter(|entry| access == Access::Read || self.installation(path).is_none_or(|it| !it.starts_with(entry)));
        let mut wider = [installation, tools, Some(parent).filter(|_| is_crowded)].into_iter().flatten();
        let chosen = wider.find(|it| least.starts_with(it) && !self.is_shared(it) && !self.holds_credential(it));
        let chosen = chosen.unwrap_or(least);

        let shown = chosen.display();
        if chosen.parent().is_none() || self.holds_credential(chosen) {
            return Err(format!("allowing this would open all of {shown}, credentials too; grant something inside it"));
        }
        // Nothing narrower lets a command make a plain file in the home directory.
        let is_only_way = Some(chosen) == home
            && attempt == Attempt::Rename
            && entry.is_none()
            && self.boundary.options.mode.confines();
        if self.is_shared(chosen) && !is_only_way {
            return Err(format!("allowing this would open all of {shown}; make and grant a directory inside it"));
        }
        Ok(Unit { path: chosen.to_owned(), access, is_directory: chosen != path || attempt == Attempt::MakeDirectory })
    }

    /// What to know before granting `unit`.
    pub(super) fn caution(&mut self, unit: &Unit) -> Option<String> {
        let (path, home) = (&unit.path, self.known.home.as_deref());
        let mut notes = Vec::new();
        if !path.exists() && !xdg::is_made_on_demand(path, &self.boundary.files.xdg_directories, home) {
            let command: &[&str] = if unit.is_directory { &["mkdir", "-p"] } else { &["touch"] };
            let words: Vec<_> = command.iter().map(Into::into).chain([path.into()]).collect();
            notes.push(format!("it must exist, so first run `{}`", quote(&words)));
        }
        if unit.access == Access::Write && self.holds_tools(path) {
            notes.push("warning: this makes installed tools writable, and they later run unconfined".to_owned());
        }
        (!notes.is_empty()).then(|| notes.join("; "))
    }

    fn holds_tools(&mut self, path: &Path) -> bool {
        let overlaps = |other: &Path| other.starts_with(path) || path.starts_with(other);
        let mut startup = self.known.home.iter().flat_map(|home| STARTUP.map(|name| home.join(name)));
        // A profile or a program's installation made it readable.
        let mut offered =
            self.boundary.files.grants.iter().filter(|grant| !grant.is_named() && grant.access == Access::Read);
        let is_toolchain = offered.any(|grant| overlaps(&grant.path) && grant.path.join("bin").is_dir());
        is_toolchain
            || self.known.programs.iter().any(|directory| overlaps(directory))
            || startup.any(|file| overlaps(&file))
            || path.iter().any(|name| CODE_DIRECTORIES.iter().any(|it| name == *it))
            || CODE_DIRECTORIES.iter().chain(&["bin"]).any(|name| path.join(name).is_dir())
            || self.installation(path).is_some()
            || fs::read_dir(path).into_iter().flatten().flatten().any(|entry| entry.path().join("bin").is_dir())
    }

    /// The virtual environment, installation prefix or tree of packages around `path`.
    fn installation<'p>(&mut self, path: &'p Path) -> Option<&'p Path> {
        for above in path.ancestors() {
            if self.is_shared(above) || self.boundary.files.leads_to_a_grant(above) && above.join(".git").exists() {
                break;
            }
            let is_one = self.is_installation.entry(above.to_owned()).or_insert_with(|| {
                let has = |name: &&str| above.join(name).exists();
                ENVIRONMENT_MARKS.iter().any(has)
                    || (has(&"bin") && ["lib", "lib64", "libexec", "share"].iter().any(has))
            });
            if *is_one && !above.iter().any(|name| name == "node_modules") {
                return Some(above);
            }
        }
        path.ancestors().filter(|above| CODE_DIRECTORIES[..3].iter().any(|name| above.ends_with(name))).last()
    }

    /// The home directory, those above it, and the likes of `~/.config` and `/var`.
    fn is_shared(&self, path: &Path) -> bool {
        const SYSTEM: [&str; 9] = ["/var", "/var/lib", "/var/cache", "/run", "/dev", "/etc", "/usr", "/opt", "/home"];
        !paths::may_be_workspace(path, self.known.home.as_deref())
            || self.boundary.files.xdg_directories.iter().any(|common| common == path)
            || SYSTEM.iter().any(|system| path == Path::new(system))
    }

    fn holds_credential(&mut self, path: &Path) -> bool {
        let search = || credentials::holds_one(path, self.known, self.boundary.files.workspace.as_deref());
        *self.holds_credential.entry(path.to_owned()).or_insert_with(search)
    }
}
