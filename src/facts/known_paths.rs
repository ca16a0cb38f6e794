//! The places that give a denial its meaning.

use std::path::PathBuf;

use super::{project::Project, state::Facts};
use crate::base::paths;

/// All paths are real.
#[derive(Default)]
pub(crate) struct KnownPaths {
    /// What tools try, and do without.
    /// The sockets of container engines.
    pub engines: Vec<PathBuf>,
    pub probes: Vec<PathBuf>,
    pub credentials: Vec<PathBuf>,
    /// What `--install` opens.
    pub caches: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    /// Where the operator's shell was before. Bash checks that it still exists.
    pub previous_directory: Option<PathBuf>,
    /// What `git.mutate` opens.
    pub repository: Option<PathBuf>,
    /// What no flag should open for writing: git's hooks and config, and Palisade's state.
    pub controls: Vec<PathBuf>,
    pub uses_cargo: bool,
    /// The directories on `PATH`.
    pub programs: Vec<PathBuf>,
    /// What an unconfined command uses, where a confined one is pointed at a private place.
    pub redirected: Vec<PathBuf>,
}

/// Variables that profiles point at a private place, and where tools go without them.
const DEFAULT_PLACES: [(&str, &str); 6] = [
    ("XDG_CACHE_HOME", "~/.cache"),
    ("npm_config_logs_dir", "${npm_config_cache:-~/.npm}/_logs"),
    ("CCACHE_DIR", "~/.ccache"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("npm_config_store_dir", "~/.local/share/pnpm/store"),
    ("BUN_INSTALL_CACHE_DIR", "~/.bun/install/cache"),
];

impl KnownPaths {
    pub(crate) fn new(Facts { project, scan, toolchains, .. }: &Facts) -> Self {
        let mut found =
            Self { home: project.home.clone(), controls: vec![project.state.path.clone()], ..Self::default() };
        for profile in &toolchains.profiles {
            found.probes.extend(real_paths(&profile.probes, project));
            found.credentials.extend(real_paths(&profile.credentials, project));
            found.uses_cargo |= profile.name == "rust";
            for (name, template) in profile.set.iter().flat_map(|setting| &setting.env) {
                if template.starts_with("${PALISADE_") {
                    let default = DEFAULT_PLACES.iter().find(|(known, _)| known == name);
                    let own = project.variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
                    let used = own.or_else(|| project.expand(default?.1));
                    // Temporary files are told apart by who made them.
                    let is_temp = ["${PALISADE_TEMP}", "${PALISADE_TMPDIR}"].contains(&template.as_str());
                    found.redirected.extend(used.filter(|_| !is_temp).map(|path| paths::real(&path)));
                }
            }
        }
        found.credentials.extend(scan.system_secrets.iter().filter(|path| path.starts_with("/etc")).cloned());
        found.engines = super::engine::sockets(project);
        found.previous_directory = project.expand("${OLDPWD}").map(|path| paths::real(&path));
        found.programs = toolchains.path.0.iter().map(|directory| paths::real(directory)).collect();
        for grant in toolchains.grants() {
            found.caches.extend(real_paths(&grant.cache, project));
        }
        for cache in toolchains.shared_caches.iter().filter(|cache| cache.rules.for_installs) {
            found.caches.push(paths::real(&cache.path));
        }
        if let Some(repository) = &project.repository {
            found.repository = Some(repository.common_dir.clone());
            found.controls.extend(scan.own_git.paths.iter().map(|path| paths::real(path)));
        }
        found
    }
}

fn real_paths(templates: &[String], project: &Project) -> Vec<PathBuf> {
    templates.iter().filter_map(|template| Some(paths::real(&project.expand(template)?))).collect()
}
