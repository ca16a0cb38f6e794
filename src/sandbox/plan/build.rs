//! Everything that the forked processes need, prepared before the fork.

use super::{kernel::ABI_RENAME, privileges::needs_override};
use std::{
    ffi::CString,
    os::fd::{AsRawFd, RawFd},
    sync::Arc,
};

use caps::Capability;
use nix::{sched::CloneFlags, sys::stat::Mode};

use super::{
    ancestors::GuardedAncestors,
    broker_features::BrokerFeatures,
    claims::{Claims, Mechanism},
    copies,
    copies::Shown,
    failure::{Failure, Fault, Stage, is_shortage},
    file_rules::record_gaps_without_mounts,
    filter::Filter,
    kernel::Kernel,
    landlock::Ruleset,
    limits::Limits,
    mounts::MountTree,
    namespaces::{Authority, Namespaces},
    preallocated::{Pool, Preallocated},
    privileges::{RootCapabilities, held_capabilities, kept_capabilities},
    scratch::Scratch,
};
use crate::{
    base::error::{Context, Result},
    policy::{
        hosts::HostRule,
        names::{Network, Protection},
    },
    sandbox::boundary::{
        Boundary,
        enforcement::{FileEnforcement, Tier},
        files::Secrecy,
        home::VirtualHome,
    },
    sys::fs::c_path,
};

pub(crate) struct Plan {
    /// Less the features that planning found to be lacking.
    pub host: Kernel,
    pub scratch: Vec<Scratch>,
    pub confinement: Confinement,
    pub temp: CString,
    pub temp_mode: Mode,
    pub preallocated: Vec<Preallocated>,
    pub limits: Limits,
    pub later_copies: copies::LaterCopies,
    /// Palisade's AppArmor profile allows user namespaces, and an unconfined command must not inherit that.
    pub leaves_apparmor: bool,
    /// What `$HOME` names, if it is private. With namespaces, it comes once the mount tree is built.
    pub virtual_home: Option<Arc<VirtualHome>>,
    /// True once the plan has been applied.
    pub claims: Claims,
}

/// What each [`Tier`] is made of.
pub(crate) enum Confinement {
    Namespaces(Namespaces, Restrictions),
    Shared(Restrictions),
    /// Nothing is confined, and the broker watches.
    DryRun(DryRun),
    Off,
}

pub(crate) struct DryRun {
    pub filter: Filter,
    /// The kernel asks this of whoever loads a filter without `CAP_SYS_ADMIN`.
    pub needs_no_new_privs: bool,
    /// What a confined run would keep.
    pub kept_capabilities: u32,
}

/// What the launcher puts on itself, and so on every step.
pub(crate) struct Restrictions {
    pub kept_capabilities: u32,
    pub ruleset: Option<Ruleset>,
    pub filter: Option<Filter>,
    /// Both are empty with namespaces.
    pub ancestors: GuardedAncestors,
    pub pools: Vec<Pool>,
    pub copies: Vec<Shown>,
}

impl Plan {
    pub(crate) fn new(boundary: &Boundary, mut host: Kernel) -> Result<Self> {
        let mut claims = Claims::default();
        waive_unrequested(boundary, &mut claims);
        if boundary.network.mode == Network::None && !boundary.network.publish.is_empty() {
            claims.caveats.push("with the network at `none`, no port is published; use --net loopback".into());
        }
        let confinement = Confinement::new(boundary, &mut host, &mut claims)?;

        let opening = |path: &std::path::Path| format!("cannot open the directory of {}", path.display());
        let (mut preallocated, temp_mode) = (Vec::new(), RootCapabilities::of(boundary).scratch_mode());
        let mut scratch = vec![Scratch::new(&boundary.files.temp).context(|| opening(&boundary.files.temp))?];
        for pool in confinement.restrictions().iter().flat_map(|restrictions| &restrictions.pools) {
            preallocated.extend(pool.preallocated());
            scratch.push(Scratch::of_pool(pool).context(|| opening(&pool.path))?);
        }
        if let Some(restrictions) = confinement.restrictions().filter(|it| !it.copies.is_empty()) {
            let directory = copies::directory(&boundary.files.temp);
            // Other users of the run may pass through, and nobody may list it.
            preallocated.extend(copies::preallocated(
                &directory,
                temp_mode & Mode::from_bits_truncate(0o711),
                &restrictions.copies,
            ));
            scratch.push(Scratch::new(&directory).context(|| opening(&directory))?);
        }
        let limits = Limits::new(boundary, &mut host, confinement.clone_flags(), &mut scratch, &mut claims)?;
        // Every run has a monitor. Where the command could get at it, Landlock or the filter has recorded a gap.
        claims.hold(&[Protection::ProcessTree], Mechanism::Monitor);
        let (temp, virtual_home) = (c_path(&boundary.files.temp), confinement.create_home(boundary).map(Arc::new));
        let leaves_apparmor = confinement.tier() == Tier::Off
            && std::fs::read("/proc/self/attr/current").is_ok_and(|label| label.starts_with(b"palisade "));
        Ok(Self {
            later_copies: Arc::default(),
            leaves_apparmor,
            host,
            confinement,
            temp,
            temp_mode,
            preallocated,
            limits,
            virtual_home,
            scratch,
            claims,
        })
    }

