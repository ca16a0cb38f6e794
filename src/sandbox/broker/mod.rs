//! Answers the few system calls that the filter hands over, where no namespace or Landlock rule can decide.
//!
//! The command can rewrite its arguments at any moment. So the broker copies them, decides on the copy and
//! performs the call itself; it lets the kernel resume a call only where Landlock still decides, or where the
//! deciding argument is in a register. It is a thread of Palisade: if that dies, the calls fail.

mod asked;
mod call;
mod caller;
mod files;
mod git_config;
mod groups;
mod home;
mod identity;
mod listeners;
mod metadata;
mod own;
mod own_process;
mod owner;
mod ptys;
mod redirect;
mod rename;
mod search;
mod sockets;
mod supervised;
mod sysv;
mod threads;
mod trace;
mod tree;
mod udp;
mod unshare;

use super::loopback::OpenedPorts;
use std::{
    io::{self, PipeReader, PipeWriter, Write},
    net::SocketAddr,
    os::fd::{AsFd, OwnedFd},
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver},
    },
    time::Duration,
};

use caller::{Answer, Caller};
use caps::Capability::CAP_SYS_PTRACE;
use files::{Files, Places};
pub(crate) use listeners::listed_listener;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::Pid,
};
pub(crate) use owner::Owner;
pub(crate) use redirect::{Caught, Peer, Query, Redirected, Redirector};
use supervised::Supervised;
use tree::Tree;

use super::{
    announced::Announced,
    boundary::Boundary,
    plan::{build::Plan, landlock::Ruleset, privileges::held_capabilities},
    trace::{Target, Trace},
};
use crate::{
    sandbox::boundary::enforcement::Tier,
    sys,
    sys::notify::{Listener, Notification},
};

/// Stops when dropped.
pub(crate) struct Broker {
    stop: PipeWriter,
    /// Closed when the thread is done.
    ended: Mutex<Receiver<()>>,
}

/// How the command reaches the proxy.
pub(crate) struct Ways {
    /// Where the proxy listens, if it does.
    pub listening: Option<SocketAddr>,
    pub redirector: Option<Redirector>,
    pub opened: OpenedPorts,
}

impl Broker {
    pub(crate) fn start(
        listener: OwnedFd,
        boundary: &Arc<Boundary>,
        plan: &Plan,
        monitor: Pid,
        proxy: Ways,
        trace: &Trace,
        announced: &Announced,
    ) -> io::Result<Self> {
        let Some(filter) = plan.confinement.filter() else {
            return Err(io::Error::other("there is no filter for the broker to answer"));
        };
        let kept = plan.confinement.kept_capabilities();
        let mut dropped = held_capabilities();
        dropped.retain(|capability| capability.bitmask() & u64::from(kept) == 0);
        let enforcement = boundary.options.dry_run.unwrap_or(plan.enforcement());
        let files = plan.confinement.restrictions().filter(|_| filter.features.shared).map(|restrictions| {
            let places = Places::new(restrictions.ancestors.clone(), &restrictions.pools, &boundary.files);
            Files::new(places, boundary, restrictions, announced.clone(), Arc::clone(&plan.later_copies)).into()
        });
        // Capabilities belong to a thread. The broker's acts for the command, so it may do no more, but for
        // reading the command's memory.
        let ptrace = if dropped.contains(&CAP_SYS_PTRACE) { CAP_SYS_PTRACE.bitmask() as u32 } else { 0 };
        let run = Supervised {
            boundary: Arc::clone(boundary),
            features: filter.features,
            tier: enforcement.tier,
            enforcement,
            // That came with Linux 6.11, and the scopes with 6.12.
            waits_in_receive: plan.host.scopes.is_ok(),
            dropped,
            permitted: kept | ptrace,
            own: Default::default(),
            linked_files: Default::default(),
            rules: filter.rules.clone(),
            tree: Tree::under(monitor),
            files,
            virtual_home: plan.virtual_home.clone(),
            ports: boundary.network.granted_ports().chain(proxy.listening).collect(),
            opened: proxy.opened,
            redirector: proxy.redirector,
            trace: trace.clone(),
            announced: announced.clone(),
            guards_socket_files: plan.confinement.ruleset().is_some_and(Ruleset::guards_socket_files),
            started: sys::fs::file_clock(),
        };
        let (stopped, stop) = io::pipe()?;
        let (running, ended) = mpsc::channel();
        sys::process::spawn_thread(move || {
            // In a dry run it acts for nobody, and could not read a command that had more than itself.
            if run.features.dry_run || sys::security::limit_capabilities(run.permitted).is_ok() {
                serve(&Arc::new(Listener::new(listener)), &stopped, &run);
            }
            drop(run);
            drop(running);
        })?;
        Ok(Self { stop, ended: ended.into() })
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        // The write fails only if the thread has ended already.
        let _ = self.stop.write(&[0]);
        // It takes that long only if a process has outlived a monitor that was killed.
        let _ = self.ended.get_mut().map(|ended| ended.recv_timeout(Duration::from_secs(5)));
    }
}

