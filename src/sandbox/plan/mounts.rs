//! The private mount tree: a fresh root that holds the grants and nothing else.

use crate::{policy::names::Network, sandbox::boundary::TMP};
use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{CStr, CString},
    fs,
    path::{Path, PathBuf},
};

use nix::{errno::Errno, mount::MsFlags, unistd::geteuid};

use super::{
    broker_features::BrokerFeatures,
    claims::{Claims, Mechanism},
    copies::Shown,
    landlock::Ruleset,
};
use crate::{
    base::error::{Context, Result},
    policy::names::Protection::{FsMetadata, FsRead, FsWrite, HiddenFiles, HostSockets, ProtectedFiles},
    sandbox::boundary::{Boundary, grants::Access, home::XDG_DIRECTORIES},
    sys::fs::c_path,
};

/// Where the host's tree hangs while the mount tree is built.
pub(crate) const HOST: &CStr = c"/.host";
/// Where the workspace's `/tmp` hangs meanwhile.
const STORE: &str = "/.store";
/// Where the monitor makes the copies that are needed later.
pub(crate) const COVERS: &CStr = c"/.covers";
const PINS: &str = "/.pins";
/// Each mount on a stack walks over those beneath it.
const PINS_IN_A_STACK: usize = 32;
pub(crate) const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
/// Read-only, and no device on it can be opened.
pub(crate) const NO_DEVICES: u64 = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV;
/// The parts of `/proc` that id 0 can write without any capability.
const ROOTS_CONTROLS: [&str; 4] = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

#[derive(Debug, Clone, PartialEq)]
enum Node {
    /// The host's file or tree.
    Host {
        writable: bool,
        is_dir: bool,
    },
    /// A link of the host's that cannot be replaced.
    FixedLink,
    /// A device that cannot be opened.
    Masked,
    /// The file that lies here on the host, read-only.
    Copy(PathBuf),
    /// A socket that nobody listens on.
    Socket,
    /// A read-only directory that holds only the nodes beneath it.
    Sealed,
    /// An empty directory to write in.
    Scratch,
    Proc,
    Ptys,
    Link(PathBuf),
    Directory,
}

pub(crate) enum MountStep {
    /// Stops mounts from reaching the host.
    MakePrivate,
    /// Makes this mount the root, with the old one at [`HOST`].
    Pivot,
    DetachHost,
    Directory,
    File,
    Socket,
    Link {
        text: CString,
    },
    Bind {
        from: CString,
        attributes: u64,
    },
    /// Mounts the host's directory on top of a stack in [`PINS`].
    Pin {
        from: CString,
        stack: CString,
    },
    FixLink,
    Mount {
        kind: &'static CStr,
        flags: MsFlags,
        options: &'static CStr,
    },
    /// Moves the mount to a name in the store. What an earlier run left there goes `aside`, if it is in the way.
    Graft {
        to: CString,
        aside: CString,
        is_dir: bool,
    },
    /// Makes a link in the store, unless its name is taken.
    GraftLink {
        text: CString,
    },
    /// Puts the store at `/tmp`.
    MoveStore {
        from: CString,
    },
    /// Sends Palisade a way to write this directory, before it becomes read-only.
    Lend,
    /// Adds these attributes to one mount.
    Restrict(u64),
}

/// Whose path a step works on, which decides what its failure means.
#[derive(Clone, Copy)]
enum Owner {
    /// A file system that Palisade mounts in every mount tree.
    Palisade,
    /// A system directory or a toolchain.
    System,
    /// The user chose it, or an earlier command could have changed it.
    User,
}

pub(crate) struct Step {
    pub path: CString,
    pub action: MountStep,
    owner: Owner,
}

impl Step {
    /// Whether failing with `errno` shows that this host cannot build a mount tree at all.
    pub(super) fn shows_a_lack(&self, errno: Errno) -> bool {
        match self.owner {
            // A workspace with enough files to hide can use up the kernel's allowance of mounts.
            Owner::Palisade => errno != Errno::ENOSPC,
            // This is how a security module refuses.
            Owner::System => matches!(errno, Errno::EACCES | Errno::EPERM),
            Owner::User => false,
        }
    }
}

