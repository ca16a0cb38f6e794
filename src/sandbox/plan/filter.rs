//! Compiles system-call rules into one seccomp program.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::{
    ancestors::GuardedAncestors,
    broker_features::BrokerFeatures,
    claims::{Claims, Mechanism},
    kernel::{ABI_TRUNCATE, Kernel},
    syscalls::{self, Rule, Test, Verdict},
};
use crate::{
    base::error::{Context, Result},
    policy::names::{
        Network,
        Protection::{
            self, FsMetadata, FsWrite, HostSockets, Privileges, ProcessTree, ProtectedFiles, Signals, Syscalls,
        },
    },
    sandbox::boundary::{Boundary, enforcement::Tier},
};

const SOCKETS: &[Protection] = &[Protection::Network, HostSockets];
const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
const OWN_ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
const ARCHITECTURE_AT: u32 = 4;
/// The first call that is newer than the rules. Those of x32, which has the x86-64 tag, are higher still.
const FIRST_UNKNOWN_CALL: u32 = 470;

pub(crate) struct Filter {
    pub program: BpfProgram,
    pub notifies: bool,
    pub rules: Vec<&'static Rule>,
    pub features: BrokerFeatures,
}

impl Filter {
    /// The filter, with the broker's features behind it. `None` on a host without seccomp.
    pub(super) fn new(
        boundary: &Boundary,
        host: &Kernel,
        tier: Tier,
        features: BrokerFeatures,
        claims: &mut Claims,
    ) -> Result<Option<Self>> {
        if tier == Tier::Shared && host.broker.is_err() {
            claims.lack(&[FsMetadata], &host.why_neither(&host.broker));
        }
        if let Err(reason) = &host.seccomp {
            claims.lack(&[Syscalls], reason);
            claims.lack(SOCKETS, &host.why_neither(&host.seccomp));
            // Some socket families are held by no namespace and no Landlock rule.
            claims.gap(SOCKETS, reason);
            if tier == Tier::Shared {
                // The command can starve the monitor with `prlimit`.
                claims.gap(&[ProcessTree], reason);
                if host.abi() < ABI_TRUNCATE {
                    claims.gap(&[FsWrite, ProtectedFiles], reason);
                }
            }
            return Ok(None);
        }

        let filter = Self::compile(syscalls::select(boundary, host, tier, features), features)?;
        claims.hold(&[Syscalls], Mechanism::Seccomp);
        claims.hold(SOCKETS, Mechanism::Seccomp);
        if syscalls::allows_nesting(boundary, tier) {
            let reason = "the command may make user namespaces and mounts, to build a sandbox of its own";
            claims.gap(&[Syscalls, Privileges], reason);
        }
        if features.tcp {
            claims.hold(SOCKETS, Mechanism::Broker);
        }
        if features.metadata {
            claims.hold(&[FsMetadata], Mechanism::Broker);
        }
        if features.signals {
            claims.hold(&[Signals], Mechanism::Broker);
        }
        if let (Tier::Shared, Ok(_), Err(reason)) = (tier, &host.landlock, &host.broker) {
            let servers = if boundary.network.mode == Network::Loopback { "TCP, even on loopback, " } else { "" };
            claims.caveats.push(format!(
                "{servers}/tmp, shared memory and ptys will not work: {reason}; start Palisade outside the other sandbox"
            ));
        }
        Ok(Some(filter))
    }

    /// A filter that only shows calls to the broker. `None` on a host that allows no broker.
    pub(super) fn for_dry_run(boundary: &Boundary, host: &Kernel, imitated: Tier) -> Result<Option<Self>> {
        let features = BrokerFeatures::new(boundary, host, Tier::Off, &GuardedAncestors::default());
        if !features.dry_run {
            return Ok(None);
        }
        Self::compile(syscalls::select_for_dry_run(imitated), features).map(Some)
    }

