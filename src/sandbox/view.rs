//! The private mount tree: a fresh root that holds the grants and nothing else.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::fs;
use std::path::{Path, PathBuf};

use nix::fcntl::AT_FDCWD;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, SFlag, mknod};
use nix::unistd::{UnlinkatFlags, chdir, geteuid, mkdir, pivot_root, symlinkat, unlinkat};

use super::boundary::Boundary;
use super::c_path;
use crate::sys::fs::{mount_link_on_itself, restrict_mount};

/// Where the host's tree hangs while the view is built.
const HOST: &CStr = c"/.host";
const PINS: &str = "/.pins";
const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
/// Read-only, and no device on it can be opened.
const NO_DEVICES: u64 = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV;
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
    /// A device that cannot be opened. `.env` loaders pass over what is not a regular file.
    Masked,
    /// A read-only directory that holds only the nodes beneath it.
    Sealed,
    /// An empty directory to write in.
    Scratch,
    Proc,
    Ptys,
    Link(PathBuf),
    Directory,
}

#[derive(Debug)]
enum Step {
    Directory(CString),
    File(CString),
    Link { text: CString, at: CString },
    Bind { from: CString, to: CString, attributes: u64 },
    FixLink(CString),
    Mount { kind: &'static CStr, at: CString, flags: MsFlags, options: &'static CStr },
}

#[derive(Debug)]
pub(super) struct View {
    /// An empty directory of the host's, on which the new root is first mounted.
    anchor: CString,
    steps: Vec<Step>,
    /// The mounts that become read-only once everything is in place.
    sealed: Vec<CString>,
}

impl View {
    pub(super) fn new(boundary: &Boundary) -> Self {
        let mut steps = Vec::new();
        let mut placed: BTreeMap<PathBuf, Node> = BTreeMap::new();
        let mut sealed = vec![c"/".into()];
        // Sorted by component, so a directory always comes before what it holds.
        for (path, node) in nodes(boundary) {
            let around =
                path.ancestors().skip(1).find_map(|above| placed.get(above).filter(|node| **node != Node::Directory));
            let exists = match (around, &node) {
                (Some(Node::Sealed), Node::FixedLink) => continue,
                (Some(Node::Masked | Node::Link(_) | Node::Proc | Node::Ptys), _) => continue,
                (Some(Node::Host { .. }), Node::Link(_) | Node::Directory) => continue,
                (Some(Node::Host { writable: outer, .. }), Node::Host { writable, .. }) if outer == writable => {
                    continue;
                }
                (around, _) => matches!(around, Some(Node::Host { .. })),
            };
            let at = c_path(&path);
            if !exists {
                let missing = path
                    .ancestors()
                    .skip(1)
                    .take_while(|above| above.parent().is_some() && !placed.contains_key(*above));
                for directory in missing.collect::<Vec<_>>().into_iter().rev() {
                    steps.push(Step::Directory(c_path(directory)));
                    placed.insert(directory.to_owned(), Node::Directory);
                }
                steps.push(match &node {
                    Node::Link(text) => Step::Link { text: c_path(text), at: at.clone() },
                    Node::Host { is_dir: false, .. } | Node::Masked => Step::File(at.clone()),
                    _ => Step::Directory(at.clone()),
                });
            }
            if node == Node::Sealed {
                sealed.push(at);
            }
            steps.extend(node.mount(&path, boundary.nests));
            placed.insert(path, node);
        }
        if boundary.nests && geteuid().is_root() {
            let controls = ROOTS_CONTROLS.iter().filter(|path| Path::new(path).exists());
            steps.extend(controls.map(|path| Step::Bind {
                from: c_path(path),
                to: c_path(path),
                attributes: READ_ONLY,
            }));
        }
        steps.extend(pins(boundary));
        Self { anchor: c_path(&boundary.temp), steps, sealed }
    }

