//! Palisade's handle on one sandbox: builds it, talks to it, and ends it when dropped.

use super::covers::Covers;
use crate::sandbox::broker::listed_listener;
use std::{
    io,
    net::SocketAddr,
    os::fd::{AsFd, AsRawFd, OwnedFd, RawFd},
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::{errno::Errno, sched::CloneFlags, sys::signal::Signal};

use super::{
    channel::{Channel, Launcher, Monitor},
    ports::{Ports, Wanted},
};
use crate::{
    base::error::{Context, Result, bail},
    policy::{outcome::SandboxReport, syntax::Script},
    sandbox::{
        announced::Announced,
        boundary::{Boundary, FileEnforcement, enforcement::Tier, home::VirtualHome},
        broker::{Broker, Owner},
        child::{
            self, Arguments, Modes,
            protocol::{SetUp, channel},
        },
        plan::{Failure, Fault, Kernel, Plan, Stage},
        trace::{Trace, Writes},
    },
    sys::fork::{Memory, fork},
};

enum Attempt {
    Ready(Box<Sandbox>),
    Failed(Fault),
}

/// What will run in a sandbox.
pub(crate) struct Job<'a> {
    pub script: &'a Script,
    /// The outer terminal's modes, if the run gets a pty.
    pub terminal: Option<Modes>,
    /// The caller's descriptors that stay open in it.
    pub inherited: Vec<RawFd>,
}

/// A sandbox that is ready for its first step. The fields are dropped in this order, the processes first.
pub(crate) struct Sandbox {
    pub launcher: Launcher,
    pub monitor: Monitor,
    broker: Option<Broker>,
    plan: Plan,
    boundary: Arc<Boundary>,
    /// Master and slave.
    pub pty: Option<(OwnedFd, OwnedFd)>,
    pub(crate) ports: Ports,
    pub(crate) trace: Trace,
    pub announced: Announced,
    /// With namespaces, the channel on which the monitor mounts guards anew.
    covers: Option<OwnedFd>,
}

impl Sandbox {
    /// Probes by doing: a feature that the host turns out to lack is given up, and the rest is built again.
    pub(crate) async fn start(boundary: &Arc<Boundary>, job: Option<&Job<'_>>) -> Result<Self> {
        let mut host = Kernel::presumed();
        let (mut terminal, mut launcher_memory) = (None, Memory::Copied);
        let inherited = job.map_or(&[][..], |job| &job.inherited);
        if let Some(Job { script, terminal: modes, .. }) = job {
            terminal = *modes;
            // The monitor stands still until such a launcher execs. A redirection can wait for ever, a port that is opened
            // first takes the monitor, and a memory limit would count what the launcher borrows.
            let starts_at_once =
                script.lone_step().is_some_and(|step| step.redirects.is_empty()) && !boundary.network.opens_ports;
            if starts_at_once && boundary.limits.max_memory.is_none() {
                launcher_memory = Memory::Borrowed;
            }
        }
        let context = || "cannot start the sandbox".to_owned();
        loop {
            let plan = Plan::new(boundary, host).context(context)?;
            host = plan.host.clone();
            let ports = Ports::open(boundary, &plan)?;
            match Self::attempt(boundary, plan, ports, terminal, launcher_memory, inherited).await.context(context)? {
                Attempt::Ready(sandbox) => return Ok(*sandbox),
                // Pipes will do.
                Attempt::Failed(Fault { stage: Stage::Terminal, may_be_the_hosts: true, .. }) => terminal = None,
                Attempt::Failed(fault) => {
                    if !host.give_up(&fault) {
                        bail!("{}: {}", context(), fault.text);
                    }
                }
            }
        }
    }

    /// How far each protection holds in this sandbox.
    pub(crate) fn report(&self) -> SandboxReport {
        self.plan.claims.report(self.boundary.options.mode)
    }

    /// Ordinary things that will not work in it, to be said before the run.
    pub(crate) fn caveats(&self) -> Vec<String> {
        self.plan.claims.caveats.clone()
    }

