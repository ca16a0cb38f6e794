//! Chooses the profiles for a command, and finds its toolchains.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::profile::{BUILT_IN, BuiltIn, Paths, Profile, is_listed, matches};
use super::warm::Warm;
use crate::base::error::Result;
use crate::base::files::read_start;
use crate::base::programs::SearchPath;
use crate::facts::{Facts, Project};

#[rustfmt::skip]
const PROGRAM_VARIABLES: [&str; 17] = [
    "CC", "CXX", "AR", "LD", "CC_*", "PKG_CONFIG", "PROTOC", "RUSTC*", "RUSTDOC", "CARGO_BUILD_RUST*", "CARGO_TARGET_*", "LLVM_*",
    "CMAKE_*", "PYO3_PYTHON", "*_PYTHON", "PYTHON", "MIX_REBAR3",
];

pub(crate) struct Toolchains {
    /// `base` comes first.
    pub profiles: Vec<Profile>,
    /// The operator's `PATH`.
    pub path: SearchPath,
    /// The profiles' tools and the command's programs, as found there.
    pub programs: BTreeSet<PathBuf>,
    /// The profiles' settings files that exist, each with its reason.
    pub settings: Vec<(PathBuf, String)>,
    /// The toolchains with package caches that only a file in the workspace asked for, beside one that was typed.
    pub marked_only: Vec<String>,
    /// For a command that can start anything, the names of the files that could be markers.
    nearby: BTreeSet<String>,
}

impl Toolchains {
    pub(crate) fn select(facts: &Facts) -> Result<Self> {
        let (project, chosen) = (&facts.project, &facts.grants.profiles);
        let mut named = Vec::new();
        for name in chosen {
            if name.starts_with('/') {
                named.push(Profile::parse(name, &project.config.profile_file(name.as_ref())?)?);
            } else if name != "base" {
                named.push(BuiltIn::named(name)?.load()?);
            }
        }
        let path = SearchPath::new(project.variable("PATH").as_deref());
        let mut toolchains = Self {
            profiles: Vec::new(),
            path,
            programs: BTreeSet::new(),
            settings: Vec::new(),
            marked_only: Vec::new(),
            nearby: BTreeSet::new(),
        };
        let base = BuiltIn::named("base")?.load()?;

        // Any word may be a program behind a wrapper.
        let (mut words, mut starts_anything) = (BTreeSet::new(), false);
        for step in facts.command.steps() {
            words.extend(step.words.iter().filter_map(|word| Path::new(&word.text).file_name()?.to_str()));
            let Some(first) = step.words.first() else { continue };
            starts_anything |= is_launcher(&first.text, &base, &facts.cwd);
            if !first.text.as_encoded_bytes().contains(&b'/') {
                toolchains.programs.extend(toolchains.path.find_installed(&first.text, project.scope()));
            }
        }
        toolchains.programs.extend(named_programs(project));
        toolchains.add(base, project);

        // Naming a toolchain's profile replaces detection; git belongs to every project, and a browser to no toolchain.
        let detects = !chosen.iter().any(|name| name == "base")
            && !named.iter().any(|profile| profile.is_built_in && !profile.tools.is_empty());
        let (mut types_a_toolchain, nearby) = (false, names_nearby(facts));
        for built_in in BUILT_IN {
            let is_candidate = match built_in.name {
                "base" | "read-only" => false,
                name if chosen.iter().any(|each| each == name) => false,
                name => detects || name == "git" || (name == "browser" && !named.is_empty()),
            };
            if !is_candidate {
                continue;
            }
            let is_typed =
                words.iter().any(|word| is_listed(built_in.tools, word) || is_listed(built_in.programs, word));
            let is_wanted = is_typed || (starts_anything && toolchains.is_installed(built_in, project));
            if !is_wanted && !is_marked(built_in, &nearby, project) {
                continue;
            }
            let profile = built_in.load()?;
            if profile.grant.iter().any(|grant| !grant.cache.is_empty()) {
                types_a_toolchain |= is_typed;
                if !is_wanted {
                    toolchains.marked_only.push(profile.name.clone());
                }
            }
            toolchains.add(profile, project);
        }
        if !types_a_toolchain {
            toolchains.marked_only.clear();
        }
        if starts_anything {
            toolchains.nearby = nearby;
        }
        for profile in named {
            toolchains.add(profile, project);
        }
        Ok(toolchains)
    }