    /// Makes the view this process's root. Does not allocate.
    pub(super) fn enter(&self) -> nix::Result<()> {
        const NONE: Option<&CStr> = None;
        mount(NONE, c"/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
        mount(Some(c"tmpfs"), self.anchor.as_c_str(), Some(c"tmpfs"), MsFlags::MS_NOSUID, Some(c"mode=755"))?;
        chdir(self.anchor.as_c_str())?;
        mkdir(&HOST[1..], Mode::S_IRWXU)?;
        pivot_root(c".", &HOST[1..])?;
        self.steps.iter().try_for_each(Step::apply)?;
        umount2(HOST, MntFlags::MNT_DETACH)?;
        unlinkat(AT_FDCWD, HOST, UnlinkatFlags::RemoveDir)?;
        self.sealed.iter().try_for_each(|path| restrict_mount(path, READ_ONLY, false))
    }
}

/// What stands at each path. Later entries win, so hiding beats protecting, which beats granting.
fn nodes(boundary: &Boundary) -> BTreeMap<PathBuf, Node> {
    let mut nodes = BTreeMap::new();
    nodes.extend(boundary.home.iter().chain([&boundary.cwd]).map(|path| (path.clone(), Node::Directory)));
    nodes.extend(boundary.links.iter().map(|(place, text)| (place.clone(), Node::Link(text.clone()))));
    nodes.extend(["/tmp", "/dev/shm"].map(|place| (place.into(), Node::Scratch)));
    let mut show = |path: &Path, is_dir| {
        nodes.insert(
            path.to_owned(),
            Node::Host { writable: boundary.holds_writable_file(path) && boundary.protecting(path).is_none(), is_dir },
        );
    };
    show(&boundary.temp, true);
    for grant in &boundary.grants {
        if grant.path.parent().is_some() {
            show(&grant.path, grant.kind.is_dir());
        } else {
            // The root itself cannot be mounted over, so its entries stand in for it. Not the host's
            // devices, though: a read-only mount would not stop a write to them.
            let entries = fs::read_dir("/").into_iter().flatten().flatten().map(|entry| entry.path());
            entries
                .filter(|path| !path.is_symlink() && *path != Path::new("/dev"))
                .for_each(|path| show(&path, path.is_dir()));
        }
    }
    let exposed = boundary.protected.iter().filter(|path| boundary.holds_writable_file(path));
    let (links, files): (Vec<_>, Vec<_>) = exposed.partition(|path| path.is_symlink());
    files.into_iter().for_each(|path| show(path, path.is_dir()));
    nodes.extend(links.into_iter().map(|path| (path.clone(), Node::FixedLink)));
    nodes.extend(DEVICE_LINKS.map(|(place, text)| (place.into(), Node::Link(text.into()))));
    nodes.extend([("/proc".into(), Node::Proc), ("/dev/pts".into(), Node::Ptys)]);
    nodes.extend(
        boundary
            .hidden
            .iter()
            .map(|hidden| (hidden.path.clone(), if hidden.is_dir { Node::Sealed } else { Node::Masked })),
    );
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
    nodes
}

/// Stops the directories above a protected or hidden file from being renamed, which would let the first be
/// replaced, and the second be moved to where the next run does not look.
///
/// A directory that is a mount point anywhere in the namespace cannot be renamed. So they are stacked out of
/// sight: mounted in place, they would make every `rename` into them fail with `EXDEV`.
fn pins(boundary: &Boundary) -> Vec<Step> {
    let movable = |directory: &&Path| directory.parent().is_some_and(|parent| boundary.holds_writable_file(parent));
    let guarded = boundary.protected.iter().chain(boundary.hidden.iter().map(|hidden| &hidden.path));
    let mut pinned: Vec<_> = guarded.flat_map(|path| path.ancestors().skip(1).filter(movable)).collect();
    pinned.sort();
    pinned.dedup();
    if pinned.is_empty() {
        return Vec::new();
    }
    let stack = pinned.into_iter().map(|directory| Step::Bind {
        from: on_host(directory),
        to: c_path(PINS),
        attributes: READ_ONLY,
    });
    let lid = Step::Mount { kind: c"tmpfs", at: c_path(PINS), flags: MsFlags::MS_RDONLY, options: c"mode=555" };
    [Step::Directory(c_path(PINS))].into_iter().chain(stack).chain([lid]).collect()
}

fn on_host(path: &Path) -> CString {
    CString::new([HOST.to_bytes(), c_path(path).as_bytes()].concat()).unwrap_or_default()
}

impl Node {
    fn mount(&self, path: &Path, nests: bool) -> Option<Step> {
        let fresh =
            |kind, flags, options| Step::Mount { kind, at: c_path(path), flags: flags | MsFlags::MS_NOSUID, options };
        Some(match self {
            Self::Host { writable, is_dir } => Step::Bind {
                from: on_host(path),
                to: c_path(path),
                attributes: match writable {
                    true => 0,
                    false if *is_dir && !path.starts_with("/dev") => NO_DEVICES,
                    false => READ_ONLY,
                },
            },
            Self::FixedLink => Step::FixLink(c_path(path)),
            Self::Masked => {
                Step::Bind { from: on_host(Path::new("/dev/null")), to: c_path(path), attributes: NO_DEVICES }
            }
            Self::Sealed => fresh(c"tmpfs", MsFlags::MS_NODEV, c"mode=755"),
            Self::Scratch => fresh(c"tmpfs", MsFlags::MS_NODEV, c"mode=1777"),
            // An inner sandbox has to write its own id maps.
            Self::Proc if nests => fresh(c"proc", MsFlags::MS_NODEV | MsFlags::MS_NOEXEC, c""),
            Self::Proc => fresh(c"proc", MsFlags::MS_NODEV | MsFlags::MS_NOEXEC | MsFlags::MS_RDONLY, c""),
            Self::Ptys => fresh(c"devpts", MsFlags::MS_NOEXEC, c"newinstance,ptmxmode=666,mode=620"),
            Self::Link(_) | Self::Directory => return None,
        })
    }
}

impl Step {
    fn apply(&self) -> nix::Result<()> {
        match self {
            Self::Directory(path) => mkdir(path.as_c_str(), Mode::from_bits_truncate(0o755)),
            Self::File(path) => mknod(path.as_c_str(), SFlag::S_IFREG, Mode::empty(), 0),
            Self::Link { text, at } => symlinkat(text.as_c_str(), AT_FDCWD, at.as_c_str()),
            Self::Bind { from, to, attributes } => {
                mount(
                    Some(from.as_c_str()),
                    to.as_c_str(),
                    None::<&CStr>,
                    MsFlags::MS_BIND | MsFlags::MS_REC,
                    None::<&CStr>,
                )?;
                if *attributes == 0 { Ok(()) } else { restrict_mount(to, *attributes, true) }
            }
            Self::FixLink(path) => mount_link_on_itself(path),
            Self::Mount { kind, at, flags, options } => {
                mount(Some(*kind), at.as_c_str(), Some(*kind), *flags, Some(*options))
            }
        }
    }
}