pub(crate) struct MountTree {
    pub steps: Vec<Step>,
}

impl MountTree {
    pub(super) fn new(
        boundary: &Boundary,
        ruleset: Option<&Ruleset>,
        copies: &[Shown],
        features: BrokerFeatures,
        claims: &mut Claims,
    ) -> Result<Self> {
        let mut tree = Self { steps: Vec::new() };
        // The new root is first mounted on the temp directory, which is still empty.
        let root = MountStep::Mount { kind: c"tmpfs", flags: MsFlags::MS_NOSUID, options: c"mode=755" };
        tree.add("/", MountStep::MakePrivate, Owner::Palisade);
        tree.add(&boundary.files.temp, root, Owner::Palisade);
        // This changes nothing, but a kernel without `mount_setattr` fails here and not at one of the user's paths.
        tree.add(&boundary.files.temp, MountStep::Restrict(libc::MOUNT_ATTR_NOSUID), Owner::Palisade);
        tree.add(&boundary.files.temp, MountStep::Pivot, Owner::Palisade);
        let mut nodes = nodes(boundary, copies)?;
        let tmp = boundary.files.tmp.as_ref().filter(|_| nodes.get(Path::new(TMP)) == Some(&Node::Scratch));
        if tmp.is_some() {
            nodes.insert(TMP.into(), Node::Directory);
        }
        let in_tmp = nodes.iter().filter(|(path, _)| path.parent() == Some(Path::new(TMP)));
        let in_tmp: Vec<_> = in_tmp.map(|(path, node)| (path.clone(), node.clone())).collect();
        let sealed = tree.place(boundary, nodes);
        if boundary.options.nests && geteuid().is_root() {
            for path in ROOTS_CONTROLS {
                if Path::new(path).exists() {
                    tree.add(path, MountStep::Bind { from: c_path(path), attributes: READ_ONLY }, Owner::Palisade);
                }
            }
        }
        if let Some(home) = boundary.files.private_home.as_ref().filter(|_| features.home) {
            tree.add(&home.real, MountStep::Lend, Owner::Palisade);
        }
        tree.pin(boundary);
        tree.steps.push(Step { path: COVERS.into(), action: MountStep::Directory, owner: Owner::Palisade });
        if let Some(tmp) = tmp {
            tree.add(STORE, MountStep::Directory, Owner::Palisade);
            tree.add(STORE, MountStep::Bind { from: on_host(&tmp.store), attributes: 0 }, Owner::User);
        }
        tree.add("/", MountStep::DetachHost, Owner::Palisade);
        for (path, owner) in sealed {
            tree.add(path, MountStep::Restrict(READ_ONLY), owner);
        }
        if tmp.is_some() {
            tree.graft(&in_tmp, &boundary.files.temp);
        }
        tree.add("/", MountStep::Restrict(READ_ONLY), Owner::Palisade);

        claims.hold(&[FsRead, FsWrite, FsMetadata, HiddenFiles, ProtectedFiles], Mechanism::Namespaces);
        if !ruleset.is_some_and(Ruleset::guards_socket_files) {
            record_reachable_sockets(boundary, claims);
        }
        if boundary.options.nests {
            record_movable_files(boundary, claims);
        }
        Ok(tree)
    }

    fn add(&mut self, path: impl AsRef<Path>, action: MountStep, owner: Owner) {
        self.steps.push(Step { path: c_path(path.as_ref()), action, owner });
    }