/// What the handlers remember from call to call.
#[derive(Default)]
struct Kept {
    sockets: sockets::Sockets,
    sysv: sysv::Objects,
    locks: git_config::Locks,
    groups: groups::Groups,
}

fn serve(listener: &Arc<Listener>, stopped: &PipeReader, run: &Supervised) {
    let mut kept = Kept::default();
    loop {
        // Until a call is received, a signal can fail it. So where the kernel ends the wait with the run, wait there.
        let received = if run.waits_in_receive { listener.receive().ok() } else { None };
        let Some(notification) = received.or_else(|| next_call(listener, stopped)) else {
            // Closing the pipe before the owner writes to it would raise SIGPIPE there.
            let _ = io::Read::read(&mut &*stopped, &mut [0]);
            return;
        };
        let caller = Caller::new(listener, notification);
        let is_plain =
            run.files.as_ref().is_some_and(|files| files.borrow_mut().takes_fast_path(&caller, &run.for_files()));
        let answer = if is_plain {
            trace::writes::note(&caller, run).map(|()| Answer::Resume)
        } else {
            dispatch(&caller, run, &mut kept)
        };
        match answer {
            Ok(Answer::Return(value)) => listener.answer(notification.id, Ok(value)),
            Ok(Answer::Later) => {}
            Ok(Answer::Resume) => {
                // These only look, and what root may not see they could not explain.
                identity::inspecting(|| trace::files::note(&caller, run));
                trace::destinations::note(&caller, run);
                listener.resume(notification.id);
            }
            Err(errno) => listener.answer(notification.id, Err(errno)),
        }
    }
}

/// `None` once the run is over.
fn next_call(listener: &Listener, stopped: &PipeReader) -> Option<Notification> {
    loop {
        let mut waits = [listener.as_fd(), stopped.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        if poll(&mut waits, PollTimeout::NONE) == Err(Errno::EINTR) {
            continue;
        }
        if waits[0].revents() != Some(PollFlags::POLLIN) || waits[1].any() != Some(false) {
            return None;
        }
        // This fails if a signal interrupted the caller meanwhile.
        if let Ok(notification) = listener.receive() {
            return Some(notification);
        }
    }
}

fn dispatch(
    caller: &Caller,
    run: &Supervised,
    Kept { sockets, sysv, locks, groups }: &mut Kept,
) -> nix::Result<Answer> {
    let features = run.features;
    if features.users {
        // A thread that waits cannot change its credentials, and one that still waits is the one that was read.
        identity::assume(&caller.in_proc("status"), run.permitted)?;
        caller.listener.confirm(caller.id)?;
    }
    if features.traces_effects {
        trace::writes::note(caller, run)?;
        trace::services::note(caller, run, sockets);
    }
    // Otherwise the filter gives these refusals itself.
    if features.observe
        && let Some(rule) =
            run.rules.iter().find(|rule| rule.is_explained() && rule.matches(caller.call, &caller.arguments))
    {
        let errno = rule.errno();
        let target = if errno == Errno::EPERM { Target::Other } else { Target::Unsupported };
        run.saw(caller, "system call", target(rule.why.to_owned()));
        return if features.dry_run { Ok(Answer::Resume) } else { Err(errno) };
    }
    if features.observe {
        trace::capabilities::note(caller, run);
    }
    if features.dry_run {
        return Ok(Answer::Resume);
    }
    if caller.call == libc::SYS_seccomp {
        // A Palisade inside says for itself what it goes without.
        if !caller.program().starts_with("palisade") {
            run.saw(
                caller,
                "system call",
                Target::Other("a seccomp listener of its own; the sandbox has the only one".into()),
            );
        }
        return Err(Errno::EBUSY);
    }
    let mut handled = match run.tier {
        Tier::Shared => run.tree.guard(caller),
        Tier::Namespaces if features.renames => rename::handle(caller, run),
        Tier::Namespaces | Tier::Off => None,
    };
    if handled.is_none() && features.protected {
        handled = git_config::handle(caller, run);
    }
    if handled.is_none() && features.traces_effects {
        handled = locks.handle(caller, run).or_else(|| own_process::handle(caller, run));
    }
    if handled.is_none() && features.traces_effects && run.tier == Tier::Namespaces {
        handled = groups.handle(caller, run);
    }
    if handled.is_none() {
        handled = sockets.underway.name_peer(caller);
    }
    if handled.is_none() && run.tier == Tier::Namespaces {
        handled = sockets.underway.borrow(caller, run.redirector.as_ref(), &run.trace);
    }
    if handled.is_none() {
        handled = home::handle(caller, run);
    }

    if let Some(files) = run.files.as_ref().filter(|_| handled.is_none()) {
        handled = ptys::handle(caller, run).or_else(|| files.borrow_mut().handle(caller, &run.for_files()));
    }
    if handled.is_none() && (features.tcp || features.unix) {
        handled = sockets.handle(caller, run);
    }
    if handled.is_none() && features.metadata {
        handled = metadata::handle(caller, run);
    }
    if handled.is_none() && features.shared {
        handled = sysv.handle(caller);
    }
    handled.unwrap_or(Ok(Answer::Resume))
}
