//! What is there after a run that was not before it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    git::{Index, Repository},
    holds::{self, Files, Hold},
    indexes::Indexes,
    listed::is_in_a_package,
    result::{Scan, stamps},
    search::Found,
    secret_files::{Owner, SecretFile, SecretFiles},
};
use crate::{
    base::{error::Result, files::is_dotenv},
    redact::{Format, Redactor},
};

/// A run that makes git track one of these has most likely written it too, as a project's generator does.
const TEMPLATES: [&str; 4] = ["example", "sample", "template", "dist"];

#[derive(Default)]
pub(crate) struct PostRun {
    /// Files that would have been hidden or covered, had they been there at the start, and that the run did not make.
    pub secret_files: Vec<PathBuf>,
    /// New configs, which later runs will obey.
    pub configs: Vec<PathBuf>,
    pub repositories: Vec<PathBuf>,
    /// New matches of `--protect`.
    pub protected: Vec<PathBuf>,
    /// Every auto-run file, new or not.
    pub auto_run: Files,
    /// The secret files that git came to track, and the hold that keeps them hidden or masked.
    pub newly_tracked: Option<(Vec<PathBuf>, PathBuf)>,
}

/// What is known of the run that has ended.
pub(crate) struct Ended<'a> {
    pub could_write: &'a dyn Fn(&Path) -> bool,
    /// False where that is not known.
    pub wrote: &'a dyn Fn(&Path) -> bool,
    /// It knows the real secrets.
    pub redactor: &'a Redactor,
}

impl Scan {
    /// To be taken before a command starts.
    pub(crate) fn hold(&self) -> Result<Option<Hold>> {
        Hold::take(&self.state, &self.untracked())
    }

    fn untracked(&self) -> Files {
        let patterned = self.found.matches.keys().filter(|file| file.file_name().is_some_and(is_dotenv));
        let files = self.found.dotenvs.difference(&self.public).chain(patterned).cloned();
        files.chain(self.untracked_with_secrets()).collect()
    }

    fn untracked_with_secrets(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.secret_files.iter().filter(|file| file.may_hold_a_secret() && self.was_scanned(&file.real));
        files
            .map(|file| file.real.clone())
            .filter(|file| !self.public.contains(file) && !file.iter().any(|it| it == ".git"))
    }

    /// Looks again, once nothing of the run is left. After an error the hold stays, for the next run to settle.
    pub(crate) fn post_run(&self, hold: Option<Hold>, run: &Ended<'_>) -> Result<PostRun> {
        let (before, after) = (&self.found, self.search.run()?);
        let (mut post_run, mut indexes) = (PostRun::default(), Indexes::default());
        let planted = self.planted_entries(&after, run.could_write, &mut indexes);
        if !planted.is_empty() {
            let kept = holds::keep(&self.state, &planted)?;
            let news: Vec<_> = planted.difference(&self.held).filter(|file| indexes.tracks(file)).cloned().collect();
            post_run.newly_tracked = (!news.is_empty()).then_some((news, kept));
        }
        if let Some(hold) = hold {
            hold.release();
        }
        self.remember_what_it_made(&after, run);
        let known: Files = before.dotenvs.union(&before.credentials.matches).cloned().collect();
        for file in after.dotenvs.union(&after.credentials.matches).filter(|file| !known.contains(*file)) {
            let is_public = indexes.tracks(file) && !planted.contains(file);
            if !(run.wrote)(file) && !is_public && holds_a_secret(file) {
                post_run.secret_files.push(file.clone());
            }
        }
        let is_new = |path: &&PathBuf| !before.matches.contains_key(*path) && !self.own.contains_key(*path);
        post_run.secret_files.extend(after.matches.keys().filter(is_new).cloned());
        post_run.secret_files.retain(|path| self.unhide.matching(path).is_none());
        post_run.configs.extend(after.configs.difference(&before.configs).cloned());
        post_run.repositories.extend(after.checkouts.difference(&before.checkouts).map(|root| root.join(".git")));
        post_run.repositories.extend(after.bare.difference(&before.bare).cloned());
        post_run.protected.extend(after.protected.difference(&before.protected).cloned());
        post_run.auto_run = after.auto_run.files();
        Ok(post_run)
    }