    /// Adds the steps for each node. Returns the mounts that become read-only once everything is in place.
    fn place(&mut self, boundary: &Boundary, nodes: BTreeMap<PathBuf, Node>) -> Vec<(PathBuf, Owner)> {
        let mut placed: BTreeMap<PathBuf, Node> = BTreeMap::new();
        let mut sealed = Vec::new();
        // Sorted by component, so a directory always comes before what it holds.
        for (path, node) in nodes {
            let around =
                path.ancestors().skip(1).find_map(|above| placed.get(above).filter(|node| **node != Node::Directory));
            let exists = match (around, &node) {
                (Some(Node::Sealed), Node::FixedLink) => continue,
                (Some(Node::Masked | Node::Copy(_) | Node::Link(_) | Node::Proc | Node::Ptys), _) => continue,
                (Some(Node::Host { .. }), Node::Link(_) | Node::Directory | Node::Socket) => continue,
                (Some(Node::Host { writable: outer, .. }), Node::Host { writable, .. }) if outer == writable => {
                    continue;
                }
                (around, _) => matches!(around, Some(Node::Host { .. })),
            };
            let owner = node.owner(&path, boundary);
            if !exists {
                let missing = path
                    .ancestors()
                    .skip(1)
                    .take_while(|above| above.parent().is_some() && !placed.contains_key(*above));
                for directory in missing.collect::<Vec<_>>().into_iter().rev() {
                    self.add(directory, MountStep::Directory, owner);
                    placed.insert(directory.to_owned(), Node::Directory);
                }
                let create = match &node {
                    Node::Link(text) => MountStep::Link { text: c_path(text) },
                    Node::Host { is_dir: false, .. } | Node::Masked | Node::Copy(_) => MountStep::File,
                    Node::Socket => MountStep::Socket,
                    _ => MountStep::Directory,
                };
                self.add(&path, create, owner);
            }
            if node == Node::Sealed {
                sealed.push((path.clone(), owner));
            }
            if let Some(mount) = node.mount(&path, boundary) {
                self.add(&path, mount, owner);
            }
            placed.insert(path, node);
        }
        sealed
    }

    /// Puts the store at `/tmp`, with the mounts that were there. Commands write the store, so this comes last, and
    /// follows no link in it.
    fn graft(&mut self, in_tmp: &[(PathBuf, Node)], temp: &Path) {
        for (path, node) in in_tmp {
            let to = Path::new(STORE).join(path.file_name().unwrap_or_default());
            if let Node::Link(text) = node {
                self.add(to, MountStep::GraftLink { text: c_path(text) }, Owner::User);
                continue;
            }
            let aside = c_path([to.as_os_str(), temp.file_name().unwrap_or_default()].join("~".as_ref()));
            let is_dir = matches!(node, Node::Sealed | Node::Host { is_dir: true, .. });
            self.add(path, MountStep::Graft { to: c_path(to), aside, is_dir }, Owner::User);
        }
        self.add(TMP, MountStep::MoveStore { from: c_path(STORE) }, Owner::Palisade);
    }

    /// Stops the directories above a protected or hidden file from being renamed, which would let the first be
    /// replaced, and the second be moved to where the next run does not look.
    ///
    /// A directory that is a mount point anywhere in the namespace cannot be renamed. So they are stacked out of
    /// sight: mounted in place, they would make every `rename` into them fail with `EXDEV`.
    fn pin(&mut self, boundary: &Boundary) {
        let mut pinned = BTreeSet::new();
        for path in boundary.files.protected.iter().chain(boundary.files.hidden.keys()) {
            pinned.extend(path.ancestors().skip(1).filter(|above| is_movable(above, boundary)));
        }
        if pinned.is_empty() {
            return;
        }
        self.add(PINS, MountStep::Directory, Owner::User);
        for (number, directories) in Vec::from_iter(pinned).chunks(PINS_IN_A_STACK).enumerate() {
            let stack = format!("{PINS}/{number}");
            self.add(&stack, MountStep::Directory, Owner::User);
            for directory in directories {
                self.add(directory, MountStep::Pin { from: on_host(directory), stack: c_path(&stack) }, Owner::User);
            }
            let lid = MountStep::Mount { kind: c"tmpfs", flags: MsFlags::MS_RDONLY, options: c"mode=555" };
            self.add(&stack, lid, Owner::User);
        }
    }
}

fn is_movable(path: &Path, boundary: &Boundary) -> bool {
    path.parent().is_some_and(|parent| boundary.files.holds_writable_file(parent))
}

