//! The compiled program gives the verdict that the rules do, for every set of rules that a run can get.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET};
use seccompiler::sock_filter;

use super::{Filter, OWN_ARCHITECTURE};
use crate::{
    base::lookup::Kind,
    policy::names::Network,
    sandbox::{
        Layer, Origin,
        boundary::{
            Boundary,
            enforcement::Tier,
            grants::{Access, Grant},
        },
        plan::{
            broker_features::BrokerFeatures,
            kernel::Kernel,
            syscalls::{Rule, Test, Verdict, select},
        },
    },
};

/// i386, 32-bit Arm and RISC-V.
const FOREIGN_ARCHITECTURES: [u32; 3] = [0x4000_0003, 0x4000_0028, 0xc000_00f3];

/// Runs `program` as the kernel would, on a little-endian `seccomp_data`.
fn interpret(program: &[sock_filter], architecture: u32, call: u32, arguments: &[u64; 6]) -> u32 {
    let word_at = |offset: u32| match offset {
        0 => call,
        4 => architecture,
        _ => (arguments[(offset as usize - 16) / 8] >> (offset % 8 * 8)) as u32,
    };
    let (mut accumulator, mut next) = (0, 0);
    loop {
        let sock_filter { code, jt, jf, k } = program[next];
        let branch = |holds: bool| usize::from(if holds { jt } else { jf });
        next += 1;
        match u32::from(code) {
            BPF_RET => return k,
            code if code == BPF_LD | BPF_ABS => accumulator = word_at(k),
            code if code == BPF_ALU | BPF_AND => accumulator &= k,
            code if code == BPF_JMP | BPF_JA => next += k as usize,
            code if code == BPF_JMP | BPF_JEQ => next += branch(accumulator == k),
            code if code == BPF_JMP | BPF_JGT => next += branch(accumulator > k),
            code if code == BPF_JMP | BPF_JGE => next += branch(accumulator >= k),
            code if code == BPF_JMP | BPF_JSET => next += branch(accumulator & k != 0),
            code => panic!("unknown instruction {code:#x}"),
        }
    }
}

fn verdict_of_rules(filter: &Filter, call: i64, arguments: &[u64; 6]) -> u32 {
    if call >= super::FIRST_UNKNOWN_CALL.into() {
        return libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    }
    let matching = filter.rules.iter().filter(|rule| rule.matches(call, arguments));
    let actions =
        matching.map(|rule| if filter.features.observe && rule.is_explained() { Verdict::Notify } else { rule.action });
    match actions.min() {
        None => libc::SECCOMP_RET_ALLOW,
        Some(Verdict::Notify) => libc::SECCOMP_RET_USER_NOTIF,
        Some(Verdict::Refuse(errno)) => libc::SECCOMP_RET_ERRNO | errno as u32,
    }
}

/// One filter for each distinct result of `select`.
fn every_filter() -> Vec<Filter> {
    let kind = std::fs::metadata("/").unwrap().file_type();
    let named_tree = Grant {
        path: "/out".into(),
        access: Access::Write,
        kind: Kind::of(kind),
        origin: Origin::Named(Layer::Flags),
        why: String::new(),
    };
    let mut selections = BTreeMap::new();
    for abi in 0..=11 {
        for &net in Network::ALL {
            for switches in 0..1 << 8 {
                let [namespaces, scopes, broker, observe, proxy, nests, writes, reads] =
                    std::array::from_fn(|bit| switches >> bit & 1 == 1);
                let has = |feature: bool| if feature { Ok(()) } else { Err(String::new()) };
                let host = Kernel {
                    namespaces: has(namespaces),
                    landlock: has(abi > 0).map(|()| abi),
                    scopes: has(scopes && abi >= 6),
                    seccomp: Ok(()),
                    broker: has(broker),
                    cgroup: Ok(()),
                    preallocated: Ok(()),
                };
                let grants = writes.then(|| named_tree.clone()).into_iter().collect();
                let mut boundary = Boundary::default();
                (boundary.network.mode, boundary.network.proxy, boundary.files.grants) = (net, proxy, grants);
                (boundary.options.observe, boundary.options.nests) = (observe, nests);
                let tier = if namespaces { Tier::Namespaces } else { Tier::Shared };
                let mut features = BrokerFeatures::new(&boundary, &host, tier, &Default::default());
                features.reads = reads && features.shared;
                features.looks = features.reads;
                features.listings = writes && features.shared;
                let rules = select(&boundary, &host, tier, features);
                let key: Vec<_> = rules.iter().map(|rule| (rule.why, rule.action)).collect();
                selections.insert(key, (rules, features));
            }
        }
    }
    selections.into_values().map(|(rules, features)| Filter::compile(rules, features).unwrap()).collect()
}

/// Arguments that pass the rule's tests or only just fail one, with noise wherever the rule does not look.
fn arguments_near(rule: &Rule, random: &mut fastrand::Rng) -> [u64; 6] {
    let mut noise = || [0, 1, 1 << 31, u64::from(u32::MAX), 1 << 32, u64::MAX, random.u64(..)][random.usize(..7)];
    let mut arguments: [u64; 6] = std::array::from_fn(|_| noise());
    for test in rule.when {
        let (index, mask, value) = match *test {
            Test::Is(index, value) => (index, -1, value),
            Test::IsNot(index, value) if random.bool() => (index, -1, value),
            Test::Masked(index, mask, value) => (index, mask, value),
            Test::IsNot(..) | Test::NotNull(_) => continue,
        };
        let argument = &mut arguments[usize::from(index)];
        *argument = *argument & !u64::from(mask as u32) | u64::from(value as u32);
        if random.u8(..4) == 0 {
            *argument ^= 1 << random.u8(..32);
        }
    }
    arguments
}

#[test]
fn the_program_gives_the_verdict_of_the_rules() {
    let mut random = fastrand::Rng::with_seed(1);
    let filters = every_filter();
    assert!(filters.len() > 50, "{}", filters.len());
    for filter in &filters {
        let check = |call: i64, arguments: &[u64; 6]| {
            let verdict = interpret(&filter.program, OWN_ARCHITECTURE, call as u32, arguments);
            assert_eq!(
                verdict,
                verdict_of_rules(filter, call, arguments),
                "{call} {arguments:x?} {:?}",
                filter.features
            );
        };
        for call in 0..512 {
            check(call, &std::array::from_fn(|_| random.u64(..)));
        }
        for rule in &filter.rules {
            for &call in rule.calls {
                for _ in 0..if rule.when.is_empty() { 2 } else { 32 } {
                    check(call, &arguments_near(rule, &mut random));
                }
            }
        }
    }
}

#[test]
fn no_call_of_another_abi_gets_through() {
    for filter in every_filter() {
        for call in 0..550 {
            let x32 = interpret(&filter.program, OWN_ARCHITECTURE, call | 0x4000_0000, &[0; 6]);
            assert_eq!(x32, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, "{call}");
            for architecture in FOREIGN_ARCHITECTURES {
                let foreign = interpret(&filter.program, architecture, call, &[0; 6]);
                let refusal = if call < super::FIRST_UNKNOWN_CALL { libc::SECCOMP_RET_KILL_PROCESS } else { x32 };
                assert_eq!(foreign, refusal, "{call} on {architecture:#x}");
            }
        }
    }
}