    /// A key that holds a real secret is the user's, whoever wrote it.
    fn remember_what_it_made(&self, after: &Found, run: &Ended<'_>) {
        let mut marks = BTreeSet::new();
        for path in after.dotenvs.iter().chain(after.matches.keys()).chain(&after.credentials.files()) {
            let is_own = self.own.contains_key(path);
            if !is_own && !(run.wrote)(path) {
                continue;
            }
            let mark = self.made.mark_of_link(path).or_else(|| {
                let file = read(path).filter(|file| file.may_hold_a_secret())?;
                let key = file.document().filter(|it| it.format == Format::Key)?;
                let text = String::from_utf8_lossy(&key.text);
                let is_a_copy =
                    |old: &SecretFile| old.real == *path || old.document().is_some_and(|it| it.text == key.text);
                let is_the_users =
                    self.secret_files.iter().any(is_a_copy) || run.redactor.known_only().text(&text).as_str() != text;
                (!is_the_users).then(|| self.made.mark_of_key(&key.text))
            });
            marks.extend(mark.filter(|mark| (run.wrote)(path) || self.own.get(path) == Some(mark)));
        }
        let before: BTreeSet<_> = self.own.values().cloned().collect();
        for mark in before.difference(&marks) {
            self.made.forget(mark);
        }
        for mark in marks.difference(&before) {
            self.made.add(mark);
        }
    }

    /// The secret files that the run may have made git track, whether or not they exist yet.
    fn planted_entries(&self, after: &Found, could_write: &dyn Fn(&Path) -> bool, indexes: &mut Indexes) -> Files {
        let (untracked, mut planted) = (self.untracked(), Files::new());
        for (root, stamp) in stamps(after, self.checkout.as_deref()) {
            if let Some(before) = self.stamps.get(&root) {
                let is_open = Repository::at(&root).is_none_or(|it| could_write(&it.git_dir.join("index")));
                if *before == stamp || !is_open {
                    continue;
                }
            }
            let Some(index) = indexes.at(&root) else { continue };
            planted.extend(self.planted_credentials(&root, index));
            for file in index.tracked_named(is_dotenv) {
                let is_template = TEMPLATES.iter().any(|ending| file.extension() == Some(ending.as_ref()));
                if untracked.contains(&file) || !(is_template || self.public.contains(&file)) {
                    planted.insert(file);
                }
            }
        }
        planted.extend(untracked.into_iter().filter(|file| holds::is_out_of_reach(file)));
        planted
    }

    /// A new file without a secret, such as a project's `.npmrc`, is ordinary work.
    fn planted_credentials(&self, root: &Path, index: &Index) -> Files {
        let list = &self.search.wanted.credentials;
        let mut planted: Files = self.untracked_with_secrets().filter(|file| index.tracks(file)).collect();
        for file in index.tracked_named(|name| list.ends_with(name) && !is_dotenv(name)) {
            let is_searched = self.was_scanned(&file) && !file.strip_prefix(root).is_ok_and(is_in_a_package);
            let is_new = is_searched && list.has(&file) && !self.public.contains(&file) && !file.is_symlink();
            if is_new && (!file.exists() || holds_a_secret(&file)) {
                planted.insert(file);
            }
        }
        planted.retain(|file| !self.public.contains(file));
        planted
    }
}

fn read(path: &Path) -> Option<SecretFile> {
    let mut files = SecretFiles::default();
    files.add(path, Format::of(path), Owner::Project);
    files.into_first()
}

fn holds_a_secret(path: &Path) -> bool {
    read(path).is_some_and(|file| file.may_hold_a_secret())
}
