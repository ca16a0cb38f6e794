//! What the sandbox was seen to refuse, before it is put into words.

use crate::policy::outcome::Denial;
use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};
use tokio::sync::Notify;

use nix::unistd::{AccessFlags, access};

use super::boundary::{Boundary, Permission, enforcement::FileEnforcement, grants::Access};
use crate::sandbox::boundary::enforcement::Tier;

/// Enough for any explanation, however long the command keeps trying.
const MOST_EVENTS: usize = 250_000;

const MOST_REFUSALS: usize = 4096;
/// Most programs ask for their terminal, and most tests visit their server, sooner than this.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// The only thing for which the filter kills.
pub(crate) const FOREIGN_CALLS: &str = "the system calls of another architecture, such as 32-bit x86";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Target {
    /// A real path, and what was done there.
    File(PathBuf, Attempt),
    /// A name in `/tmp` that the command wanted, and that the host has.
    Taken(PathBuf),
    Address(SocketAddr),
    /// `NAME:PORT`.
    Named(String),
    /// An address whose grant may not be enough: it may be a name's, and the name is not known.
    Unnamed(SocketAddr),
    /// A datagram, often a name lookup.
    Udp,
    /// A datagram that was surely meant to arrive.
    Datagram(SocketAddr),
    /// The capability that the caller has and the command lacks, and what it was needed for.
    Capability(String, String),
    /// A program that the filter kills.
    Foreign(PathBuf),
    /// A pty that would have become its opener's controlling terminal.
    Terminal,
    /// Something that no flag allows.
    Other(String),
    /// The same, refused as an older kernel would, so that most programs do without.
    Unsupported(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Attempt {
    /// Only asked whether it exists.
    Look,
    Read,
    /// Changed the file itself, or connected to it.
    Change,
    /// Made or removed a name in its directory.
    Rename,
    MakeDirectory,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DenialEvent {
    pub target: Target,
    pub operation: &'static str,
    pub program: String,
}

/// The paths below `/tmp` that a run gave to a file. With a time, it moved a whole tree there at that time.
pub(crate) type MadeInTmp = BTreeMap<PathBuf, Option<SystemTime>>;

/// Where a server listens.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Service {
    Tcp(SocketAddr),
    /// A real path.
    Socket(PathBuf),
    Abstract(Vec<u8>),
}

/// The real paths that a run opened to write, or gave to a file.
#[derive(Debug)]
pub(crate) enum Writes {
    These(BTreeSet<PathBuf>),
    /// There was no broker to see them, there were too many, or one was too long.
    Unknown,
}

impl Default for Writes {
    fn default() -> Self {
        Self::These(BTreeSet::new())
    }
}

impl Writes {
    pub(crate) fn extend(&mut self, more: Self) {
        match (&mut *self, more) {
            (Self::These(paths), Self::These(more)) if paths.len() < MOST_EVENTS => paths.extend(more),
            _ => *self = Self::Unknown,
        }
    }
}

pub(crate) type Journal = Arc<dyn Fn(&Path) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Trace(Arc<Mutex<Collected>>, Arc<Notify>);

/// What has happened since it was last asked.
#[derive(Default)]
pub(crate) struct News {
    pub events: Vec<DenialEvent>,
    /// What the proxy refused, even if it had before.
    pub refusals: Vec<Denial>,
    pub services: Vec<Service>,
    /// The fixed ports that were bound a while ago, and that nothing in the run has connected to.
    pub unvisited: Vec<SocketAddr>,
    /// Whether there may be more without a new event.
    pub is_pending: bool,
}

#[derive(Default)]
struct Collected {
    journal: Option<Journal>,
    events: BTreeSet<DenialEvent>,
    made_in_tmp: MadeInTmp,
    /// The real paths that new directories in the private home stand for.
    private: BTreeSet<PathBuf>,
    /// The sessions that went without their controlling terminal, and their leaders' programs.
    without_terminal: BTreeMap<i32, (String, Instant)>,
    refusals: Vec<Denial>,
    /// By port.
    unvisited: BTreeMap<u16, (SocketAddr, Instant)>,
    news: News,
    writes: Writes,
    /// The host's services that the command was refused, and the addresses that it took for servers of its own.
    refused: BTreeSet<Service>,
    served: BTreeSet<Service>,
}

impl Collected {
    /// Whether the run came to have a server of its own at this address.
    fn serves(&self, address: SocketAddr) -> bool {
        let is_same_port = |own: &Service| matches!(own, Service::Tcp(own) if own.port() == address.port());
        address.ip().is_loopback() && self.served.iter().any(is_same_port)
    }
}

impl Trace {
    fn collected(&self) -> MutexGuard<'_, Collected> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn wrote(&self, path: PathBuf) {
        let mut collected = self.collected();
        if !matches!(&collected.writes, Writes::These(known) if known.contains(&path)) {
            if let Some(journal) = &collected.journal {
                journal(&path);
            }
            collected.writes.extend(Writes::These([path].into()));
        }
    }

    pub(super) fn lose_track_of_writes(&self) {
        self.collected().writes = Writes::Unknown;
    }

    /// `journal` is told each path before the command can write it.
    pub(crate) fn keep_journal(&self, journal: Journal) {
        self.collected().journal = Some(journal);
    }

    /// Whether the command has tried to write the real `path`, or has moved a directory above it there.
    pub(crate) fn has_written(&self, path: &Path) -> bool {
        matches!(&self.collected().writes, Writes::These(known) if path.ancestors().any(|above| known.contains(above)))
    }

    pub(crate) fn take_writes(&self) -> Writes {
        std::mem::take(&mut self.collected().writes)
    }

    pub(super) fn made_in_tmp(&self, path: PathBuf, moved: Option<SystemTime>) {
        let made = &mut self.collected().made_in_tmp;
        if made.len() < MOST_EVENTS {
            let known = made.entry(path).or_default();
            *known = moved.or(*known);
        }
    }

    pub(crate) fn take_made_in_tmp(&self) -> MadeInTmp {
        std::mem::take(&mut self.collected().made_in_tmp)
    }

    pub(super) fn refused(&self, service: Service) {
        let mut collected = self.collected();
        if collected.refused.insert(service.clone()) {
            collected.news.services.push(service);
            self.1.notify_one();
        }
    }

    /// For what is refused outside the broker, and comes in words.
    pub(crate) fn add_refusal(&self, denial: Denial) {
        let Collected { refusals, news, .. } = &mut *self.collected();
        for list in [refusals, &mut news.refusals] {
            if list.len() < MOST_REFUSALS && !list.contains(&denial) {
                list.push(denial.clone());
            }
        }
        self.1.notify_one();
    }

    pub(crate) fn take_refusals(&self) -> Vec<Denial> {
        std::mem::take(&mut self.collected().refusals)
    }

    pub(super) fn bound(&self, address: SocketAddr) {
        self.collected().unvisited.insert(address.port(), (address, Instant::now()));
        self.1.notify_one();
    }

    pub(super) fn visited(&self, port: u16) {
        self.collected().unvisited.remove(&port);
    }

    pub(crate) async fn wait_for_news(&self) {
        self.1.notified().await;
    }

    pub(crate) fn take_news(&self) -> News {
        let Collected { news, events, unvisited, without_terminal, .. } = &mut *self.collected();
        for (program, since) in without_terminal.values() {
            let event = DenialEvent { target: Target::Terminal, operation: "open", program: program.clone() };
            if since.elapsed() < SETTLING_TIME {
                news.is_pending = true;
            } else if events.insert(event.clone()) {
                news.events.push(event);
            }
        }
        news.unvisited.extend(unvisited.values().filter(|(_, since)| since.elapsed() >= SETTLING_TIME).map(|it| it.0));
        unvisited.retain(|_, (address, _)| !news.unvisited.contains(address));
        news.is_pending |= !unvisited.is_empty();
        std::mem::take(news)
    }

    pub(super) fn served(&self, service: Service) {
        let mut collected = self.collected();
        if collected.served.len() < MOST_EVENTS {
            collected.served.insert(service);
        }
    }

    /// A command that waits for a server of its own has no use for the host's at that address.
    pub(crate) fn refused_services(&self) -> Vec<Service> {
        let collected = self.collected();
        let is_served = |service: &Service| match service {
            Service::Tcp(address) => collected.serves(*address),
            _ => collected.served.contains(service),
        };
        collected.refused.iter().filter(|service| !is_served(service)).cloned().collect()
    }

    pub(super) fn made_private(&self, directory: PathBuf) {
        let mut collected = self.collected();
        if collected.private.len() < MOST_EVENTS {
            collected.private.insert(directory);
        }
    }

    pub(crate) fn take_private(&self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.collected().private)
    }

    pub(super) fn lacks_terminal(&self, session: i32, program: String) {
        self.collected().without_terminal.insert(session, (program, Instant::now()));
        self.1.notify_one();
    }

    pub(super) fn takes_terminal(&self, session: i32) {
        self.collected().without_terminal.remove(&session);
    }

    pub(crate) fn add(&self, event: DenialEvent) {
        let mut collected = self.collected();
        if collected.events.len() < MOST_EVENTS && collected.events.insert(event.clone()) {
            collected.news.events.push(event);
            self.1.notify_one();
        }
    }

    /// Whether later events may have been dropped.
    pub(crate) fn is_full(&self) -> bool {
        self.collected().events.len() == MOST_EVENTS
    }

    pub(crate) fn take(&self) -> impl Iterator<Item = DenialEvent> + use<> {
        let mut collected = self.collected();
        for (program, _) in std::mem::take(&mut collected.without_terminal).into_values() {
            collected.events.insert(DenialEvent { target: Target::Terminal, operation: "open", program });
        }
        let mut events = std::mem::take(&mut collected.events);
        events.retain(|event| !matches!(event.target, Target::Address(address) if collected.serves(address)));
        events.into_iter()
    }
}

