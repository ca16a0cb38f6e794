//! Everything that the forked processes need, prepared before the fork.

use std::ffi::CString;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

use caps::Capability;
use nix::sched::CloneFlags;
use nix::sys::stat::Mode;

use super::boundary::{Boundary, Secrecy};
use super::claims::{Claims, Mechanism};
use super::copies::{self, Shown};
use super::cover::Cover;
use super::duties::Duties;
use super::failure::{Failure, Fault, Stage, is_shortage};
use super::filter::Filter;
use super::home::Front;
use super::host::{Host, Tier};
use super::landlock::{Ruleset, record_gaps_without_a_view};
use super::limits::Limits;
use super::namespaces::{Authority, Namespaces};
use super::privileges::{Powers, held_capabilities, kept_capabilities};
use super::scratch::Scratch;
use super::spares::{Pool, Spare};
use super::spine::Spine;
use super::view::View;
use crate::error::{Context, Result};
use crate::policy::hosts::HostRule;
use crate::policy::names::{Network, Protection};
use crate::sys::fs::c_path;

pub(crate) struct Plan {
    /// Less the features that planning found to be lacking.
    pub host: Host,
    /// Dropped before the ruleset, on whose hold of the spares it relies.
    pub scratch: Vec<Scratch>,
    pub confinement: Confinement,
    pub temp: CString,
    pub temp_mode: Mode,
    pub spares: Vec<Spare>,
    pub limits: Limits,
    /// What `$HOME` names, if it is private. With namespaces, it comes once the view is built.
    pub front: Option<Arc<Front>>,
    /// True once the plan has been applied.
    pub claims: Claims,
}

/// What each [`Tier`] is made of.
pub(crate) enum Confinement {
    Namespaces(Namespaces, Restrictions),
    Shared(Restrictions),
    /// Nothing is confined, and the broker watches.
    Rehearsal(Rehearsal),
    Off,
}

pub(crate) struct Rehearsal {
    pub filter: Filter,
    /// The kernel asks this of whoever loads a filter without `CAP_SYS_ADMIN`.
    pub needs_no_new_privs: bool,
    /// What a confined run would keep.
    pub kept_capabilities: u32,
}

/// What the runner puts on itself, and so on every step.
pub(crate) struct Restrictions {
    pub kept_capabilities: u32,
    pub ruleset: Option<Ruleset>,
    pub filter: Option<Filter>,
    /// Both are empty with namespaces.
    pub(super) spine: Spine,
    pub(super) pools: Vec<Pool>,
    pub(super) copies: Vec<Shown>,
}

impl Plan {
    pub(crate) fn new(boundary: &Boundary, mut host: Host) -> Result<Self> {
        let mut claims = Claims::default();
        waive_unrequested(boundary, &mut claims);
        if boundary.net == Network::None && !boundary.publish.is_empty() {
            claims.caveats.push("with the network at `none`, no port is published; use --net loopback".into());
        }
        let confinement = Confinement::new(boundary, &mut host, &mut claims)?;

        let opening = |path: &std::path::Path| format!("cannot open the directory of {}", path.display());
        let (mut spares, temp_mode) = (Vec::new(), Powers::of(boundary).scratch_mode());
        let mut scratch = vec![Scratch::new(&boundary.temp).context(|| opening(&boundary.temp))?];
        for pool in confinement.restrictions().iter().flat_map(|restrictions| &restrictions.pools) {
            spares.extend(pool.spares(temp_mode));
            scratch.push(Scratch::of_pool(pool).context(|| opening(&pool.path))?);
        }
        if let Some(restrictions) = confinement.restrictions().filter(|it| !it.copies.is_empty()) {
            let directory = copies::directory(boundary);
            // Other users of the run may pass through, and nobody may list it.
            spares.extend(copies::spares(
                &directory,
                temp_mode & Mode::from_bits_truncate(0o711),
                &restrictions.copies,
            ));
            scratch.push(Scratch::new(&directory).context(|| opening(&directory))?);
        }
        let limits = Limits::new(boundary, &mut host, confinement.clone_flags(), &mut scratch, &mut claims)?;
        // Every run has a keeper. Where the command could get at it, Landlock or the filter has recorded a gap.
        claims.hold(&[Protection::ProcessTree], Mechanism::Keeper);
        let (temp, front) = (c_path(&boundary.temp), confinement.furnish_home(boundary).map(Arc::new));
        Ok(Self { host, confinement, temp, temp_mode, spares, limits, front, scratch, claims })
    }

    pub(crate) fn cover(&self) -> Cover {
        match self.confinement.restrictions() {
            Some(restrictions) => Cover::new(self.confinement.tier(), &restrictions.spine, &self.host),
            None => Cover::new(Tier::Off, &Spine::default(), &self.host),
        }
    }

    /// Whether the broker hands the proxy what would leave the run.
    pub(crate) fn detours(&self) -> bool {
        self.confinement.filter().is_some_and(|filter| filter.duties.detours)
    }

