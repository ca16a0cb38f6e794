//! Snapshots and verdicts, on real repositories.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use super::{
    ledger::Ledger,
    snapshot::{BUDGET, Budget, capture},
    *,
};
use crate::{
    base::{error::Result, glob::Globs, stream::OutputStream},
    policy::outcome::Status,
    redact::{Redactor, Secrets},
};

fn git(dir: &Path, words: &str) -> Vec<u8> {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let output = git.args(words.split(' ')).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

fn list(dir: &Path) -> Result<Vec<u8>> {
    Ok(git(dir, "ls-files -z --cached --others --exclude-standard"))
}

fn redactor() -> Redactor {
    Redactor::with_defaults(Secrets::default())
}

struct Repo {
    _temp: tempfile::TempDir,
    root: PathBuf,
}

impl Repo {
    fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        let base = temp.path().canonicalize().unwrap();
        let repo = Self { _temp: temp, root: base.join("ws") };
        repo.write("src/a", "one");
        repo.write(".gitignore", "ignored\n");
        git(&repo.root, "init -q");
        git(&repo.root, "add .");
        repo
    }

    fn write(&self, path: &str, content: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn digest(&self) -> String {
        capture(&self.root, &list, &BTreeSet::new(), BUDGET).unwrap().digest()
    }

    fn begin(&self, name: &str) -> Recording {
        let id = crate::audit::new_id();
        Recording::begin(&self.place().default_file(), self.place(), &[], (name, &id), redactor(), &list).unwrap()
    }

    fn check(&self, name: &str, status: Status) {
        self.begin(name).finish(outcome(status), &list).unwrap();
    }

    fn assess(&self) -> Assessment {
        let (place, none) = (&self.place(), || Globs::lenient([""]));
        let question = Question {
            place,
            required: Vec::new(),
            only: Vec::new(),
            outputs: BTreeSet::new(),
            digest_of: &|_, _| None,
            leftovers: Leftovers { disposable: none(), dependencies: none() },
            redactor: &redactor(),
            lister: &list,
        };
        assess(vec![Shard::read(&place.default_file(), place).unwrap()], Vec::new(), &question)
    }

    fn place(&self) -> Place {
        Place { state: self.root.with_file_name("state"), workspace: self.root.clone() }
    }
}

fn outcome(status: Status) -> Outcome {
    Outcome {
        status,
        exit_code: Some(i32::from(status != Status::Passed)),
        steps: Vec::new(),
        doubt: None,
        conditions: None,
        tests: None,
    }
}

#[test]
fn every_visible_change_alters_the_digest() {
    let repo = Repo::new();
    let at = |path: &str| repo.root.join(path);
    let changes: [&dyn Fn(); 10] = [
        &|| {
            let time = fs::metadata(at("src/a")).unwrap().modified().unwrap();
            repo.write("src/a", "two");
            File::options().write(true).open(at("src/a")).unwrap().set_modified(time).unwrap();
        },
        &|| fs::set_permissions(at("src/a"), Permissions::from_mode(0o755)).unwrap(),
        &|| repo.write("new\nline", ""),
        &|| fs::rename(at("new\nline"), at("link")).unwrap(),
        &|| fs::remove_file(at("link")).and_then(|()| symlink("src", at("link"))).unwrap(),
        &|| fs::remove_file(at("link")).and_then(|()| symlink("gone", at("link"))).unwrap(),
        &|| {
            repo.write("sub/b", "one");
            git(&at("sub"), "init -q");
        },
        &|| repo.write("sub/b", "two"),
        &|| fs::remove_file(at("src/a")).unwrap(),
        &|| nix::unistd::mkfifo(&at("src/a"), nix::sys::stat::Mode::S_IRWXU).unwrap(),
    ];
    let mut seen = BTreeSet::from([repo.digest()]);
    for (index, change) in changes.iter().enumerate() {
        change();
        assert!(seen.insert(repo.digest()), "change {index}");
    }
}

#[test]
fn ignored_files_staging_and_what_links_lead_to_alter_nothing() {
    let repo = Repo::new();
    fs::rename(repo.root.join("src"), repo.root.join("../outside")).unwrap();
    symlink("../outside", repo.root.join("src")).unwrap();
    symlink("../outside/a", repo.root.join("link")).unwrap();
    let before = repo.digest();
    repo.write("../outside/a", "other");
    repo.write("ignored", "x");
    assert_eq!(repo.digest(), before);
    git(&repo.root, "add -A");
    assert_eq!(repo.digest(), before);
}

#[test]
fn an_incomplete_capture_says_why() {
    let repo = Repo::new();
    let reason = |lister: super::snapshot::Lister, budget| {
        capture(&repo.root, lister, &BTreeSet::new(), budget).unwrap_err().to_string()
    };
    assert!(reason(&list, Budget { files: 1, ..BUDGET }).contains("budget of 1 files"));
    assert!(reason(&list, Budget { bytes: 9, ..BUDGET }).contains("MiB"));
    assert!(reason(&list, Budget { time: Duration::ZERO, ..BUDGET }).contains("budget of 0"));
    for path in ["../evidence.json", "/src/a", "src/../../x", "./"] {
        assert!(reason(&|_| Ok(path.into()), BUDGET).contains("does not stay"), "{path}");
    }
    assert!(reason(&|_| Ok("src".into()), BUDGET).contains("submodule"));
}

#[test]
fn verdicts_follow_the_contents() {
    let repo = Repo::new();
    let verdict = || repo.assess().verdict;
    assert_eq!(verdict(), Verdict::Unverified);
    repo.check("test", Status::Failed);
    repo.check("test", Status::Passed);
    assert!(verdict() == Verdict::Failed && repo.assess().reason.contains("flaky"));

    repo.write("src/a", "two");
    let outdated = repo.assess();
    assert_eq!(outdated.verdict, Verdict::Unverified);
    assert_eq!(outdated.checks[1].changed_since.files["src/a"], "modified");
    repo.check("test", Status::Passed);
    assert_eq!((verdict(), repo.assess().checks[0].verdict), (Verdict::Matched, None));

    let running = repo.begin("test");
    assert_eq!(verdict(), Verdict::Unverified);
    repo.write("made", "");
    running.finish(outcome(Status::Passed), &list).unwrap();
    assert_eq!(verdict(), Verdict::Recorded);
    assert_eq!(repo.assess().checks[1].run.changed_by_check.files["made"], "added");

    repo.check("lint", Status::Cancelled);
    assert_eq!(verdict(), Verdict::Unverified);
    fs::remove_file(repo.root.join("made")).unwrap();
    repo.write("src/a", "one");
    assert_eq!(verdict(), Verdict::Failed);
}

#[test]
fn retries_never_push_a_failure_out() {
    let repo = Repo::new();
    repo.check("test", Status::Failed);
    repo.check("test", Status::Passed);
    let [failure, retry] = [0, 1].map(|index| repo.assess().checks.remove(index).run);
    let mut ledger = Ledger { checks: vec![failure.clone()], ..Ledger::default() };
    ledger.checks.extend(vec![retry; 1000]);
    ledger.prune();
    assert!(ledger.checks.len() < 300 && ledger.checks[0] == failure);
}

fn counted(output: &str, piece: usize) -> Option<[u64; 3]> {
    let mut summaries = Summaries::default();
    for piece in output.as_bytes().chunks(piece) {
        summaries.push(OutputStream::Stdout, piece);
    }
    summaries.finish().map(|it| [it.passed, it.failed, it.skipped])
}

#[test]
fn a_summary_is_counted_however_it_is_cut() {
    for (output, expected) in [
        ("\x1b[32m== \x1b[1m3 passed\x1b[0m, 1 skipped, 2 warnings in 61.20s (0:01:01) ==\x1b[0m\r\n", Some([3, 0, 1])),
        ("1 failed, 2 passed, 1 xfailed, 1 error in 0.10s", Some([3, 2, 0])),
        ("4 deselected in 0.01s\n", Some([0; 3])),
        ("4 tests collected in 0.01s\n", Some([0; 3])),
        ("Ran 5 tests in 0.001s\n\nFAILED (failures=1, skipped=2, expected failures=1)\n", Some([2, 1, 2])),
        ("     Summary [   0.005s] 3/4 tests run: 3 passed (1 slow, 1 flaky), 1 skipped\n", Some([3, 0, 1])),
        ("      Tests  1 failed | 2 passed | 1 todo (4)\n", Some([2, 1, 1])),
        ("\x1b[2m      Tests \x1b[22m \x1b[1m\x1b[32m2 passed\x1b[39m\x1b[90m (2)\x1b[39m\n", Some([2, 0, 0])),
        ("\x1b[1mrunning\r\x1b[2K\x1b[32m1 example, 0 failures\x1b[0m\n", Some([1, 0, 0])),
        ("test result: \x1b[32mok\x1b[0m. 2 passed; 0 failed; 1 ignored; finished in 0.00s\n", Some([2, 0, 1])),
        ("\x1b[34mℹ tests 3\x1b[39m\nℹ pass 2\nℹ fail 1\nℹ duration_ms 4.5\nℹ pass 7\n", Some([2, 1, 0])),
        ("# tests 2\n# suites 0\n# pass 2\n", Some([2, 0, 0])),
        ("--- PASS: A (0.00s)\n    --- SKIP: A/b (0.00s)\nok  \ta\t0.1s\n", Some([1, 0, 1])),
        ("--- PASS: A (0.00s)\nok  \ta\t0.1s\nFAIL\tb\t0.1s\n", None),
        ("{\"Time\":\"\",\"Output\":\"--- FAIL: A (0.00s)\\n\"}\n", Some([0, 1, 0])),
        ("No tests found, exiting with code 0\n", Some([0; 3])),
        ("2 examples, 1 failure\n", Some([1, 1, 0])),
        ("Tests:       0 total\n", Some([0; 3])),
        (
            "[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 1, Time elapsed: 0.1 s -- in A\n[WARNING] Tests run: 3, Failures: 0, Errors: 0, Skipped: 1\n",
            Some([2, 0, 1]),
        ),
        ("[\x1b[1;34mINFO\x1b[m] Tests are skipped.\n", Some([0; 3])),
        ("> Task :test NO-SOURCE\n", Some([0; 3])),
        ("> Task :a:test NO-SOURCE\n> Task :b:test UP-TO-DATE\n", None),
        ("?   \ta\t[no test files]\nok  \tb\t0.1s\n", None),
        ("1 example, 0 failures\n", Some([1, 0, 0])),
        ("OK\n12 files checked in 0.5s\n# pass 3\n  5 passing (2ms)\n", None),
    ] {
        for piece in [1, 7, 1000] {
            assert_eq!(counted(&format!("noise\n{output}"), piece), expected, "{output:?} in pieces of {piece}");
        }
    }
}

#[test]
fn only_a_whole_junit_report_is_counted() {
    let report = "<?xml version='1.0'?><testsuite><testcase/><testcase><failure/><error/></testcase><testcase><skipped/></testcase></testsuite>";
    assert_eq!(count_junit(format!("\u{feff}{report}").as_bytes()), Some([1, 1, 1]));
    assert_eq!(count_junit(report.trim_end_matches("</testsuite>").as_bytes()), None);
    assert_eq!(count_junit(b"<coverage><testcase/></coverage>"), None);
}
