//! Evidence against `sha256sum`, and a run against the size of the audit log: ratios within one run.

#[path = "../tests/cli/support/binary.rs"]
mod binary;

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::{Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

const FILES: usize = 20_000;
const BYTES: usize = 256 << 20;

fn main() -> ExitCode {
    let home = tempfile::tempdir().expect("a temp directory");
    let workspace = home.path().join("project");
    let command = |program: &str, words: &[&str]| {
        let mut command = Command::new(program);
        command.args(words).current_dir(&workspace).stdout(Stdio::null()).env_clear();
        command.env("HOME", home.path()).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command
    };
    let palisade = |words: &[&str]| command(binary::path().to_str().expect("a plain path"), words);

    fill(&workspace);
    // The index needs the paths only.
    time(&mut command("sh", &["-c", "git init -q && git add --intent-to-add ."]));
    time(&mut palisade(&["run", "--evidence", "--", "true"]));
    let sums = || command("sh", &["-c", "git ls-files -z | xargs -0 sha256sum"]);
    let capture = compare("evidence / sha256sum", 9, palisade(&["evidence"]), sums());
    compare("a check, with two captures / sha256sum", 9, palisade(&["run", "--evidence", "--", "true"]), sums());

    let run = |log| palisade(&["run", "--audit-log", log, "--", "true"]);
    time(&mut run("../short"));
    repeat_lines(&home.path().join("short"), &home.path().join("long"), 1_000_000);
    let append = compare("a run after a million audit lines / after four", 101, run("../long"), run("../short"));
    ExitCode::from(u8::from(capture > 0.5 || append > 1.5))
}

fn fill(workspace: &Path) {
    let (mut random, mut content) = (fastrand::Rng::with_seed(1), vec![0; BYTES.div_ceil(FILES)]);
    for index in 0..FILES {
        let directory = workspace.join(format!("crate{}/module{}", index / 1000, index / 20));
        random.fill(&mut content);
        fs::create_dir_all(&directory).expect("a directory");
        fs::write(directory.join(format!("file{index}")), &content).expect("a file");
    }
}

/// Repeats do not verify, but a writer cannot tell.
fn repeat_lines(from: &Path, to: &Path, count: usize) {
    let text = fs::read_to_string(from).expect("a log");
    let line = text.split_inclusive('\n').next().expect("a record");
    let mut file = BufWriter::new(File::create(to).expect("a file"));
    (0..count).try_for_each(|_| file.write_all(line.as_bytes())).and_then(|()| file.flush()).expect("room");
}

fn time(command: &mut Command) -> Duration {
    let began = Instant::now();
    assert!(command.status().expect("it starts").success(), "{command:?}");
    began.elapsed()
}

/// The ratio of the medians, over rounds in which the two take turns.
fn compare(title: &str, rounds: usize, mut ours: Command, mut base: Command) -> f64 {
    let times: (Vec<_>, Vec<_>) = (0..rounds).map(|_| (time(&mut ours), time(&mut base))).unzip();
    let [ours, base] = [times.0, times.1].map(|mut times| *times.select_nth_unstable(rounds / 2).1);
    let ratio = ours.div_duration_f64(base);
    println!("{title}: {ratio:.2} ({ours:.1?} / {base:.1?})");
    ratio
}