    fn compile(rules: Vec<&'static Rule>, features: BrokerFeatures) -> Result<Self> {
        let mut by_action: BTreeMap<Verdict, Vec<&Rule>> = BTreeMap::new();
        for rule in &rules {
            // When it observes, the broker gives the explainable refusals itself, so that it sees them.
            let action = if features.observe && rule.is_explained() { Verdict::Notify } else { rule.action };
            by_action.entry(action).or_default().push(rule);
        }
        // seccompiler makes one program for each action, and kills other architectures' calls in each.
        // Chained, they load and run faster than as separate filters.
        let mut program = if features.dry_run { pass_other_architectures() } else { refuse_unknown_calls() };
        // With namespaces no rule is about `openat`, and the kernel does not run the filter for it at all.
        let sees_reads = features.observe || features.reads;
        if !sees_reads && rules.iter().any(|rule| rule.calls.contains(&libc::SYS_openat)) {
            program.extend(pass_plain_reads());
        }
        for (action, rules) in &by_action {
            let part = compile_tests(rules).context(|| "cannot compile the seccomp filter".into())?;
            program.extend(part.iter().enumerate().map(|(index, step)| match (step.code, step.k) {
                (RETURN, libc::SECCOMP_RET_ALLOW) => {
                    instruction(libc::BPF_JMP | libc::BPF_JA, (part.len() - index - 1) as u32)
                }
                (RETURN, libc::SECCOMP_RET_TRAP) => instruction(libc::BPF_RET, action.verdict()),
                _ => step.clone(),
            }));
            let calls: Vec<_> = rules.iter().filter(|rule| rule.when.is_empty()).flat_map(|rule| rule.calls).collect();
            program.extend(calls.chunks(u8::MAX.into()).flat_map(|calls| match_any(calls, *action)));
        }
        program.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW));
        Ok(Self { program, notifies: by_action.contains_key(&Verdict::Notify), rules, features })
    }
}

impl Verdict {
    fn verdict(self) -> u32 {
        match self {
            Self::Refuse(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
            Self::Notify => libc::SECCOMP_RET_USER_NOTIF,
        }
    }
}

/// The rules that test arguments, as a program that traps on a match.
/// Trapping stands in for the real action, which seccompiler may not know.
fn compile_tests(rules: &[&Rule]) -> Result<BpfProgram, seccompiler::BackendError> {
    let mut chains: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
    for rule in rules.iter().filter(|rule| !rule.when.is_empty()) {
        let tests = SeccompRule::new(rule.when.iter().map(condition).collect::<Result<_, _>>()?)?;
        for call in rule.calls {
            chains.entry(*call).or_default().push(tests.clone());
        }
    }
    SeccompFilter::new(chains, SeccompAction::Allow, SeccompAction::Trap, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

fn condition(test: &Test) -> Result<SeccompCondition, seccompiler::BackendError> {
    // The kernel ignores the high half of an `int` argument, so the filter must too.
    let (index, width, comparison, value) = match *test {
        Test::Is(index, value) => (index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value),
        Test::IsNot(index, value) => (index, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, value),
        Test::Masked(index, mask, value) => {
            (index, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(u64::from(mask as u32)), value)
        }
        Test::NotNull(index) => (index, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0),
    };
    SeccompCondition::new(index, width, comparison, u64::from(value as u32))
}

/// One instruction a call, where seccompiler takes five: the kernel's time to load a filter grows with its length.
fn match_any(calls: &[&i64], action: Verdict) -> BpfProgram {
    let compare = |(index, call): (usize, &&i64)| sock_filter {
        jt: (calls.len() - index) as u8,
        ..instruction(libc::BPF_JMP | libc::BPF_JEQ, **call as u32)
    };
    let ending = [instruction(libc::BPF_JMP | libc::BPF_JA, 1), instruction(libc::BPF_RET, action.verdict())];
    [load_call()].into_iter().chain(calls.iter().enumerate().map(compare)).chain(ending).collect()
}

/// The commonest call that has to be looked at skips the rest: no rule is about opening a file only to read it.
fn pass_plain_reads() -> BpfProgram {
    const FLAGS_AT: u32 = 32;
    const NOT_PLAIN: i32 = libc::O_ACCMODE | libc::O_TRUNC | libc::O_CREAT | libc::O_NOFOLLOW;
    let load = |at| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, at);
    let unless = |value, skipped| sock_filter { jf: skipped, ..instruction(libc::BPF_JMP | libc::BPF_JEQ, value) };
    vec![
        load_call(),
        unless(libc::SYS_openat as u32, 5),
        load(ARCHITECTURE_AT),
        unless(OWN_ARCHITECTURE, 3),
        load(FLAGS_AT),
        sock_filter { jt: 1, ..instruction(libc::BPF_JMP | libc::BPF_JSET, NOT_PLAIN as u32) },
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW),
    ]
}

fn load_call() -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0)
}

fn pass_other_architectures() -> BpfProgram {
    vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, ARCHITECTURE_AT),
        sock_filter { jt: 1, ..instruction(libc::BPF_JMP | libc::BPF_JEQ, OWN_ARCHITECTURE) },
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW),
    ]
}

fn refuse_unknown_calls() -> BpfProgram {
    vec![
        load_call(),
        sock_filter { jf: 1, ..instruction(libc::BPF_JMP | libc::BPF_JGE, FIRST_UNKNOWN_CALL) },
        instruction(libc::BPF_RET, Verdict::Refuse(libc::ENOSYS).verdict()),
    ]
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
