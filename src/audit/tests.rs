//! The log against races, crashes, edits and planted files.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::Value;

use super::{verify::Fault, *};
use crate::{
    policy::{
        names::{Capability, Source},
        outcome::{Denial, Status},
    },
    redact::{Redactor, Secrets},
};

const PHASES: [Phase; 4] = [Phase::Requested, Phase::Granted, Phase::Started, Phase::Completed];

struct Fixture {
    _temp: tempfile::TempDir,
    workspace: PathBuf,
    log: PathBuf,
    rotate_at: u64,
}

impl Fixture {
    fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        fs::create_dir(root.join("ws")).unwrap();
        let (workspace, log) = (root.join("ws"), root.join("state/audit.jsonl"));
        Self { _temp: temp, workspace, log, rotate_at: u64::MAX }
    }

    fn open(&self) -> Log {
        let mut log = Log::open(&self.log, &self.workspace).unwrap();
        log.rotate_at = self.rotate_at;
        log
    }

    fn trail(&self) -> Trail {
        trail(self.open(), "make test", Secrets::default())
    }

    /// Writes a whole run and gives its last hash.
    fn run(&self) -> String {
        let mut trail = self.trail();
        for phase in PHASES {
            let status = phase.is_final().then_some(Status::Passed);
            trail.record(phase, "fine", Details { status, ..Details::default() }).unwrap();
        }
        trail.last_hash().unwrap().to_owned()
    }

    fn lines(&self) -> Vec<String> {
        fs::read_to_string(&self.log).unwrap().lines().map(String::from).collect()
    }

    fn faults(&self) -> Vec<(u64, Fault)> {
        let scan = verify(&self.log, &[], false).unwrap().scan;
        scan.into_iter().map(|finding| (finding.line, finding.fault)).collect()
    }

    fn statuses(&self) -> Vec<String> {
        let runs = history(&[&self.log], |_| true, None).unwrap().runs;
        runs.into_iter().map(|run| run.status).collect()
    }
}

fn trail(log: Log, command: &str, secrets: Secrets) -> Trail {
    let redactor = Redactor::with_defaults(secrets);
    Trail::new(log, new_id(), Capability::CommandExecute, Source::CliFlag, command, redactor)
}

#[test]
fn every_text_is_redacted_in_the_log_and_its_mirror() {
    let fixture = Fixture::new();
    let secret = new_id();
    let mut secrets = Secrets::default();
    secrets.add_value(secret.as_bytes());
    let mut trail = trail(fixture.open(), &secret, secrets);
    let mirror = fixture.workspace.join("local/mirror.jsonl");
    trail.mirror_to(&mirror, &fixture.workspace).unwrap();
    let text = || Some(secret.clone());
    let sandbox = serde_json::json!({"mode": "off", "protections":
        {"network": {"state": "missing", "by": [], "reason": secret}}});
    let details = Details {
        paths: vec![secret.clone().into()],
        sandbox: serde_json::from_value(sandbox).unwrap(),
        denials: vec![Denial {
            was_told: false,
            operation: secret.clone(),
            target: secret.clone(),
            suggestion: text(),
            program: text(),
            note: text(),
            allow: Vec::new(),
        }],
        changed: vec![secret.clone()],
        ..Details::default()
    };
    trail.record(Phase::Denied, &secret, details).unwrap();

    let (ours, theirs) = (&fixture.lines()[0], fs::read_to_string(mirror).unwrap());
    assert!(!ours.contains(&secret) && !theirs.contains(&secret));
    assert_eq!(ours.matches("[redacted").count(), 10);
    let [ours, theirs] = [ours, &theirs].map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!((&ours["decision"], ours["hash"].as_str()), (&"deny".into(), trail.last_hash()));
    assert!(theirs.as_object().unwrap().iter().all(|(key, value)| ours[key] == *value));
    assert_eq!(theirs.get("hash"), None);
}

#[test]
fn planted_files_lead_nowhere() {
    let plants: [fn(&Path, &Path); 3] = [
        |path, canary| symlink(canary, path).unwrap(),
        |path, _| nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRWXU).unwrap(),
        |path, _| fs::create_dir(path).unwrap(),
    ];
    for plant in plants {
        let fixture = Fixture::new();
        let (mut trail, planted) = (fixture.trail(), fixture.workspace.join("log"));
        plant(&planted, &fixture.log);
        assert!(Log::open(&planted, &fixture.workspace).is_err());
        assert!(trail.mirror_to(&planted, &fixture.workspace).is_err());
    }
}

#[test]
fn the_mirror_never_writes_into_the_log() {
    let mut fixture = Fixture::new();
    fixture.log = fixture.workspace.join("log");
    let (mut trail, link) = (fixture.trail(), fixture.workspace.join("mirror"));
    symlink("log", &link).unwrap();
    assert!(trail.mirror_to(&link, &fixture.workspace).is_err());
    trail.mirror_to(&fixture.log, &fixture.workspace).unwrap();
    trail.record(Phase::Denied, "no", Details::default()).unwrap();
    assert_eq!((fixture.lines().len(), fixture.faults()), (1, vec![]));
}