    pub(crate) fn enforcement(&self) -> FileEnforcement {
        match self.confinement.restrictions() {
            Some(restrictions) => FileEnforcement::new(self.confinement.tier(), &restrictions.ancestors, &self.host),
            None => FileEnforcement::new(Tier::Off, &GuardedAncestors::default(), &self.host),
        }
    }

    /// Whether the broker hands the proxy what would leave the run.
    pub(crate) fn redirects(&self) -> bool {
        self.confinement.filter().is_some_and(|filter| filter.features.redirects)
    }

    /// Whether the proxy answers the command's name lookups.
    pub(crate) fn answers_lookups(&self) -> bool {
        self.confinement.filter().is_some_and(|filter| filter.features.lookups)
    }

    /// Whether the broker sees each call that writes a file.
    pub(crate) fn traces_writes(&self) -> bool {
        self.confinement.filter().is_some_and(|filter| filter.features.traces_effects)
    }

    /// What must stay open across the fork.
    pub(crate) fn descriptors(&self) -> Vec<RawFd> {
        let mut descriptors: Vec<_> = self.scratch.iter().map(|scratch| scratch.parent.as_raw_fd()).collect();
        descriptors.extend(self.limits.cgroups.iter().map(|cgroup| cgroup.members.as_raw_fd()));
        descriptors.extend(self.confinement.ruleset().map(|ruleset| ruleset.fd.as_raw_fd()));
        descriptors
    }

    pub(crate) fn diagnose(&self, Failure { stage, item, errno }: Failure) -> Fault {
        let mut may_be_the_hosts = !is_shortage(errno);
        let path = match (stage, &self.confinement) {
            (Stage::MountTree, Confinement::Namespaces(namespaces, _)) => {
                let step = &namespaces.tree.steps[item];
                may_be_the_hosts &= step.shows_a_lack(errno);
                Some(step.path.as_c_str())
            }
            (Stage::Identity, Confinement::Namespaces(namespaces, _)) => Some(namespaces.id_maps[item].0),
            (Stage::LandlockRule, _) => self.confinement.ruleset().map(|ruleset| ruleset.late[item].0.as_c_str()),
            (Stage::Cgroup, _) => Some(self.limits.cgroups[item].path.as_c_str()),
            (Stage::Temp, _) => Some(self.temp.as_c_str()),
            (Stage::Preallocation, _) => Some(self.preallocated[item].path()),
            _ => None,
        };
        let text = match path {
            Some(path) => format!("{stage} failed with `{}` at {}", errno.desc(), path.to_string_lossy()),
            None => format!("{stage} failed with `{}`", errno.desc()),
        };
        Fault { stage, text, may_be_the_hosts }
    }
}