    /// Whether the broker sees each call that writes a file.
    pub(crate) fn notes_writes(&self) -> bool {
        self.confinement.filter().is_some_and(|filter| filter.duties.notes_effects)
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
            (Stage::View, Confinement::Namespaces(namespaces, _)) => {
                let step = &namespaces.view.steps[item];
                may_be_the_hosts &= step.shows_a_lack(errno);
                Some(step.path.as_c_str())
            }
            (Stage::Identity, Confinement::Namespaces(namespaces, _)) => Some(namespaces.id_maps[item].0),
            (Stage::LandlockRule, _) => self.confinement.ruleset().map(|ruleset| ruleset.late[item].0.as_c_str()),
            (Stage::Cgroup, _) => Some(self.limits.cgroups[item].path.as_c_str()),
            (Stage::Temp, _) => Some(self.temp.as_c_str()),
            (Stage::Spares, _) => Some(self.spares[item].path()),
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
    fn new(boundary: &Boundary, host: &mut Host, claims: &mut Claims) -> Result<Self> {
        let held = held_capabilities();
        if let Some(imitated) = boundary.rehearses
            && let Some(filter) = Filter::for_rehearsal(boundary, host, imitated.tier)?
        {
            return Ok(Self::Rehearsal(Rehearsal {
                filter,
                needs_no_new_privs: !held.contains(&Capability::CAP_SYS_ADMIN),
                kept_capabilities: kept_capabilities(boundary, &held, &mut Claims::default()),
            }));
        }
        if !boundary.mode.confines() {
            return Ok(Self::Off);
        }
        let kept_capabilities = kept_capabilities(boundary, &held, claims);
        let administers = held.contains(&Capability::CAP_SYS_ADMIN) && held.contains(&Capability::CAP_NET_ADMIN);
        let authority = if administers && !boundary.nests { Authority::Caller } else { Authority::UserNamespace };
        if authority == Authority::UserNamespace && kept_capabilities != 0 && host.namespaces.is_ok() {
            host.namespaces = Err("no user namespace, in which root could not use another user's files".into());
        }

        let tier = if host.namespaces.is_ok() { Tier::Namespaces } else { Tier::Shared };
        // Landlock comes first: the others make up for what it turns out to lack.
        let mut ruleset = Ruleset::new(boundary, host, tier, claims)?;
        let (mut spine, mut pools) = (Spine::default(), Vec::new());
        if tier == Tier::Shared {
            spine = Spine::new(boundary, host);
            record_gaps_without_a_view(boundary, host, &spine, claims);
        }
        let copies = copies::shown(boundary, Cover::new(tier, &spine, host));
        let duties = Duties::new(boundary, host, tier, &spine);
        match &host.spares {
            _ if !duties.shared => {}
            Ok(()) => pools = Pool::all(boundary, &mut spine),
            Err(reason) => claims.caveats.push(format!("/tmp and shared memory will not work: {reason}")),
        }
        if let Some(ruleset) = &mut ruleset {
            ruleset.grant(boundary, tier, &mut spine, &pools, claims)?;
        }
        if let (Tier::Namespaces, Err(reason)) = (tier, &host.broker)
            && boundary.hosts.iter().any(HostRule::needs_proxy)
        {
            claims.caveats.push(format!("only programs that follow the proxy variables will reach a host: {reason}"));
        }
        let filter = Filter::new(boundary, host, tier, duties, claims)?;
        let restrictions = Restrictions { kept_capabilities, ruleset, filter, spine, pools, copies };
        if tier == Tier::Shared {
            return Ok(Self::Shared(restrictions));
        }
        let view = View::new(boundary, restrictions.ruleset.as_ref(), &restrictions.copies, duties, claims)?;
        Ok(Self::Namespaces(Namespaces::new(boundary, authority, view, claims), restrictions))
    }

    fn furnish_home(&self, boundary: &Boundary) -> Option<Front> {
        let is_needed = self.tier() == Tier::Shared && self.filter()?.duties.home;
        boundary.private_home.as_ref().filter(|_| is_needed)?.furnish()
    }

    pub(crate) fn tier(&self) -> Tier {
        match self {
            Self::Namespaces(..) => Tier::Namespaces,
            Self::Shared(_) => Tier::Shared,
            Self::Rehearsal(_) | Self::Off => Tier::Off,
        }
    }

    /// The namespaces to fork into.
    pub(crate) fn clone_flags(&self) -> CloneFlags {
        match self {
            Self::Namespaces(namespaces, _) => namespaces.flags,
            Self::Shared(_) | Self::Rehearsal(_) | Self::Off => CloneFlags::empty(),
        }
    }

    pub(crate) fn restrictions(&self) -> Option<&Restrictions> {
        match self {
            Self::Namespaces(_, restrictions) | Self::Shared(restrictions) => Some(restrictions),
            Self::Rehearsal(_) | Self::Off => None,
        }
    }

    pub(crate) fn ruleset(&self) -> Option<&Ruleset> {
        self.restrictions()?.ruleset.as_ref()
    }

    pub(crate) fn filter(&self) -> Option<&Filter> {
        match self {
            Self::Rehearsal(rehearsal) => Some(&rehearsal.filter),
            _ => self.restrictions()?.filter.as_ref(),
        }
    }

    /// The capabilities that a confined command keeps, as bits.
    pub(super) fn kept_capabilities(&self) -> u32 {
        match self {
            Self::Rehearsal(rehearsal) => rehearsal.kept_capabilities,
            _ => self.restrictions().map_or(0, |restrictions| restrictions.kept_capabilities),
        }
    }
}

fn waive_unrequested(boundary: &Boundary, claims: &mut Claims) {
    if !boundary.mode.confines() {
        for &protection in Protection::ALL {
            if protection != Protection::Limits {
                claims.waive(&[protection], "the sandbox is off");
            }
        }
    }
    if boundary.hidden.values().all(|hidden| hidden.secrecy == Secrecy::System) {
        claims.waive(&[Protection::HiddenFiles], "there is no file to hide");
    }
    if boundary.protected.is_empty() {
        claims.waive(&[Protection::ProtectedFiles], "there is no file to protect");
    }
    if boundary.net == Network::Open {
        claims.waive(&[Protection::Network, Protection::HostSockets], "the network is open");
    }
    if boundary.max_memory.is_none() && boundary.max_procs.is_none() {
        claims.waive(&[Protection::Limits], "no limit is set");
    }
}
