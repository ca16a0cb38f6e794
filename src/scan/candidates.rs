//! Which of the files that the search found are read for secrets.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    git::Repository,
    indexes::{Indexes, root_around},
    result::Scan,
    secret_files::Owner,
};
use crate::{
    base::{
        files::{is_dotenv, read_start},
        paths,
    },
    redact::Format,
};

/// Where package managers put other people's code in a project.
const VENDORED: [&str; 3] = ["vendor", ".terraform", "dist-packages"];
const TEST_DIRECTORIES: [&str; 7] = ["test", "tests", "testing", "testdata", "fixtures", "spec", "__tests__"];

impl Scan {
    /// The shallowest come first, so that a directory full of keys cannot crowd out the project's own.
    pub(super) fn read_secret_files(&mut self, workspace: Option<&Path>, indexes: &mut Indexes) {
        let credentials = self.found.credentials.files();
        let mut files = Vec::from_iter(self.found.dotenvs.union(&credentials).cloned());
        // What `--hide` names is read for the masker alone.
        let is_telling = |file: &&PathBuf| self.is_named_like_a_secret(file);
        files.extend(self.hidden.iter().map(|(file, _)| file).filter(is_telling).cloned());
        // A directory that cannot be listed may still give up a file whose name is known.
        files.extend(self.found.unlisted.iter().map(|directory| directory.join(".env")));
        files.sort_by_key(|file| file.components().count());
        for file in files {
            let is_hidden = file.ancestors().any(|above| self.found.matches.contains_key(above));
            let format = Format::of(&file);
            let is_public = self.public.contains(&file) || is_someone_elses(&file, format, workspace);
            if (is_hidden || !is_public) && (!file.is_symlink() || self.follows(&file, indexes)) {
                let is_own = workspace.is_some_and(|workspace| file.starts_with(workspace));
                self.secret_files.add(&file, format, if is_own { Owner::Project } else { Owner::Other });
            }
        }
        let (made, own) = (&self.made, &mut self.own);
        self.secret_files.retain(|file| {
            let key = file.document().filter(|it| it.format == Format::Key && !it.secrets.is_empty());
            let mark = key.map(|key| made.mark_of_key(&key.text)).filter(|mark| made.has(mark));
            own.extend(mark.clone().map(|mark| (file.path.clone(), mark)));
            mark.is_none()
        });
    }

    /// Takes the links that a confined run made out of what was found.
    pub(super) fn pass_over_planted_links(&mut self) {
        let found = &mut self.found;
        for path in found.dotenvs.iter().chain(found.matches.keys()).chain(&found.credentials.ways) {
            if let Some(mark) = self.made.mark_of_link(path).filter(|mark| self.made.has(mark)) {
                self.own.insert(path.clone(), mark);
            }
        }
        found.matches.retain(|path, _| !self.own.contains_key(path));
    }

    pub(crate) fn is_named_like_a_secret(&self, file: &Path) -> bool {
        file.file_name().is_some_and(is_dotenv) || self.search.wanted.credentials.has(file)
    }

    /// Whether a link's name counts for its target. A command could have made it, or a stranger's commit.
    fn follows(&self, link: &Path, indexes: &mut Indexes) -> bool {
        let target = paths::real(link);
        if self.own.contains_key(link) || (indexes.tracks(&target) && !self.held.contains(&target)) {
            return false;
        }
        self.is_named_like_a_secret(&target) || Format::of(link) == Format::Key || sets_a_variable(&target)
    }

    /// Notes the project's secret files that lie outside its checkout, as the main checkout's do.
    pub(super) fn find_links_to_worktrees(&mut self) {
        let linked = self.secret_files.iter().filter(|file| file.path != file.real && file.owner == Owner::Project);
        let common_dir = |root: Option<&Path>| Some(Repository::at(root?)?.common_dir);
        for file in linked {
            let is_same_project =
                common_dir(root_around(&file.real)).is_some_and(|it| Some(it) == common_dir(self.checkout.as_deref()));
            if self.is_named_like_a_secret(&file.real) && is_same_project {
                self.in_other_worktrees.insert(file.real.clone());
            }
        }
    }

    pub(super) fn read_git_configs(&mut self) {
        let projects = [&self.own_git].into_iter().chain(&self.nested_git).chain(&self.bare_git);
        let configs: BTreeSet<_> =
            projects.flat_map(|controls| &controls.with_secrets).chain(&self.user_git.with_secrets).collect();
        for file in configs {
            self.secret_files.add(file, Format::GitConfig, Owner::Other);
        }
    }
}

/// Whether it belongs to a package, or is a test's key in a tree where no git can say so.
fn is_someone_elses(file: &Path, format: Format, workspace: Option<&Path>) -> bool {
    let Some(inside) = workspace.and_then(|workspace| file.strip_prefix(workspace).ok()) else { return false };
    let lies_in = |names: &[&str]| inside.iter().any(|name| names.iter().any(|known| name == *known));
    (lies_in(&VENDORED) && !file.file_name().is_some_and(is_dotenv))
        || (format == Format::Key && lies_in(&TEST_DIRECTORIES) && root_around(file).is_none())
}

fn sets_a_variable(file: &Path) -> bool {
    let text = read_start(file, 64 << 10).unwrap_or_default();
    text.split(|byte| *byte == b'\n').any(|line| {
        let line = line.strip_prefix(b"export ").unwrap_or(line);
        let name = line.iter().take_while(|byte| byte.is_ascii_graphic() && **byte != b'=').count();
        name > 0 && line.get(name) == Some(&b'=')
    })
}
