//! Commands take turns under hyperfine, as an unprivileged user. Each figure is the median of the rounds' ratios.

use crate::support::{Host, Scene, User};

pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
pub const HOSTS: [(&str, Host); 2] = [("with namespaces", Host::NATIVE), ("without namespaces", Host::DOCKER)];

/// A command, the directory to run it in, and the host to run it on.
pub struct Entrant<'a>(pub String, pub &'a str, pub Host);

#[derive(Clone, Copy)]
pub enum Clock {
    Wall,
    Cpu,
}

/// The first entrant's median time in milliseconds, and that times each other's median ratio to it. The machine's speed
/// drifts, so only times of one round are compared, and each round starts with another entrant.
pub fn race(scene: &mut Scene, path: &str, effort: (usize, usize), clock: Clock, entrants: &[Entrant<'_>]) -> Vec<f64> {
    let (rounds, runs) = effort;
    let mut times = vec![Vec::new(); entrants.len()];
    let report = scene.home.join("times.json");
    for round in 0..rounds {
        // A long command needs warming once. A short one also pays for whatever ran just before it.
        let warm_ups = if round == 0 || runs > 1 { "1" } else { "0" };
        for turn in 0..entrants.len() {
            let index = (round + turn) % entrants.len();
            let Entrant(command, directory, host) = &entrants[index];
            scene.host = *host;
            let options = ["hyperfine", "-N", "--warmup", warm_ups, "--runs", &runs.to_string(), "--export-json"];
            let launch = scene.program(options).args([report.to_str().unwrap(), command]);
            launch.cwd(directory).env("PATH", path).run().passed();
            let report: serde_json::Value = serde_json::from_str(&scene.read(&report)).unwrap();
            let millis = |field: &str| report["results"][0][field].as_f64().unwrap() * 1e3;
            times[index].push(match clock {
                Clock::Wall => millis("median"),
                Clock::Cpu => millis("user") + millis("system"),
            });
        }
    }
    scene.host = Host::NATIVE;
    let first = median(times[0].clone());
    let scaled = |own: &Vec<f64>| first * median(own.iter().zip(&times[0]).map(|(own, first)| own / first).collect());
    times.iter().map(scaled).collect()
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The first and the last of `medians` are the baseline's.
pub fn print_ratios(title: &str, labels: &[&str], medians: &[f64]) {
    println!("{title}: {:.2} ms", medians[0]);
    for (label, median) in labels.iter().chain(&["the baseline again"]).zip(&medians[1..]) {
        println!("  {label:<22}{median:>10.2} ms {:>6.2} times", median / medians[0]);
    }
}

pub fn new_scene() -> Scene {
    Scene::on(Host::NATIVE, User::Unprivileged).expect("the comparison needs user namespaces")
}
