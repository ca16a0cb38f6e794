//! Times the real binary against ripgrep, whole processes through pipes, in turns.
//!
//! `cargo bench --bench redact` needs `rg` on PATH. It fails if a target is missed.

#[path = "../../tests/cli/support/binary.rs"]
mod binary;
mod log;

use std::{
    env, fs,
    io::{Read, Write},
    path::Path,
    process::{Command, ExitCode, Stdio},
    thread,
    time::Instant,
};

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

const MIB: usize = 1 << 20;
const ROUNDS: usize = 15;
const LEAST_RATIO: f64 = 3.0;
const MOST_MEMORY_MIB: f64 = 16.0;

/// Forty token shapes, for ripgrep.
const SHAPES: &str = r"ghp_[[:alnum:]]{36} gh[su]_[[:alnum:]]{36} gh[or]_[[:alnum:]]{36}
    github_pat_\w{82} glpat-[\w-]{20} glcbt-[[:alnum:]]{1,5}_[\w-]{20} gldt-[\w-]{20} glrt-[\w-]{20}
    GR1348941[\w-]{20} glptt-[0-9a-f]{40} (AKIA|ASIA|ABIA|ACCA)[A-Z2-7]{16} ABSK[[:alnum:]+/]{109}
    AIza[\w-]{35} LTAI[[:alnum:]]{20} do[por]_v1_[0-9a-f]{64} HRKU-AA[\w-]{58} fo1_[\w-]{43}
    sha256~[\w-]{43} hv[sb]\.[\w-]{90} pul-[0-9a-f]{40} dp\.pt\.[[:alnum:]]{43}
    AGE-SECRET-KEY-1[A-Z0-9]{58} npm_[[:alnum:]]{36} pypi-AgEIcHlwaS5vcmc[\w-]{50}
    rubygems_[0-9a-f]{48} AKCp[[:alnum:]]{69} sk-ant-api03-[\w-]{93}AA sk-proj-[\w-]{58}
    hf_[A-Za-z]{34} dapi[0-9a-f]{32} xox[bpe]-[0-9]{10,13}-[\w-]+ xapp-[0-9]-[\w-]+
    [sr]k_(live|test|prod)_[[:alnum:]]{10,99} SG\.[\w=.-]{66} shp(at|ca|pa|ss)_[[:xdigit:]]{32}
    sntryu_[0-9a-f]{64} glsa_\w{41} pscale_(tkn|pw|oauth)_[\w=.-]{32}
    eyJ[\w-]{17,}\.ey[\w-]{17,}\.[\w-]* -----BEGIN[A-Z\x20]*PRIVATE\x20KEY";

#[derive(Clone, Copy)]
struct Sample {
    seconds: f64,
    cpu_seconds: f64,
    memory_mib: f64,
}

fn children_cpu_seconds() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("getrusage");
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

/// Pipes `input` through `command`, `times` over, and gives each piece of output to `sink`.
fn measure(command: &mut Command, input: &[u8], times: usize, mut sink: impl FnMut(&[u8])) -> Sample {
    let (started, cpu_before) = (Instant::now(), children_cpu_seconds());
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
    let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let status_file = format!("/proc/{}/status", child.id());
    let status = thread::scope(|scope| {
        let feeder = scope.spawn(move || {
            (0..times).for_each(|_| stdin.write_all(input).expect("the filter reads its input"));
            // Read while the open pipe keeps the process alive.
            fs::read_to_string(status_file).expect("/proc")
        });
        let mut buffer = vec![0; MIB];
        while let length @ 1.. = stdout.read(&mut buffer).expect("a pipe") {
            sink(&buffer[..length]);
        }
        feeder.join().unwrap()
    });
    assert!(child.wait().unwrap().success());
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    Sample {
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: children_cpu_seconds() - cpu_before,
        memory_mib: peak.expect("VmHWM").parse::<f64>().unwrap() / 1024.0,
    }
}

/// Runs the commands in turns. The first gets its median times, each other those times its median ratio to the first
/// within a round, and all their worst memory.
fn contest<const N: usize>(mut commands: [Command; N], input: &[u8], rounds: usize) -> [Sample; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| commands.each_mut().map(|it| measure(it, input, 1, |_| ()))).collect();
    let median = |figure: &dyn Fn(&[Sample; N]) -> f64| {
        let mut figures: Vec<_> = rounds.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    std::array::from_fn(|index| {
        let scaled = |time: fn(Sample) -> f64| {
            median(&|round| time(round[0])) * median(&|round| time(round[index]) / time(round[0]))
        };
        Sample {
            seconds: scaled(|sample| sample.seconds),
            cpu_seconds: scaled(|sample| sample.cpu_seconds),
            memory_mib: rounds.iter().map(|round| round[index].memory_mib).fold(0.0, f64::max),
        }
    })
}