/// The mount tree leaves out the host's sockets, but a read-only mount does not stop `connect`.
fn record_reachable_sockets(boundary: &Boundary, claims: &mut Claims) {
    let named = boundary.files.grants.iter().filter(|grant| grant.is_named() && !grant.kind.is_file());
    let cause = if boundary.options.nests {
        "a sandbox that nests cannot stop that"
    } else {
        "that takes Landlock ABI 9 to stop"
    };
    for path in named.map(|grant| &grant.path).chain(&boundary.files.workspace) {
        if boundary.files.granted(path) == Some(Access::Read) {
            claims.gap(&[HostSockets], &format!("sockets under {} can be reached ({cause})", path.display()));
        }
    }
}

/// The kernel locks the mount tree's mounts against an inner user namespace: none can be removed or made writable. But it
/// refuses to rename a mount point only in the caller's own mount namespace, and an inner one need not have them.
fn record_movable_files(boundary: &Boundary, claims: &mut Claims) {
    let protected = boundary.files.protected.iter().map(|path| (path, ProtectedFiles));
    let hidden = boundary.files.hidden.values().map(|hidden| (&hidden.path, hidden.secrecy.protection()));
    for (path, protection) in protected.chain(hidden) {
        if is_movable(path, boundary) {
            let reason = format!("{} can be moved from a mount namespace that the command makes", path.display());
            claims.gap(&[protection], &reason);
        }
    }
}

/// What stands at each path. Later entries win, so hiding beats protecting, which beats granting.
fn nodes(boundary: &Boundary, copies: &[Shown]) -> Result<BTreeMap<PathBuf, Node>> {
    let mut nodes = BTreeMap::new();
    // In the run's own `/tmp`, the command may want the name for itself.
    for socket in boundary.files.services.iter().filter(|socket| socket.real.parent() != Some(Path::new("/tmp"))) {
        nodes.extend(socket.links.iter().map(|(place, text)| (place.clone(), Node::Link(text.clone()))));
        nodes.insert(socket.real.clone(), Node::Socket);
    }
    for directory in &boundary.files.empty_directories {
        nodes.extend(directory.links.iter().map(|(place, text)| (place.clone(), Node::Link(text.clone()))));
        nodes.insert(directory.real.clone(), Node::Scratch);
    }
    nodes.extend(boundary.files.home.iter().chain([&boundary.files.cwd]).map(|path| (path.clone(), Node::Directory)));
    // Without these, `mkdir -p ~/.config/tool` would fail before it had named the tool.
    nodes.extend(boundary.files.xdg_directories.iter().map(|path| (path.clone(), Node::Directory)));
    if let Some(home) = &boundary.files.private_home {
        nodes.extend(XDG_DIRECTORIES.map(|common| (home.real.join(common), Node::Directory)));
        for entry in home.entries() {
            nodes.insert(home.real.join(&entry), Node::Link(home.state.join(entry)));
        }
    }
    nodes.extend(boundary.files.links.iter().map(|(place, text)| (place.clone(), Node::Link(text.clone()))));
    nodes.extend(["/tmp", "/dev/shm"].map(|place| (place.into(), Node::Scratch)));
    let mut show = |path: &Path, is_dir| {
        nodes.insert(
            path.to_owned(),
            Node::Host {
                writable: boundary.files.holds_writable_file(path) && boundary.files.protecting(path).is_none(),
                is_dir,
            },
        );
    };
    show(&boundary.files.temp, true);
    for grant in boundary.files.grants.iter() {
        if grant.path.parent().is_some() {
            show(&grant.path, grant.kind.is_dir());
        } else {
            // The root itself cannot be mounted over, so its entries stand in for it. Not the host's
            // devices, though: a read-only mount would not stop a write to them.
            for entry in fs::read_dir("/").context(|| "cannot list /".into())? {
                let path = entry.context(|| "cannot list /".into())?.path();
                if !path.is_symlink() && path != Path::new("/dev") {
                    show(&path, path.is_dir());
                }
            }
        }
    }
    let exposed = boundary.files.protected.iter().filter(|path| boundary.files.holds_writable_file(path));
    let (links, files): (Vec<_>, Vec<_>) = exposed.partition(|path| path.is_symlink());
    for path in files {
        show(path, path.is_dir());
    }
    nodes.extend(links.into_iter().map(|path| (path.clone(), Node::FixedLink)));
    nodes.extend(DEVICE_LINKS.map(|(place, text)| (place.into(), Node::Link(text.into()))));
    nodes.extend([("/proc".into(), Node::Proc), ("/dev/pts".into(), Node::Ptys)]);
    // The host's list would name interfaces that the run's network does not have.
    let interfaces = Path::new("/sys/class/net");
    if boundary.network.mode != Network::Open
        && boundary.files.granted(interfaces).is_some()
        && let Ok(text) = fs::read_link(interfaces.join("lo"))
    {
        nodes.extend([(interfaces.into(), Node::Sealed), (interfaces.join("lo"), Node::Link(text))]);
    }
    for hidden in boundary.files.hidden.values() {
        nodes.insert(hidden.path.clone(), if hidden.is_dir { Node::Sealed } else { Node::Masked });
    }
    nodes.extend(copies.iter().map(|shown| (shown.file.clone(), Node::Copy(shown.place.clone()))));
    nodes.remove(Path::new("/"));

    // The way from the private /tmp to a grant beneath it must not look writable: writes there would be lost.
    if nodes.get(Path::new("/tmp")) == Some(&Node::Scratch) {
        let beneath = nodes.keys().filter_map(|path| path.strip_prefix("/tmp").ok()?.iter().next());
        for way in beneath.map(|name| Path::new("/tmp").join(name)).collect::<Vec<_>>() {
            let node = nodes.entry(way).or_insert(Node::Directory);
            if *node == Node::Directory {
                *node = Node::Sealed;
            }
        }
    }
    Ok(nodes)
}