#[test]
fn parallel_runs_leave_one_chain_across_rotations() {
    let fixture = Fixture { rotate_at: 5000, ..Fixture::new() };
    let hashes: Vec<_> = std::thread::scope(|scope| {
        let runs: Vec<_> = (0..50).map(|_| scope.spawn(|| fixture.run())).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    let found = verify(&fixture.log, &hashes, false).unwrap();
    assert_eq!((found.records, found.anchors.len(), found.scan), (200, 50, vec![]));
    assert_eq!(fixture.statuses(), ["passed"; 50]);
    assert!(fixture.log.with_extension("jsonl.11").exists());
}

#[test]
fn a_removed_rotated_file_is_found() {
    let fixture = Fixture { rotate_at: 1, ..Fixture::new() };
    fixture.run();
    fs::remove_file(fixture.log.with_extension("jsonl.1")).unwrap();
    assert_eq!(fixture.faults(), [(1, Fault::Missing(1..2))]);
    assert!(verify(&fixture.log, &[], true).unwrap().is_intact());
    fs::remove_file(fixture.log.with_extension("jsonl.3")).unwrap();
    assert!(!verify(&fixture.log, &[], true).unwrap().is_intact());
}

#[test]
fn a_crash_just_after_a_rotation_keeps_the_chain() {
    let fixture = Fixture::new();
    fixture.run();
    fs::rename(&fixture.log, fixture.log.with_extension("jsonl.1")).unwrap();
    assert_eq!(fixture.faults(), []);
    fs::write(&fixture.log, "{\"v\":1,\"ru").unwrap();
    fixture.run();
    assert_eq!(fixture.faults(), [(1, Fault::Torn)]);
}

#[test]
fn tampering_is_named_and_located() {
    type Tamper = fn(&mut Vec<String>);
    let moved = |found, expected| Fault::OutOfOrder { found, expected };
    let cases: [(Tamper, Vec<(u64, Fault)>); 9] = [
        (|lines| lines[2] = lines[2].replace("fine", "fire"), vec![(3, Fault::Edited)]),
        (|lines| lines[7] = lines[7].replace("passed", "failed"), vec![(8, Fault::Edited)]),
        (|lines| lines[2] = lines[2].replace("\":", "\": "), vec![(3, Fault::NotARecord)]),
        (|lines| drop(lines.remove(0)), vec![(1, Fault::Missing(1..2))]),
        (|lines| drop(lines.drain(2..5)), vec![(3, Fault::Missing(3..6))]),
        (|lines| lines.insert(2, lines[1].clone()), vec![(3, moved(2, 3))]),
        (|lines| lines.swap(2, 3), vec![(3, moved(4, 3)), (4, moved(3, 5)), (5, moved(5, 4))]),
        (|lines| lines[2].truncate(30), vec![(3, Fault::Torn), (4, Fault::Missing(3..4))]),
        (
            |lines| {
                let before = chain::Link::parse(lines[1].as_bytes()).unwrap();
                lines[2] = before.seal(r#"{"v":1}"#).0.trim_end().into();
            },
            vec![(4, Fault::Unchained)],
        ),
    ];
    for (tamper, expected) in cases {
        let fixture = Fixture::new();
        let _ = (fixture.run(), fixture.run());
        let mut lines = fixture.lines();
        tamper(&mut lines);
        fs::write(&fixture.log, lines.join("\n") + "\n").unwrap();
        assert_eq!(fixture.faults(), expected);
    }
}

#[test]
fn no_changed_byte_goes_unnoticed() {
    let fixture = Fixture::new();
    let last = [fixture.run()];
    let whole = fs::read(&fixture.log).unwrap();
    let mut random = fastrand::Rng::with_seed(8);
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= random.u8(1..);
        fs::write(&fixture.log, bytes).unwrap();
        let found = verify(&fixture.log, &last, false).unwrap();
        assert!(!found.is_intact() || found.anchors.is_empty(), "byte {at}");
    }
}

#[test]
fn a_line_torn_anywhere_is_reported_and_stops_nothing() {
    let fixture = Fixture::new();
    fixture.run();
    let before = fs::read(&fixture.log).unwrap().len();
    let mut long = trail(fixture.open(), &"é \"\u{1}".repeat(120), Secrets::default());
    long.record(Phase::Requested, "", Details::default()).unwrap();
    let whole = fs::read(&fixture.log).unwrap();
    for cut in before + 1..whole.len() {
        fs::write(&fixture.log, &whole[..cut]).unwrap();
        fixture.trail().record(Phase::Denied, "no", Details::default()).unwrap();
        let lacks_only_its_newline = cut == whole.len() - 1;
        let torn = if lacks_only_its_newline { vec![] } else { vec![(5, Fault::Torn)] };
        assert_eq!(fixture.faults(), torn, "cut at {cut}");
    }
}

#[test]
fn a_held_lock_fails_an_append_instead_of_hanging_it() {
    let fixture = Fixture::new();
    let mut log = fixture.open();
    log.deadline = Duration::from_millis(20);
    let holder = File::options().append(true).open(&fixture.log).unwrap();
    lock::take_turn(&holder, Duration::ZERO).unwrap();
    assert!(log.append(r#"{"v":1}"#).unwrap_err().to_string().contains("keeps it locked"));
    lock::end_turn(&holder);
    log.append(r#"{"v":1}"#).unwrap();
}

#[test]
fn an_unfinished_run_is_running_until_its_writer_is_gone() {
    let fixture = Fixture::new();
    let mut trail = fixture.trail();
    trail.record(Phase::Started, "", Details::default()).unwrap();
    assert_eq!(fixture.statuses(), [RUNNING]);
    drop(trail);
    assert_eq!(fixture.statuses(), [INTERRUPTED]);
}
