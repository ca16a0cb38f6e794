//! Chooses the profiles for a command, and finds its toolchains.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::site::Site;
use crate::config::profile::{BUILT_IN, BuiltIn, Profile, is_listed};
use crate::error::Result;
use crate::policy::grants::Grants;
use crate::policy::syntax::Script;
use crate::workspace::programs::SearchPath;
use crate::workspace::read_start;

pub(super) struct Toolkit {
    /// `base` comes first.
    pub profiles: Vec<Profile>,
    /// The operator's `PATH`.
    pub path: SearchPath,
    /// The profiles' tools and the command's programs, as found there.
    pub programs: BTreeSet<PathBuf>,
}

pub(super) fn select(site: &Site, grants: &Grants, scripts: &[Script]) -> Result<Toolkit> {
    let load = |name: &String| match name.starts_with('/') {
        true => Profile::parse(name, &site.policy_file(name.as_ref())?),
        false => BuiltIn::named(name)?.load(),
    };
    let named: Vec<Profile> = grants.profiles.iter().filter(|name| *name != "base").map(load).collect::<Result<_>>()?;
    let path = SearchPath::new(env::var_os("PATH").as_deref());
    let mut toolkit = Toolkit { profiles: vec![BuiltIn::named("base")?.load()?], path, programs: BTreeSet::new() };
    let firsts: Vec<&OsStr> =
        scripts.iter().flat_map(Script::steps).filter_map(|step| Some(&*step.words.first()?.text)).collect();
    let names = firsts.iter().filter(|first| !first.as_encoded_bytes().contains(&b'/'));
    toolkit.programs.extend(names.filter_map(|name| toolkit.path.find_installed(name, &site.workspace)));

    // Naming a toolchain's profile replaces detection; git belongs to every project.
    let detects = !grants.profiles.iter().any(|name| name == "base")
        && !named.iter().any(|profile| profile.is_built_in && !profile.tools.is_empty());
    let starts_anything = firsts.iter().any(|first| is_launcher(first, &toolkit.profiles[0], site));
    let words = words_in(scripts);
    for built_in in BUILT_IN.iter().filter(|BuiltIn { name, .. }| {
        !["base", "read-only"].contains(name) && !grants.profiles.iter().any(|named| named == name)
    }) {
        if detects || built_in.name == "git" {
            let profile = built_in.load()?;
            let is_named =
                words.iter().any(|word| is_listed(&profile.tools, word) || is_listed(&profile.programs, word));
            let is_wanted = is_named || is_marked(&profile, site);
            if is_wanted || starts_anything {
                toolkit.add(profile, site, is_wanted);
            }
        }
    }
    named.into_iter().for_each(|profile| toolkit.add(profile, site, true));
    Ok(toolkit)
}

impl Toolkit {
    /// A profile that is not `wanted` for its own sake is left out if none of its tools is installed.
    fn add(&mut self, profile: Profile, site: &Site, wanted: bool) {
        let tools: Vec<_> =
            profile.tools.iter().filter_map(|tool| self.path.find_installed(tool, &site.workspace)).collect();
        if wanted || !tools.is_empty() {
            self.programs.extend(tools);
            self.profiles.push(profile);
        }
    }
}

fn is_launcher(program: &OsStr, base: &Profile, site: &Site) -> bool {
    let is_script = || {
        program.as_encoded_bytes().contains(&b'/')
            && read_start(&site.cwd.join(program), 2).is_none_or(|start| start == b"#!")
    };
    Path::new(program).file_name().and_then(OsStr::to_str).is_some_and(|name| is_listed(&base.launchers, name))
        || is_script()
}

fn is_marked(profile: &Profile, site: &Site) -> bool {
    let below = site
        .cwd
        .ancestors()
        .take_while(|directory| directory.starts_with(&site.workspace) && *directory != site.workspace);
    let has_marker = |directory: &Path| profile.markers.iter().any(|marker| directory.join(marker).exists());
    (profile.name == "git" && site.repository.is_some()) || below.chain([&*site.workspace]).any(has_marker)
}

/// The last part of each word, since any of them may be a program behind a wrapper.
fn words_in(scripts: &[Script]) -> BTreeSet<&str> {
    let words = scripts.iter().flat_map(Script::steps).flat_map(|step| &step.words);
    words.filter_map(|word| Path::new(&word.text).file_name()?.to_str()).collect()
}