    pub(crate) fn tier(&self) -> Tier {
        self.plan.confinement.tier()
    }

    /// What `$HOME` has to name, if that is not the real home directory.
    pub(crate) fn moved_home(&self) -> Option<&Path> {
        let virtual_home = self.plan.virtual_home.as_ref().filter(|_| self.tier() == Tier::Shared)?;
        Some(&virtual_home.path)
    }

    pub(crate) fn enforcement(&self) -> FileEnforcement {
        self.plan.enforcement()
    }

    /// The one whose refusals are listed: under `--sandbox observe`, that of a confined run.
    pub(crate) fn judged_enforcement(&self) -> FileEnforcement {
        self.boundary.options.dry_run.unwrap_or(self.enforcement())
    }

    /// `None` if nothing in it is guarded. It can be taken once.
    pub(crate) fn take_covers(&mut self) -> Option<Covers> {
        Covers::new(&self.boundary, &self.plan, self.covers.take())
    }

    /// Whether a connection reaches the proxy without the proxy variables.
    pub(crate) fn redirects(&self) -> bool {
        self.plan.redirects()
    }

    /// Whether a server listens at `address` on the run's own network. False if it has none.
    pub(crate) fn listens_privately(&self) -> impl Fn(SocketAddr) -> bool + use<> {
        let is_private = self.plan.confinement.clone_flags().contains(CloneFlags::CLONE_NEWNET);
        let tables = PathBuf::from(format!("/proc/{}/net", self.monitor.pid));
        move |address| is_private && listed_listener(&tables, address).is_some()
    }

    pub(crate) fn traces_writes(&self) -> bool {
        self.plan.traces_writes()
    }

    /// Whether the broker serves the workspace's `/tmp` in the host's.
    pub(crate) fn serves_tmp(&self) -> bool {
        self.plan.confinement.filter().is_some_and(|filter| filter.features.shared)
    }

    /// Once nothing runs any more, this has the broker put back what it has moved.
    pub(crate) fn stop_broker(&mut self) {
        self.broker = None;
    }

    pub(crate) fn take_writes(&self) -> Writes {
        if self.plan.traces_writes() { self.trace.take_writes() } else { Writes::Unknown }
    }

    pub(crate) fn host(&self) -> &Kernel {
        &self.plan.host
    }

    /// Why its denials cannot be observed, if they cannot.
    pub(crate) fn why_unobserved(&self) -> Option<&str> {
        match (self.tier(), &self.plan.host.broker) {
            (Tier::Off, _) if self.boundary.options.dry_run.is_none() => Some("the sandbox is off"),
            (_, Err(reason)) => Some(reason),
            (_, Ok(())) => None,
        }
    }

    pub(crate) fn proxy_port(&self) -> Option<u16> {
        self.ports.proxy.as_ref()?.address().map(|address| address.port())
    }

    /// Where the proxy listens on the host's loopback, this tells the run's clients from others.
    pub(crate) fn owner(&self) -> Option<Owner> {
        let is_private = self.plan.confinement.clone_flags().contains(CloneFlags::CLONE_NEWNET);
        (!is_private).then(|| Owner::new(self.monitor.pid, &self.boundary))
    }