impl Attempt {
    /// The file whose permissions decide, and what is needed of it.
    pub(super) fn needs(self, path: &Path) -> (&Path, AccessFlags) {
        match self {
            Self::Look => (path, AccessFlags::F_OK),
            Self::Read => (path, AccessFlags::R_OK),
            Self::Change => (path, AccessFlags::W_OK),
            Self::Rename => (path.parent().unwrap_or(path), AccessFlags::W_OK),
            Self::MakeDirectory => {
                (path.ancestors().skip(1).find(|above| above.exists()).unwrap_or(path), AccessFlags::W_OK)
            }
        }
    }
}

/// Whether the sandbox refuses an attempt at the real `path` that would work outside it.
pub(crate) fn refuses(boundary: &Boundary, enforcement: FileEnforcement, path: &Path, attempt: Attempt) -> bool {
    let (subject, needed) = attempt.needs(path);
    bars(boundary, enforcement, path, attempt) && access(subject, needed).is_ok()
}

/// Whether the boundary stands in the way, whatever the file's own permissions say.
pub(super) fn bars(boundary: &Boundary, enforcement: FileEnforcement, path: &Path, attempt: Attempt) -> bool {
    let files = &boundary.files;
    // Landlock does not hide that a file exists.
    if attempt == Attempt::Look && enforcement.tier != Tier::Namespaces {
        return false;
    }
    // A hidden directory still looks like a directory; a hidden file no longer looks like a file.
    if attempt == Attempt::Look && files.hiding(path).is_some_and(|hidden| hidden.is_dir && hidden.path == path) {
        return false;
    }
    let (access, needed) = if attempt >= Attempt::Change {
        (Access::Write, Permission::Write)
    } else {
        (Access::Read, Permission::ReadCopy)
    };
    // Making or removing a name takes a grant of its directory.
    files.granted(attempt.needs(path).0) < Some(access) || files.permission(path, enforcement) < needed
}