fn palisade(home: &Path, arguments: &[&str], values: &[String]) -> Command {
    let mut command = Command::new(binary::path());
    command.args(arguments).current_dir(home.join("project")).env_clear();
    command.env("HOME", home).env("PATH", env::var_os("PATH").unwrap_or_default());
    command.envs(values.iter().enumerate().map(|(n, value)| (format!("S{n}_TOKEN"), value)));
    command
}

fn ripgrep() -> Command {
    let mut command = Command::new("rg");
    command.args(["--no-config", "--no-unicode", "--passthru", "--replace", "[redacted]"]);
    command.args(SHAPES.split_whitespace().flat_map(|shape| ["-e", shape]));
    command
}

fn report(name: &str, bytes: usize, sample: Sample) {
    let speed = |seconds: f64| bytes as f64 / 1e6 / seconds;
    let (wall, cpu) = (speed(sample.seconds), speed(sample.cpu_seconds));
    println!("{name:<36} {wall:>8.0} {cpu:>12.0} {:>9.1}", sample.memory_mib);
}

fn main() -> ExitCode {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    fs::create_dir(home.join("project")).unwrap();
    fs::write(home.join("project/palisade.toml"), "version = 1\n[redact]\nemails = true\n").unwrap();
    let many = log::known_values(1000);
    let values = &many[..20];
    let redact = |values: &[String]| palisade(home, &["redact"], values);
    let (input, leaks) = log::coloured(64 * MIB, values);

    let mut output = Vec::new();
    measure(&mut redact(values), &input, 1, |piece| output.extend_from_slice(piece));
    assert_eq!(memchr::memmem::find_iter(&output, "[redacted]").count(), leaks);

    println!("{:<36} {:>8} {:>12} {:>9}", "", "MB/s", "MB/CPU-s", "peak MiB");
    let commands = [ripgrep(), Command::new("cat"), redact(values), redact(&many)];
    let [theirs, cat, ours, with_many] = contest(commands, &input, ROUNDS);
    report("cat", input.len(), cat);
    report("ripgrep, 40 shapes", input.len(), theirs);
    report("redact, 20 values", input.len(), ours);
    report("redact, 1,000 values", input.len(), with_many);
    let through_run =
        measure(&mut palisade(home, &["run", "--redact", "all", "--", "cat"], values), &input, 16, |_| ());
    report("run -- cat, 1 GiB from its input", 16 * input.len(), through_run);

    // Both sides get their input from the same command.
    fs::write(home.join("project/log"), &input).unwrap();
    let print = [&["cat"][..], &["log"; 16]].concat();
    let (mut piped, rg) = (Command::new("sh"), ripgrep());
    piped.args(["-c", &format!("{} | \"$@\"", print.join(" ")), "sh"]).arg(rg.get_program()).args(rg.get_args());
    piped.current_dir(home.join("project"));
    let [piped, run] =
        contest([piped, palisade(home, &[&["run", "--redact", "all", "--"], &print[..]].concat(), values)], &[], 7);
    let run_ratio = piped.seconds / run.seconds;

    fs::write(home.join("project/.gitignore"), "log\n").unwrap();
    assert!(Command::new("git").args(["init", "-q"]).current_dir(home.join("project")).status().unwrap().success());
    let [plain, check] = [&["run", "--redact", "all", "--"][..], &["run", "--redact", "all", "--evidence", "--"]]
        .map(|run| palisade(home, &[run, &print[..]].concat(), values));
    let [plain, check] = contest([plain, check], &[], 7);
    println!("{:.2} times the time for 1 GiB if tests are counted (at most 1.05)", check.seconds / plain.seconds);

    let mut memory = ours.memory_mib.max(through_run.memory_mib);
    let mut growth = 0_f64;
    let values = [values, &[log::periodic_value()]].concat();
    for (name, unit) in log::worst_cases(&values[2]) {
        let line = unit.repeat(8 * MIB / unit.len()).into_bytes();
        let [short] = contest([redact(&values)], &line[..line.len() / 4], 3);
        let [long] = contest([redact(&values)], &line, 3);
        report(&format!("worst: {name}"), line.len(), long);
        memory = memory.max(long.memory_mib);
        growth = growth.max(long.cpu_seconds / short.cpu_seconds);
    }

    let ratio = theirs.seconds / ours.seconds;
    let cpu_ratio = theirs.cpu_seconds / ours.cpu_seconds;
    println!("\n{ratio:.1} times ripgrep, {cpu_ratio:.1} by CPU time (at least {LEAST_RATIO})");
    let rates = [run, piped].map(|sample| 16.0 * input.len() as f64 / 1e6 / sample.seconds);
    println!("{run_ratio:.1} times for 1 GiB that a command prints under `run`: {rates:.0?} MB/s");
    println!("{memory:.1} MiB at most with 20 values (at most {MOST_MEMORY_MIB})");
    println!("{growth:.1} times the time for 4 times the worst input (quadratic would be 16)");
    ExitCode::from(u8::from(ratio.min(run_ratio) < LEAST_RATIO || memory > MOST_MEMORY_MIB || growth > 8.0))
}