fn on_host(path: &Path) -> CString {
    CString::new([HOST.to_bytes(), c_path(path).as_bytes()].concat()).unwrap_or_default()
}

impl Node {
    fn owner(&self, path: &Path, boundary: &Boundary) -> Owner {
        let is_users = boundary.files.workspace.as_ref().is_some_and(|workspace| path.starts_with(workspace))
            || boundary.files.holds_writable_file(path)
            || boundary.files.grants_over(path).any(|grant| grant.is_named());
        match self {
            Self::Scratch | Self::Proc | Self::Ptys => Owner::Palisade,
            Self::Masked | Self::Copy(_) | Self::Sealed | Self::FixedLink => Owner::User,
            _ if is_users || boundary.files.protecting(path).is_some() => Owner::User,
            _ => Owner::System,
        }
    }

    fn mount(&self, path: &Path, boundary: &Boundary) -> Option<MountStep> {
        let fresh = |kind, flags, options| MountStep::Mount { kind, flags: flags | MsFlags::MS_NOSUID, options };
        Some(match self {
            Self::Host { writable, is_dir } => MountStep::Bind {
                from: on_host(path),
                attributes: match writable {
                    true => 0,
                    false if *is_dir && !path.starts_with("/dev") => NO_DEVICES,
                    false => READ_ONLY,
                },
            },
            Self::FixedLink => MountStep::FixLink,
            Self::Masked => MountStep::Bind { from: on_host(Path::new("/dev/null")), attributes: NO_DEVICES },
            Self::Copy(place) => MountStep::Bind { from: on_host(place), attributes: NO_DEVICES },
            Self::Sealed => fresh(c"tmpfs", MsFlags::MS_NODEV, c"mode=755"),
            Self::Scratch => fresh(c"tmpfs", MsFlags::MS_NODEV, c"mode=1777"),
            // An inner sandbox has to write its own id maps.
            Self::Proc if boundary.options.nests => fresh(c"proc", MsFlags::MS_NODEV | MsFlags::MS_NOEXEC, c""),
            Self::Proc => fresh(c"proc", MsFlags::MS_NODEV | MsFlags::MS_NOEXEC | MsFlags::MS_RDONLY, c""),
            Self::Ptys => fresh(c"devpts", MsFlags::MS_NOEXEC, c"newinstance,ptmxmode=666,mode=620"),
            Self::Link(_) | Self::Directory | Self::Socket => return None,
        })
    }
}
