//! A program written against release 0.1.0. Lines may be added here for later releases, and none may change.

use std::{
    collections::BTreeMap,
    fmt::{Debug, Display},
    hash::Hash,
    panic::{RefUnwindSafe, UnwindSafe},
    str::FromStr,
    sync::mpsc,
    time::Duration,
};

use palisade::{
    Capability, CapabilityRequest, Decision, Denial, Network, OutputStream, Protection, ProtectionReport,
    ProtectionState, Request, RunResult, SandboxMode, SandboxReport, Source, Status, StepResult, UnknownName,
    authorize_capability, run_configured_command, run_configured_command_blocking,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{in_own_process, runtime};

fn plain<T: Clone + Debug + Send + Sync + Unpin + 'static>(value: T) -> T {
    value
}

/// It survives being stored.
fn stored<T: Clone + Debug + Eq + Serialize + DeserializeOwned + UnwindSafe + RefUnwindSafe>(value: &T) {
    assert_eq!(serde_json::from_value::<T>(serde_json::to_value(value).unwrap()).unwrap(), *value);
}

fn named<T>(variants: &[T], as_str: fn(T) -> &'static str, names: &str)
where
    T: Copy + Ord + Hash + Debug + Display + FromStr<Err = UnknownName> + Serialize + DeserializeOwned,
{
    assert_eq!(variants.iter().map(|variant| as_str(*variant)).collect::<Vec<_>>().join(" "), names);
    assert!(variants.is_sorted());
    for &variant in variants {
        assert_eq!(variant.to_string().parse(), Ok(variant));
        assert_eq!(serde_json::to_value(variant).unwrap(), as_str(variant));
    }
    let unknown: Box<dyn std::error::Error + Send + Sync> = plain("none such".parse::<T>().unwrap_err()).into();
    assert!(unknown.to_string().contains("none such"));
}

#[test]
fn the_names_keep_their_spelling_and_order() {
    {
        use SandboxMode::*;
        named(&[BestEffort, Required, Off], SandboxMode::as_str, "best-effort required off");
        assert_eq!((SandboxMode::default(), Network::default()), (BestEffort, Network::Loopback));
    }
    named(&[Network::None, Network::Loopback, Network::Open], Network::as_str, "none loopback open");
    {
        use Protection::*;
        let files = [FsRead, FsWrite, FsMetadata, HiddenFiles, ProtectedFiles];
        named(&files, Protection::as_str, "fs-read fs-write fs-metadata hidden-files protected-files");
        let others = [Network, HostSockets, Signals, Syscalls, Privileges, ProcessTree, Limits];
        named(&others, Protection::as_str, "network host-sockets signals syscalls privileges process-tree limits");
    }
    {
        use Source::*;
        let all = [CliFlag, UserConfig, Agent, Memory, Mcp, Model, GeneratedExperiment];
        named(&all, Source::as_str, "cli-flag user-config agent memory mcp model generated-experiment");
    }
    {
        use Capability::*;
        let first = [ModelCall, CommandExecute, FsRead, FsWrite, Network, SecretEnv, PackageInstall];
        let names = "model.call command.execute fs.read fs.write network secret.env package.install";
        named(&first, Capability::as_str, names);
        let rest = [ProcessStart, Browser, Database, RepoAccess, GitMutate, ArtifactPersist];
        named(&rest, Capability::as_str, "process.start browser database repo.access git.mutate artifact.persist");
    }
    {
        use Status::*;
        let all = [Passed, Failed, Skipped, TimedOut, Error, Blocked, Cancelled];
        named(&all, Status::as_str, "passed failed skipped timed_out error blocked cancelled");
    }
    use ProtectionState::*;
    named(
        &[Enforced, Partial, Missing, NotRequested],
        ProtectionState::as_str,
        "enforced partial missing not-requested",
    );
}

#[test]
fn a_request_takes_every_option_and_its_result_has_every_field() {
    in_own_process(|| {
        std::fs::write("own.toml", "[commands.show]\nrun = 'cat -'\nargs.positional = 'text'\n").unwrap();
        std::fs::write("../home/private", "").unwrap();
        let (sender, chunks) = mpsc::channel();
        let request = Request::named("show").args(["../home/private"]).directory(".").source(Source::CliFlag);
        let request = request.config("own.toml").trust_config(true).session("one").audit_log("../home/own.jsonl");
        let request = request.profile("c").read("/usr").write("../outside").hide("*.key").unhide(".env");
        let request = request.network(Network::Loopback).allow_host("localhost:9").grant(Capability::GitMutate);
        let request = request.env("PHRASE", "correct horse").secret("PHRASE").pass_env("LANG").allow_unsafe("sudo");
        let request = request.sandbox(SandboxMode::BestEffort).require(Protection::FsRead);
        let request = request.accept_gap(Protection::Limits).max_memory(1 << 32).max_procs(1000).explain(true);
        let request = request.timeout(Duration::from_secs(60)).stdin("say correct horse").output_limit(4096);
        let request = request.on_output(move |stream, bytes| _ = sender.send((plain(stream), bytes.to_vec())));

        let running: Box<dyn Future<Output = RunResult> + Send> = Box::new(run_configured_command(plain(request)));
        let result = plain(runtime().block_on(Box::into_pin(running)));
        assert_eq!((result.status, result.exit_code), (Status::Failed, Some(1_i32)), "{result:?}");
        assert_eq!((result.process_exit_code(), result.redactions, result.truncated), (1_u8, 1_u64, false));
        assert_eq!(serde_json::to_value(&result).unwrap()["stdout"], "say [redacted]");
        let streams: Vec<_> = chunks.try_iter().map(|(stream, _)| stream).collect();
        assert!(streams.contains(&OutputStream::Stdout) && streams.contains(&OutputStream::Stderr));

        let _: [String; 4] = [result.command, result.stdout, result.stderr, result.run_id];
        let _: [Option<String>; 5] =
            [result.signal, result.error, result.blocked_reason, result.rule, result.audit_hash];
        let _: ([Vec<String>; 3], u64) = ([result.argv, result.changed, result.warnings], result.duration_ms);
        let (denials, steps): (Vec<Denial>, Vec<StepResult>) = (result.denials, result.steps);
        stored(&(denials.clone(), steps.clone(), result.sandbox.clone(), SandboxReport::default()));
        let Denial { operation, target, suggestion, program, note, .. } = plain(denials[0].clone());
        let _: ([String; 2], [Option<String>; 3]) = ([operation, target], [suggestion, program, note]);
        let StepResult { argv, status, exit_code, duration_ms, .. } = plain(steps[0].clone());
        let _: (Vec<String>, Status, Option<i32>, u64) = (argv, status, exit_code, duration_ms);
        let SandboxReport { mode, protections, .. } = plain(result.sandbox);
        let (_, protections): (SandboxMode, BTreeMap<Protection, ProtectionReport>) = (mode, protections);
        let ProtectionReport { state, by, reason, .. } = protections[&Protection::FsRead].clone();
        let _: (ProtectionState, Vec<String>, Option<String>) = (state, by, reason);

        assert_eq!(run_configured_command_blocking(Request::line("echo a | cat")).stdout, "a\n");
        for request in [Request::argv(["true"]).config_ref("absent"), Request::named("show").package("absent")] {
            assert_eq!(run_configured_command_blocking(request).status, Status::Error);
        }
    });
}

#[test]
fn a_question_takes_every_option_and_its_decision_has_every_field() {
    in_own_process(|| {
        std::fs::write("own.toml", "[[allow]]\ncapability = 'browser'\n").unwrap();
        let question = CapabilityRequest::new(Capability::Browser).directory(".").source(Source::CliFlag);
        let question = plain(question.config("own.toml").trust_config(true).audit_log("../home/own.jsonl"));
        let decision = plain(authorize_capability(question.clone()));
        assert_eq!(serde_json::to_value(&decision).unwrap()["intentSource"], "cli-flag");
        let Decision { allowed, reason, rule, capability, intent_source, audit_hash, .. } = decision;
        assert_eq!((allowed, capability, intent_source), (true, Capability::Browser, Source::CliFlag));
        let _: (String, [Option<String>; 2]) = (reason, [rule, audit_hash]);

        let scoped = question.clone().command("true").path("a").host("example.invalid").secret("KEY");
        assert!(!authorize_capability(scoped.approval("one", Some("tool"))).allowed);
        assert!(!authorize_capability(question.config_ref("absent")).allowed);
    });
}
