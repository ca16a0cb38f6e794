//! Keeps each guard up while the host saves files, as an editor does beside a dev server.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::Duration,
};

use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};

use super::changes::Guarded;
use crate::{
    facts::Facts,
    redact::{Format, Source, StandIns},
    sandbox::{Covers, FileCopy, Files, Secrecy, Trace},
    scan::{Content, Owner, SecretFiles},
    sys,
};

/// Ending a watch takes the kernel some milliseconds, which a short run should not pay.
const DELAY: Duration = Duration::from_millis(10);
const ARRIVES: Flags = Flags::IN_CREATE.union(Flags::IN_MOVED_TO);

/// What became of the files that the host saved during a run.
#[derive(Default)]
pub(super) struct Saves {
    /// They were guarded anew, or were never opened.
    pub safe: BTreeSet<PathBuf>,
    /// The command may have reached these.
    pub lost: BTreeSet<PathBuf>,
}

pub(super) struct Watcher<'a> {
    pub facts: &'a Facts,
    pub files: &'a Files,
    pub guarded: &'a Guarded<'a>,
    pub covers: Covers,
    pub trace: Trace,
    pub saves: &'a mut Saves,
}

struct Watching<'a> {
    watcher: Watcher<'a>,
    inotify: Inotify,
    directories: HashMap<WatchDescriptor, PathBuf>,
    /// What the command reads in place of each file that is covered.
    shown: BTreeMap<PathBuf, Vec<u8>>,
    /// The secret files that are not covered now, each with how many opens are the host's or our own.
    exposed: BTreeMap<PathBuf, u32>,
    /// Files that came without a secret, or are still being written.
    undecided: BTreeSet<PathBuf>,
}

impl Watcher<'_> {
    /// Without a watch, a save is found after the run, and its guard counts as lost.
    pub(super) async fn watch(self) -> Infallible {
        tokio::time::sleep(DELAY).await;
        if let Ok(inotify) = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)
            && let Ok(ready) = inotify.as_fd().try_clone_to_owned().and_then(sys::watch_readable)
        {
            let mut watching = Watching::start(self, inotify);
            while let Ok(mut guard) = ready.readable().await {
                guard.clear_ready();
                watching.catch_up();
            }
        }
        std::future::pending().await
    }
}

/// An open at the very end counts too.
impl Drop for Watching<'_> {
    fn drop(&mut self) {
        self.take_events();
    }
}

impl<'a> Watching<'a> {
    fn start(watcher: Watcher<'a>, inotify: Inotify) -> Self {
        let (files, mut shown) = (watcher.files, BTreeMap::new());
        for hidden in files.hidden.values().filter(|it| it.secrecy != Secrecy::System && !it.is_dir) {
            shown
                .insert(hidden.path.clone(), hidden.copy.as_ref().map(|copy| copy.content.clone()).unwrap_or_default());
        }
        let protected = files.protected.iter().filter(|path| files.holds_writable_file(path));
        let settings = watcher.facts.scan.secret_files.iter().map(|file| &file.real);
        let mut places: BTreeSet<_> =
            shown.keys().chain(protected).chain(settings).filter_map(|path| path.parent()).collect();
        places.extend(files.workspace.as_deref().into_iter().chain([&*files.cwd]));

        let wanted = ARRIVES | Flags::IN_MOVED_FROM | Flags::IN_CLOSE_WRITE | Flags::IN_OPEN | Flags::IN_ONLYDIR;
        let mut directories = HashMap::new();
        for place in places.into_iter().filter(|place| files.granted(place).is_some()) {
            directories.extend(inotify.add_watch(place, wanted).map(|watch| (watch, place.to_owned())));
        }
        let mut watching =
            Self { watcher, inotify, directories, shown, exposed: BTreeMap::new(), undecided: BTreeSet::new() };
        for (_, path) in watching.watcher.guarded.replaced() {
            // A file in a directory that the command has closed is out of sight, and not replaced.
            if path.symlink_metadata().is_err_and(|cause| cause.kind() == std::io::ErrorKind::PermissionDenied) {
                continue;
            }
            let was_seen = watching.watcher.saves.safe.contains(&path);
            if watching.shown.contains_key(&path) && watching.watcher.covers.are_mounts() && !was_seen {
                watching.watcher.saves.lost.insert(path.clone());
            }
            watching.on_arrival(&path, 0);
            watching.undecided.insert(path);
        }
        watching.catch_up();
        watching
    }

    fn catch_up(&mut self) {
        self.take_events();
        while let Some(path) = self.undecided.pop_first() {
            self.read_again(&path);
            self.take_events();
        }
    }

    /// The files that are guarded anew here count as exposed until no event from before is left.
    fn take_events(&mut self) {
        let mut moved = BTreeMap::new();
        while let Ok(events) = self.inotify.read_events() {
            for event in events {
                self.on_event(&event, &mut moved);
            }
        }
        self.exposed.retain(|path, _| !self.shown.contains_key(path));
        // Without mounts, such a file may now lie under a rule that opens it.
        self.watcher.saves.lost.extend(moved.into_values());
    }

