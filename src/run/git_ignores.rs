//! Under `git.mutate`, keeps git from staging a hidden file or a copy with stand-ins.

use super::git_settings::{escaped, include_where, quoted};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use nix::sys::signal::Signal;

use super::{
    git::{Deadline, confined_git, interruptibly},
    launch::Launched,
    post_run,
    record::Record,
    runtime::Controls,
};
use crate::{
    base::{
        error::{Context, Result},
        files::read_start,
        paths,
        variables::Variables,
    },
    facts::Facts,
    sandbox::{Boundary, FileEnforcement, Permission},
    scan::git::{self, Repository, UsersList},
};

const LARGEST_LIST: u64 = 16 << 20;

/// A tracked file stays as the index has it. Any other can only have been named with `--force`, and is refused.
const FILTER: &str = "git cat-file blob :%f 2>/dev/null || { echo palisade: %f holds secrets, so git cannot stage it here >&2 && false; }";

/// Returns the signal that cancelled the run meanwhile.
pub(super) async fn prepare(
    facts: &Facts,
    boundary: &Boundary,
    launched: &mut Launched,
    record: &mut Record<'_>,
    controls: &mut Controls,
) -> Result<Option<Signal>> {
    let Some(hidden) = hidden_from_git(facts, boundary, launched.enforcement) else { return Ok(None) };
    let (found, signal) =
        interruptibly(facts.grants.timeout, controls, |deadline| Ignores::find(hidden, deadline)).await;
    // Where git cannot even list the checkout, the command's own git will say why.
    let Ok(ignores) = found else { return Ok(signal) };
    ignores.apply(&boundary.files.temp, &mut launched.environment)?;
    if !ignores.untracked.is_empty() {
        let files = post_run::list(&ignores.untracked, post_run::MOST_NAMED);
        record
            .warn(format!("git will pass over what holds secrets: {files}; add that to .gitignore, or pass --unhide"));
    }
    Ok(signal)
}

/// The hidden files in a checkout whose index the command may write.
struct HiddenFromGit {
    repository: Repository,
    /// From the root of the checkout.
    files: BTreeSet<PathBuf>,
    /// The user's lists of what git ignores and of attributes, if the command may read them.
    users_ignores: Option<PathBuf>,
    users_attributes: Option<PathBuf>,
}

fn hidden_from_git(
    Facts { project, scan, .. }: &Facts,
    boundary: &Boundary,
    enforcement: FileEnforcement,
) -> Option<HiddenFromGit> {
    let repository = project.repository.clone()?;
    let index = repository.git_dir.join("index");
    if boundary.files.permission(&index, FileEnforcement::WHOLE) != Permission::Write {
        return None;
    }
    let concealed = boundary.files.hidden.values().filter(|hidden| boundary.files.conceals(&hidden.path, enforcement));
    let mut files: BTreeSet<PathBuf> =
        concealed.filter_map(|hidden| Some(hidden.path.strip_prefix(&repository.root).ok()?.into())).collect();
    files.retain(|file| !file.starts_with(".git"));
    let users = |list| {
        let settings = scan.user_git.entries.iter().chain(&scan.own_git.entries);
        let file = paths::real(&git::users_list(list, settings, &repository.root, &|name| project.variable(name))?);
        (boundary.files.permission(&file, FileEnforcement::WHOLE) >= Permission::Read).then_some(file)
    };
    let (users_ignores, users_attributes) = (users(UsersList::Ignore), users(UsersList::Attributes));
    (!files.is_empty()).then_some(HiddenFromGit { repository, files, users_ignores, users_attributes })
}

struct Ignores {
    /// The hidden files that git neither tracks nor ignores, from the root of the checkout.
    untracked: Vec<PathBuf>,
    hidden: HiddenFromGit,
}

impl Ignores {
    fn find(hidden: HiddenFromGit, deadline: &Deadline) -> Result<Self> {
        let arguments = ["ls-files", "-z", "--others", "--exclude-standard"];
        let listed = confined_git(&hidden.repository.root, &arguments, &[], deadline)?;
        let mut untracked = Vec::new();
        for name in listed.split(|byte| *byte == 0).map(|name| Path::new(OsStr::from_bytes(name))) {
            if let Some(file) = name.ancestors().find(|above| hidden.files.contains(*above))
                && untracked.last().is_none_or(|last| last != file)
            {
                untracked.push(file.to_owned());
            }
        }
        Ok(Self { untracked, hidden })
    }

    /// Git takes one list of each kind, so ours start with the user's. They apply to this repository alone, and not
    /// to those that the command makes.
    fn apply(&self, temp: &Path, environment: &mut Variables) -> Result<()> {
        let users =
            |list: &Option<PathBuf>| list.as_ref().and_then(|it| read_start(it, LARGEST_LIST)).unwrap_or_default();
        let (mut ignores, mut attributes) = (users(&self.hidden.users_ignores), users(&self.hidden.users_attributes));
        for file in &self.hidden.files {
            ignores.extend([b"\n/", &escaped(file)[..]].concat());
            attributes.extend([b"\n/", &escaped(file)[..], b" filter=palisade"].concat());
        }
        let [ignores_file, attributes_file, config_file] =
            [".gitignore-hidden", ".gitattributes-hidden", ".gitconfig-hidden"].map(|name| temp.join(name));
        let config = format!(
            "[core]\nexcludesFile = {}\nattributesFile = {}\n\
             [filter \"palisade\"]\nclean = \"{FILTER}\"\nsmudge = cat\nrequired = true\n",
            quoted(&ignores_file),
            quoted(&attributes_file)
        );
        for (file, content) in [(&ignores_file, ignores), (&attributes_file, attributes), (&config_file, config.into())]
        {
            fs::write(file, content).context(|| format!("cannot write {}", file.display()))?;
        }
        include_where(environment, &escaped(&self.hidden.repository.git_dir), &config_file);
        Ok(())
    }
}
