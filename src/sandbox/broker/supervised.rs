//! What every handler may consult about the run.

use crate::sandbox::{loopback::OpenedPorts, plan::ancestors::Inode};
use std::{cell::RefCell, collections::HashMap, net::SocketAddr, path::PathBuf, sync::Arc, time::SystemTime};

use super::{
    caller::Caller,
    files::{Files, Setting},
    own::Own,
    redirect::Redirector,
    tree::Tree,
};
use crate::sandbox::{
    announced::Announced,
    boundary::{
        Boundary,
        enforcement::{FileEnforcement, Tier},
        home::VirtualHome,
    },
    plan::{broker_features::BrokerFeatures, syscalls::Rule},
    resolver::DNS_PORT,
    trace::{Target, Trace},
};

pub(super) struct Supervised {
    pub boundary: Arc<Boundary>,
    pub features: BrokerFeatures,
    /// In a dry run, the tier that is imitated.
    pub tier: Tier,
    pub enforcement: FileEnforcement,
    pub waits_in_receive: bool,
    /// The capabilities that Palisade has, and a confined command has not.
    pub dropped: caps::CapsHashSet,
    /// The capabilities that the broker has, as bits.
    pub permitted: u32,
    pub own: RefCell<Own>,
    /// The names that each file with several has in the write grants. They are listed when one is first written.
    pub linked_files: RefCell<Option<HashMap<Inode, Vec<PathBuf>>>>,
    pub rules: Vec<&'static Rule>,
    pub tree: Tree,
    /// Without namespaces.
    pub files: Option<RefCell<Files>>,
    pub virtual_home: Option<Arc<VirtualHome>>,
    /// The host's loopback servers that the run may use.
    pub ports: Vec<SocketAddr>,
    pub opened: OpenedPorts,
    /// In a confined run whose network is `loopback`.
    pub redirector: Option<Redirector>,
    pub trace: Trace,
    pub announced: Announced,
    /// Whether Landlock decides on connections to socket files.
    pub guards_socket_files: bool,
    /// No file that the run makes is older.
    pub started: SystemTime,
}

impl Supervised {
    pub(super) fn for_files(&self) -> Setting<'_> {
        let Self { boundary, features, virtual_home, trace, .. } = self;
        Setting { boundary, features: *features, virtual_home: virtual_home.as_deref(), trace }
    }

    /// Whether the run made `real`, in the host's `/tmp` or `/dev/shm`.
    pub(super) fn has_made(&self, real: &std::path::Path) -> bool {
        self.files.as_ref().is_some_and(|files| files.borrow().places.is_own(real))
    }

    /// Whether the run may use the server at this address of the host's loopback.
    pub(super) fn may_use(&self, address: SocketAddr) -> bool {
        self.ports.contains(&address) || self.opened.has(|opened| opened == address)
    }

    /// Whether the proxy answers the queries that are sent to `address`.
    pub(super) fn is_nameserver(&self, address: SocketAddr) -> bool {
        self.redirector.as_ref().is_some_and(|redirector| redirector.nameservers.contains(&address))
    }

    pub(super) fn saw(&self, caller: &Caller, operation: &'static str, target: Target) {
        caller.report(&self.trace, operation, target);
    }

    pub(super) fn saw_datagram(&self, caller: &Caller, address: SocketAddr) {
        if address.port() == DNS_PORT {
            self.saw_udp(caller);
        } else if self.features.observe {
            self.saw(caller, "send", Target::Datagram(address));
        }
    }

    /// Libraries try UDP for many harmless reasons, so it is traced only when an explanation was asked for.
    pub(super) fn saw_udp(&self, caller: &Caller) {
        if self.features.observe {
            self.saw(caller, "send", Target::Udp);
        }
    }
}