    fn is_installed(&self, profile: &BuiltIn, project: &Project) -> bool {
        profile.tools.iter().any(|tool| self.path.find_installed(tool, project.scope()).is_some())
    }

    fn add(&mut self, profile: Profile, project: &Project) {
        for tool in &profile.tools {
            self.programs.extend(self.path.find_installed(tool, project.scope()));
        }
        for grant in &profile.grant {
            for file in grant.settings.iter().filter_map(|template| project.expand(template)) {
                for file in matching_files(&file) {
                    self.settings.push((file, grant.why.clone()));
                }
            }
        }
        self.profiles.push(profile);
    }

    /// A shell gets the profile of every installed toolchain, and should not pay for the caches of them all.
    pub(crate) fn uses(&self, warm: &Warm, profile: &Profile, facts: &Facts) -> bool {
        let is_sign = |name: &str| {
            if warm.signs.is_empty() {
                is_listed(&profile.tools, name)
                    || is_listed(&profile.programs, name)
                    || is_listed(&profile.markers, name)
            } else {
                is_listed(&warm.signs, name)
            }
        };
        let is_named = warm.signs.is_empty() && facts.grants.profiles.contains(&profile.name);
        // A word may be a shell's whole script.
        for word in facts.command.steps().flat_map(|step| &step.words) {
            if word.text.to_string_lossy().split(|letter| " \t\n;&|()'\"/".contains(letter)).any(is_sign) {
                return true;
            }
        }
        is_named || self.nearby.iter().any(|name| is_sign(name))
    }

    pub(crate) fn grants(&self) -> impl Iterator<Item = &Paths> {
        self.profiles.iter().flat_map(|profile| &profile.grant)
    }
}

/// The programs that variables name, as `CC` and `RUSTC_WRAPPER` do.
fn named_programs(project: &Project) -> Vec<PathBuf> {
    let mut programs = Vec::new();
    for (name, value) in &project.variables {
        let path = Path::new(value);
        if path.is_absolute() && is_listed(&PROGRAM_VARIABLES, &name.to_string_lossy()) && is_program(path) {
            programs.push(path.into());
        }
    }
    programs
}

/// A mode says too little: on some mounts every file is executable.
fn is_program(path: &Path) -> bool {
    read_start(path, 4).is_some_and(|start| start.starts_with(b"#!") || start == b"\x7fELF")
}

/// A shell, `make` or a script, which can start anything.
fn is_launcher(program: &OsStr, base: &Profile, cwd: &Path) -> bool {
    let name = Path::new(program).file_name().unwrap_or_default();
    if is_listed(&base.launchers, &name.to_string_lossy()) {
        return true;
    }
    program.as_encoded_bytes().contains(&b'/') && read_start(&cwd.join(program), 2).is_none_or(|start| start == b"#!")
}

/// The names in the directories from the current one up to the workspace's root.
fn names_nearby(Facts { project, cwd, .. }: &Facts) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let Some(workspace) = &project.workspace else { return names };
    let below = cwd.ancestors().take_while(|directory| directory.starts_with(workspace) && directory != workspace);
    for directory in below.chain([&**workspace]) {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            names.extend(entry.file_name().into_string());
        }
    }
    names
}

fn is_marked(profile: &BuiltIn, nearby: &BTreeSet<String>, project: &Project) -> bool {
    let is_there = |marker: &&str| match marker.contains(['*', '?']) {
        true => nearby.iter().any(|name| matches(marker, name)),
        false => nearby.contains(*marker),
    };
    (profile.name == "git" && project.repository.is_some()) || profile.markers.iter().any(is_there)
}

/// The files that `pattern` stands for. Its names may hold `*`.
fn matching_files(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for name in pattern {
        if !name.as_bytes().contains(&b'*') {
            paths.iter_mut().for_each(|path| path.push(name));
            continue;
        }
        let entries = paths.iter().flat_map(|directory| fs::read_dir(directory).into_iter().flatten().flatten());
        let fitting = entries.filter(|entry| matches(&name.to_string_lossy(), &entry.file_name().to_string_lossy()));
        paths = fitting.map(|entry| entry.path()).collect();
    }
    paths.retain(|path| path.is_file());
    paths
}
