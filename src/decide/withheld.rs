//! What a run keeps back from its command: the likeliest causes of a result that differs from the unconfined one.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::environment::Variables;
use crate::boundary::Toolkit;
use crate::config::profile::is_listed;
use crate::git::{self, Repository};
use crate::policy::syntax::quote;
use crate::redact::is_secret_name;
use crate::resolve::Context;
use crate::sandbox::{Boundary, Cover, Secrecy, Tier};
use crate::workspace::paths;

#[derive(Default)]
pub(crate) struct KeptBack {
    pub variables: Vec<Item>,
    pub files: Vec<Item>,
}

pub(crate) struct Item {
    /// A variable's name, or a file's path.
    pub name: String,
    /// What would let the command have it.
    pub flag: String,
    /// The config or a flag names it, or it is none of the project's. So nobody needs to be told.
    pub is_settled: bool,
}

pub(super) fn variables(Context { place, grants, .. }: &Context, toolkit: &Toolkit, passed: &Variables) -> Vec<Item> {
    let mut items = Vec::new();
    for name in place.variables.keys().filter(|name| !passed.contains_key(*name)) {
        let text = name.to_string_lossy();
        let is_settled = is_listed(&grants.withhold, &text);
        if is_settled || !toolkit.profiles.iter().any(|profile| is_listed(&profile.furniture, &text)) {
            let flag = if is_secret_name(&text) { "--secret" } else { "--env" };
            items.push(Item { flag: quote(&[flag.into(), name.clone()]), name: text.into_owned(), is_settled });
        }
    }
    items
}

pub(super) fn files(context: &Context, toolkit: &Toolkit, boundary: &Boundary, cover: Cover) -> Vec<Item> {
    let mut items = Vec::new();
    let mut add = |path: &Path, flag: &str, value: OsString, is_settled| {
        items.push(Item { name: path.to_string_lossy().into_owned(), flag: quote(&[flag.into(), value]), is_settled });
    };
    for hidden in boundary.hidden.values().filter(|hidden| boundary.conceals(&hidden.path, cover)) {
        let path = &hidden.path;
        match &hidden.secrecy {
            Secrecy::System => {}
            Secrecy::Pattern(_) => add(path, "--unhide", pattern_for(path, context), true),
            Secrecy::Credential if context.findings.surveys(path) => {
                add(path, "--unhide", pattern_for(path, context), false)
            }
            Secrecy::Credential | Secrecy::GitInclude => add(path, "--read", path.into(), true),
        }
    }
    for file in &toolkit.settings_with_logins {
        if cover.tier != Tier::Off && boundary.granted(file).is_none() {
            add(file, "--read", file.into(), false);
        }
    }
    items
}

fn pattern_for(path: &Path, context: &Context) -> OsString {
    let named: PathBuf = path.strip_prefix(context.place.scope()).unwrap_or(path).into();
    globset::escape(&named.to_string_lossy()).into()
}

/// The hidden files in a checkout whose index the command may write.
pub(crate) struct HiddenFromGit {
    pub repository: Repository,
    /// From the root of the checkout.
    pub files: BTreeSet<PathBuf>,
    /// What git ignores for this user, if the command may read that.
    pub users_list: Option<PathBuf>,
}

pub(super) fn from_git(
    Context { place, findings, .. }: &Context,
    boundary: &Boundary,
    cover: Cover,
) -> Option<HiddenFromGit> {
    let repository = place.repository.clone()?;
    let index = repository.git_dir.join("index");
    if !boundary.holds_writable_file(&index) || boundary.protecting(&index).is_some() {
        return None;
    }
    let concealed = boundary.hidden.values().filter(|hidden| boundary.conceals(&hidden.path, cover));
    let files: BTreeSet<_> =
        concealed.filter_map(|hidden| Some(hidden.path.strip_prefix(&repository.root).ok()?.into())).collect();
    let settings = findings.user_git.entries.iter().chain(&findings.own_git.entries);
    let users_list = git::users_list(settings, &repository.root, &|name| place.variable(name));
    let users_list = users_list.map(|file| paths::real(&file));
    let users_list = users_list.filter(|file| boundary.granted(file).is_some() && boundary.hiding(file).is_none());
    (!files.is_empty()).then_some(HiddenFromGit { repository, files, users_list })
}