impl Confinement {
    fn new(boundary: &Boundary, host: &mut Kernel, claims: &mut Claims) -> Result<Self> {
        let held = held_capabilities();
        if let Some(imitated) = boundary.options.dry_run
            && let Some(filter) = Filter::for_dry_run(boundary, host, imitated.tier)?
        {
            return Ok(Self::DryRun(DryRun {
                filter,
                needs_no_new_privs: !held.contains(&Capability::CAP_SYS_ADMIN),
                kept_capabilities: kept_capabilities(boundary, &held, &mut Claims::default()),
            }));
        }
        if !boundary.options.mode.confines() {
            return Ok(Self::Off);
        }
        let kept_capabilities = kept_capabilities(boundary, &held, claims);
        let administers = held.contains(&Capability::CAP_SYS_ADMIN) && held.contains(&Capability::CAP_NET_ADMIN);
        let authority =
            if administers && !boundary.options.nests { Authority::Caller } else { Authority::UserNamespace };
        // In a user namespace root could give no file away. But without Landlock, nothing else would confine it.
        let can_do_without = host.abi() >= ABI_RENAME || boundary.options.multi_user || needs_override(boundary);
        if authority == Authority::UserNamespace && kept_capabilities != 0 && host.namespaces.is_ok() && can_do_without
        {
            host.namespaces = Err("no user namespace, in which root could not use another user's files".into());
        }
        let tier = if host.namespaces.is_ok() { Tier::Namespaces } else { Tier::Shared };
        // Landlock comes first: the others make up for what it turns out to lack.
        let mut ruleset = Ruleset::new(boundary, host, tier, claims)?;
        let (mut ancestors, mut pools) = (GuardedAncestors::default(), Vec::new());
        if tier == Tier::Shared {
            ancestors = GuardedAncestors::new(boundary, host);
            record_gaps_without_mounts(boundary, host, &ancestors, claims);
        }
        let copies = copies::shown(boundary, FileEnforcement::new(tier, &ancestors, host));
        let features = BrokerFeatures::new(boundary, host, tier, &ancestors);
        match &host.preallocated {
            _ if !features.shared => {}
            Ok(()) => pools = Pool::all(boundary, &mut ancestors),
            Err(reason) => {
                claims.caveats.push(format!("new programs in /tmp or beside a hidden file will not run: {reason}"))
            }
        }
        if let Some(ruleset) = &mut ruleset {
            ruleset.grant(boundary, tier, &mut ancestors, &pools, claims)?;
        }
        if let (Tier::Namespaces, Err(reason)) = (tier, &host.broker)
            && boundary.network.hosts.iter().any(HostRule::needs_proxy)
        {
            claims.caveats.push(format!("only programs that follow the proxy variables will reach a host: {reason}"));
        }
        let filter = Filter::new(boundary, host, tier, features, claims)?;
        let restrictions = Restrictions { kept_capabilities, ruleset, filter, ancestors, pools, copies };
        if tier == Tier::Shared {
            return Ok(Self::Shared(restrictions));
        }
        let tree = MountTree::new(boundary, restrictions.ruleset.as_ref(), &restrictions.copies, features, claims)?;
        Ok(Self::Namespaces(Namespaces::new(boundary, authority, tree, claims), restrictions))
    }

    fn create_home(&self, boundary: &Boundary) -> Option<VirtualHome> {
        let is_needed = self.tier() == Tier::Shared && self.filter()?.features.home;
        boundary.files.private_home.as_ref().filter(|_| is_needed)?.create_entries()
    }

    pub(crate) fn tier(&self) -> Tier {
        match self {
            Self::Namespaces(..) => Tier::Namespaces,
            Self::Shared(_) => Tier::Shared,
            Self::DryRun(_) | Self::Off => Tier::Off,
        }
    }

    /// The namespaces to fork into.
    pub(crate) fn clone_flags(&self) -> CloneFlags {
        match self {
            Self::Namespaces(namespaces, _) => namespaces.flags,
            Self::Shared(_) | Self::DryRun(_) | Self::Off => CloneFlags::empty(),
        }
    }

    pub(crate) fn restrictions(&self) -> Option<&Restrictions> {
        match self {
            Self::Namespaces(_, restrictions) | Self::Shared(restrictions) => Some(restrictions),
            Self::DryRun(_) | Self::Off => None,
        }
    }

    pub(crate) fn ruleset(&self) -> Option<&Ruleset> {
        self.restrictions()?.ruleset.as_ref()
    }

    pub(crate) fn filter(&self) -> Option<&Filter> {
        match self {
            Self::DryRun(dry_run) => Some(&dry_run.filter),
            _ => self.restrictions()?.filter.as_ref(),
        }
    }

    /// The capabilities that a confined command keeps, as bits.
    pub(crate) fn kept_capabilities(&self) -> u32 {
        match self {
            Self::DryRun(dry_run) => dry_run.kept_capabilities,
            _ => self.restrictions().map_or(0, |restrictions| restrictions.kept_capabilities),
        }
    }
}

fn waive_unrequested(boundary: &Boundary, claims: &mut Claims) {
    if !boundary.options.mode.confines() {
        for &protection in Protection::ALL {
            if protection != Protection::Limits {
                claims.waive(&[protection], "the sandbox is off");
            }
        }
    }
    if boundary.files.hidden.values().all(|hidden| hidden.secrecy == Secrecy::System) {
        claims.waive(&[Protection::HiddenFiles], "there is no file to hide");
    }
    if boundary.files.protected.is_empty() {
        claims.waive(&[Protection::ProtectedFiles], "there is no file to protect");
    }
    if boundary.network.mode == Network::Open {
        claims.waive(&[Protection::Network, Protection::HostSockets], "the network is open");
    }
    if boundary.limits.max_memory.is_none() && boundary.limits.max_procs.is_none() {
        claims.waive(&[Protection::Limits], "no limit is set");
    }
}