    /// `moved` has the hidden files that have left their directories, by the cookies of the moves.
    fn on_event(&mut self, event: &InotifyEvent, moved: &mut BTreeMap<u32, PathBuf>) {
        if event.mask.contains(Flags::IN_Q_OVERFLOW) {
            self.watcher.saves.safe.clear();
        }
        let (Some(directory), Some(name)) = (self.directories.get(&event.wd), &event.name) else { return };
        let path = directory.join(name);
        if event.mask.contains(Flags::IN_OPEN) {
            match self.exposed.get_mut(&path) {
                Some(0) if self.shown.contains_key(&path) || self.watcher.saves.safe.contains(&path) => {
                    self.watcher.saves.lost.insert(path);
                }
                Some(left) => *left = left.saturating_sub(1),
                None => {}
            }
        } else if event.mask.contains(Flags::IN_MOVED_FROM) {
            if self.shown.contains_key(&path) && !self.watcher.covers.are_mounts() {
                moved.insert(event.cookie, path);
            }
        } else {
            if self.watcher.covers.holds_in(directory) && event.mask.contains(Flags::IN_MOVED_TO) {
                moved.remove(&event.cookie);
            }
            if event.mask.intersects(ARRIVES) {
                self.on_arrival(&path, u32::from(event.mask.contains(Flags::IN_CREATE)));
            }
            if !event.mask.contains(Flags::IN_CREATE)
                && (self.shown.contains_key(&path) || self.may_be_a_new_secret(&path))
            {
                self.undecided.insert(path);
            }
        }
    }

    /// Another file has the name `path`. Whoever made it opens it `own_opens` times.
    fn on_arrival(&mut self, path: &Path, own_opens: u32) {
        let Watcher { files, covers, trace, saves, .. } = &mut self.watcher;
        let is_guarded = if let Some(content) = self.shown.get(path) {
            if covers.are_mounts() {
                self.exposed.insert(path.into(), own_opens);
            }
            covers.cover(path, content).is_ok()
        } else if files.protected.contains(path) {
            covers.protect(path).is_ok() && !(covers.are_mounts() && trace.has_written(path))
        } else {
            return;
        };
        // A file that has gone again needs no guard.
        let outcome = if is_guarded || path.symlink_metadata().is_err() { &mut saves.safe } else { &mut saves.lost };
        outcome.insert(path.into());
    }

    fn may_be_a_new_secret(&self, path: &Path) -> bool {
        let Watcher { facts, files, trace, .. } = &self.watcher;
        let is_named = files.grants_over(path).any(|grant| grant.path == path);
        facts.scan.would_cover(path) && !is_named && !trace.has_written(path) && !path.is_symlink()
    }

    /// Gives the command the new settings of a file that the host has saved.
    fn read_again(&mut self, path: &Path) {
        let hidden = self.watcher.files.hidden.get(path);
        if hidden.is_some_and(|it| it.copy.is_none())
            || (hidden.is_none() && self.watcher.files.protected.contains(path))
        {
            return;
        }
        let Some((copy, holds_a_secret)) = self.copy_of(path) else { return };
        let Watcher { covers, saves, .. } = &mut self.watcher;
        if !self.shown.contains_key(path) {
            if !holds_a_secret {
                self.exposed.remove(path);
                return;
            }
            // The one open is ours. If it cannot be covered, it is safe for as long as there is no other.
            self.exposed.insert(path.into(), 1);
            saves.safe.insert(path.into());
            if covers.cover(path, &copy.content).is_err() {
                return;
            }
        }
        // If this fails, the command goes on with the old settings, as it would without a watcher.
        let _ = covers.refresh(path, &copy);
        self.shown.insert(path.into(), copy.content);
    }

    /// Also says whether the file holds a secret. One that cannot be understood is shown empty.
    fn copy_of(&self, path: &Path) -> Option<(FileCopy, bool)> {
        let Facts { project, grants, scan, redactor, .. } = self.watcher.facts;
        let known = scan.secret_files.iter().find(|file| file.real == path);
        let format =
            known.and_then(|file| file.document()).map_or_else(|| Format::of(path), |document| document.format);
        let mut read = SecretFiles::new(scan.secret_files.vouched().to_vec());
        read.add(path, format, Owner::Project);
        let Content::Understood(understood) = &read.iter().next()?.content else {
            return Some((FileCopy::of_text(""), true));
        };
        let (document, metadata) = &**understood;

        // The masker knows only the values that a `--secret` had at the start.
        let is_masked = |value: &[u8]| {
            let text = String::from_utf8_lossy(value);
            redactor.known_only().text(&text).as_str() != text
        };
        let mut real = grants.secrets.clone();
        real.retain(|name| {
            known.is_none_or(|it| it.owner == Owner::Project) && document.values_of(name).into_iter().all(is_masked)
        });
        let secrets = document.secrets_apart_from(&real);
        let text = StandIns::new(project.scope()).replace(&Source::File(path.into()), "", &document.text, &secrets);
        let holds_a_secret = text.is_some();
        Some((FileCopy::new(text.unwrap_or_else(|| document.text.to_vec()), metadata), holds_a_secret))
    }
}
