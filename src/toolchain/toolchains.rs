//! All that the profiles of one command come to on this machine.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use super::{
    caches::{self, SharedCache},
    profile::{Paths, Profile},
    programs::{self, Program},
    selection::{Needs, select},
    template,
};
use crate::base::{
    error::Result,
    glob,
    lookup::{Kind, PathTable},
    programs::SearchPath,
    variables::Variables,
};

/// The system's own directories of programs are large, and hold nobody's settings.
const SYSTEM: [&str; 6] = ["/usr", "/bin", "/sbin", "/nix", "/gnu", "/snap"];
const LEVELS_BELOW_PATH: usize = 3;

#[derive(Default)]
pub(crate) struct Toolchains {
    /// `base` comes first.
    pub profiles: Vec<Profile>,
    /// The operator's `PATH`.
    pub path: SearchPath,
    /// The profiles' tools and the command's programs.
    pub programs: Vec<Program>,
    /// The profiles' settings files that exist.
    pub settings: Vec<SettingsFile>,
    pub shared_caches: Vec<SharedCache>,
}

pub(crate) struct SettingsFile {
    pub path: PathBuf,
    /// The index of its profile.
    pub profile: usize,
    pub why: String,
}

impl Toolchains {
    pub(crate) fn find(needs: &Needs<'_>) -> Result<Self> {
        let path = SearchPath::new(needs.variables.get(OsStr::new("PATH")).map(|value| &**value));
        let selection = select(needs, &path)?;
        let shared_caches = caches::shared(needs, &selection);
        let profiles = selection.profiles;
        Ok(Self {
            programs: programs::find(needs, &profiles, &path),
            settings: settings_files(needs, &profiles)?,
            shared_caches,
            profiles,
            path,
        })
    }

    pub(crate) fn grants(&self) -> impl Iterator<Item = &Paths> {
        self.profiles.iter().flat_map(|profile| &profile.grant)
    }

    /// The paths that a grant's `template` names. A variable that stands alone may be a search path, as `PERL5LIB` is.
    pub(crate) fn granted_paths(template: &str, variables: &Variables, paths: &PathTable) -> Vec<PathBuf> {
        let whole = template::path(template, variables);
        let name = template.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        match name.and_then(|name| variables.get(OsStr::new(name))) {
            Some(list) if whole.as_ref().is_none_or(|whole| paths.kind(whole).is_none()) => {
                env::split_paths(list).filter(|path| path.is_absolute()).collect()
            }
            _ => Vec::from_iter(whole),
        }
    }

    /// The files on `PATH` and at the top of the programs' installations that are `wanted`.
    pub(crate) fn files_beside_programs(&self, scope: &Path, wanted: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
        let on_path = self.path.0.iter().map(|directory| (directory.clone(), LEVELS_BELOW_PATH));
        let installed = self.programs.iter().flat_map(|program| &program.installations).map(|tree| (tree.clone(), 1));
        let (mut waiting, mut found) = (Vec::from_iter(on_path.chain(installed)), Vec::new());
        waiting.retain(|(tree, _)| !tree.starts_with(scope) && !SYSTEM.iter().any(|system| tree.starts_with(system)));
        waiting.sort();
        waiting.dedup();
        while let Some((directory, levels)) = waiting.pop() {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                let is_generated =
                    ["node_modules", ".git", "__pycache__"].iter().any(|name| entry.file_name() == *name);
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    found.extend(Some(entry.path()).filter(|path| wanted(path)));
                } else if levels > 1 && !is_generated {
                    waiting.push((entry.path(), levels - 1));
                }
            }
        }
        found
    }
}

fn settings_files(needs: &Needs<'_>, profiles: &[Profile]) -> Result<Vec<SettingsFile>> {
    let mut files = Vec::new();
    for (index, profile) in profiles.iter().enumerate() {
        for grant in &profile.grant {
            for text in &grant.settings {
                let named = match template::pattern(text, needs.variables) {
                    Some(pattern) if text.contains('*') => glob::expand("/".as_ref(), &pattern)?,
                    _ => Vec::from_iter(template::path(text, needs.variables)),
                };
                for path in named.into_iter().filter(|path| needs.paths.kind(path) == Some(Kind::File)) {
                    files.push(SettingsFile { path, profile: index, why: grant.why.clone() });
                }
            }
        }
    }
    Ok(files)
}