    async fn attempt(
        boundary: &Arc<Boundary>,
        plan: Plan,
        (ports, wanted): (Ports, Wanted),
        terminal: Option<Modes>,
        launcher_memory: Memory,
        inherited: &[RawFd],
    ) -> io::Result<Attempt> {
        let ((monitor, monitors_end), (launcher, launchers_end)) = (channel()?, channel()?);
        let (monitor, launcher) = (Channel::new(monitor)?, Channel::new(launcher)?);
        let namespaces = plan.confinement.clone_flags();
        let mut descriptors = [&plan.descriptors(), inherited].concat();
        descriptors.extend([monitors_end.as_raw_fd(), launchers_end.as_raw_fd()]);
        descriptors.extend(wanted.sockets.as_ref().map(AsRawFd::as_raw_fd));
        let (covers, monitors_covers) = (!namespaces.is_empty()).then(channel).transpose()?.unzip();
        descriptors.extend(monitors_covers.as_ref().map(AsRawFd::as_raw_fd));
        descriptors.sort_unstable();
        let arguments = Arguments {
            plan: &plan,
            descriptors: &descriptors,
            palisade: monitors_end.as_fd(),
            launcher: launchers_end.as_fd(),
            addresses: &wanted.addresses,
            nameservers: &wanted.nameservers,
            sockets: wanted.sockets.as_ref().map(AsFd::as_fd),
            covers: monitors_covers.as_ref().map(AsFd::as_fd),
            terminal,
            launcher_memory,
        };
        let stage = if namespaces.is_empty() { Stage::Monitor } else { Stage::Namespaces };
        let pid = match stage.run(fork(namespaces, None, &|forked| child::live(forked, &arguments))) {
            Ok(pid) => pid,
            Err(failure) => return Ok(Attempt::Failed(plan.diagnose(failure))),
        };
        drop((monitors_end, launchers_end, wanted.sockets, monitors_covers));

        let sandbox = Self {
            monitor: Monitor { pid, channel: monitor },
            launcher,
            broker: None,
            plan,
            boundary: Arc::clone(boundary),
            pty: None,
            ports,
            trace: Trace::default(),
            announced: Announced::default(),
            covers,
        };
        sandbox.until_ready(&wanted.addresses).await
    }

    /// Takes what the monitor sends during the set-up, until the launcher says that it is confined.
    async fn until_ready(mut self, addresses: &[SocketAddr]) -> io::Result<Attempt> {
        let listener = loop {
            match self.launcher.receive_set_up().await {
                Some((SetUp::Listening(index), [Some(socket), ..])) => {
                    self.ports.add(socket.into(), addresses[index as usize]);
                }
                Some((SetUp::Nameserver, [Some(socket), ..])) => self.ports.nameservers.push(socket.into()),
                Some((SetUp::Home, [Some(fd), ..])) => {
                    self.plan.virtual_home =
                        self.boundary.files.home.clone().map(|path| Arc::new(VirtualHome { path, fd }));
                }
                Some((SetUp::Terminal, [Some(master), Some(slave), ..])) => self.pty = Some((master, slave)),
                Some((SetUp::Failed(failure), _)) => return Ok(Attempt::Failed(self.plan.diagnose(failure))),
                Some((SetUp::Ready, [listener, ..])) => break listener,
                // The kernel drops the descriptors of a message that there is no room for.
                Some(_) => return Err(Errno::EMFILE.into()),
                None => return self.explain_silence(),
            }
        };
        if self.ports.proxy.is_none()
            && self.boundary.network.proxy
            && self.boundary.network.host_rules().next().is_some()
        {
            return Err(io::Error::other("the proxy cannot listen on 127.0.0.1"));
        }
        if self.plan.confinement.filter().is_some_and(|filter| filter.notifies) {
            let listener = listener.ok_or(Errno::EMFILE)?;
            self.broker = Some(Broker::start(
                listener,
                &self.boundary,
                &self.plan,
                self.monitor.pid,
                self.ports.ways(&self.boundary, &self.plan),
                &self.trace,
                &self.announced,
            )?);
        }
        Ok(Attempt::Ready(Box::new(self)))
    }

    fn explain_silence(&self) -> io::Result<Attempt> {
        match (self.monitor.killed_by(), self.tier()) {
            // Some container filters kill a process for touching a mount.
            (Some(Signal::SIGSYS), Tier::Namespaces) => {
                let refused = Failure { stage: Stage::Namespaces, item: 0, errno: Errno::EPERM };
                Ok(Attempt::Failed(self.plan.diagnose(refused)))
            }
            (Some(signal), _) => Err(io::Error::other(format!("its monitor process was killed by {signal}"))),
            (None, _) => Err(io::Error::other("its first process died; is --max-memory too low?")),
        }
    }
}
