//! Ten times as much of anything should cost at most ten times as much CPU.

use crate::{
    race::{Clock, Entrant, HOSTS, PATH, new_scene, race},
    support::{Scene, made_up},
};

const BIND_LOOP: &str = "import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
sockets = []
for _ in range(int(sys.argv[2])):
    sockets.append(socket.socket(type=getattr(socket, sys.argv[1]))); sockets[-1].bind(('127.0.0.1', 0))";

pub fn all() {
    files("hidden files", "--hide **/*.key", &["a.key"]);
    files(".env files", "", &[".env"]);
    files("repositories", "", &[".git/HEAD", ".git/config", ".git/hooks/pre-commit"]);
    sockets("TCP sockets", "SOCK_STREAM");
    sockets("UDP sockets", "SOCK_DGRAM");
    profiles();
    depth();
    variables();
}

/// `prepare` makes so many things in a directory, and returns the words after `palisade run`. A script called
/// `variables` there sets the environment.
fn compare(things: &str, few: usize, prepare: impl Fn(&Scene, &str, usize) -> String) {
    let mut scene = new_scene();
    let command = |tree, count| {
        let run = format!("{} run {}", scene.binary().display(), prepare(&scene, tree, count));
        let has_variables = scene.workspace.join(tree).join("variables").exists();
        if has_variables { format!("sh -c '. ./variables; exec {run}'") } else { run }
    };
    let commands = [("few", command("few", few)), ("many", command("many", 10 * few))];
    for (label, host) in HOSTS {
        let entrants = commands.clone().map(|(tree, command)| Entrant(command, tree, host));
        let times = race(&mut scene, PATH, (3, 1), Clock::Cpu, &entrants);
        let growth = times[1] / times[0];
        println!("{few} {things} {label}: {:.0} ms of CPU; ten times as many: {growth:.1} times", times[0]);
    }
}

fn files(things: &str, options: &str, names: &[&str]) {
    compare(things, 1000, |scene, tree, count| {
        for number in 0..count {
            for name in names {
                let text = format!("[core]\nAPI_TOKEN={}\n", made_up(20));
                scene.write(format!("{tree}/{}/{number}/{name}", number / 50), text);
            }
        }
        format!("{options} -- /bin/true")
    });
}

fn sockets(things: &str, kind: &str) {
    compare(things, 500, |scene, tree, count| {
        scene.write(format!("{tree}/bind.py"), BIND_LOOP);
        format!("-- python3 -S bind.py {kind} {count}")
    });
}

/// Each grants a directory of its own.
fn profiles() {
    compare("profiles", 100, |scene, tree, count| {
        scene.directory(&scene.workspace.join(tree));
        let mut options = String::new();
        for number in 0..count {
            let granted = scene.outside.join(number.to_string());
            scene.directory(&granted);
            let text = format!("about = 'a tool'\n[[grant]]\nwhy = 'its files'\nread = [{granted:?}]\n");
            options += &format!("--profile {} ", scene.write(granted.with_extension("toml"), text).display());
        }
        options + "-- /bin/true"
    });
}

fn depth() {
    compare("directories above a .env", 150, |scene, tree, count| {
        scene.write(format!("{tree}/{}.env", "d/".repeat(count)), format!("API_TOKEN={}\n", made_up(20)));
        "-- /bin/true".into()
    });
}

/// Each gets a stand-in.
fn variables() {
    compare("secret variables", 200, |scene, tree, count| {
        let assignments: String =
            (0..count).map(|number| format!("export T{number}_TOKEN={}\n", made_up(32))).collect();
        scene.write(format!("{tree}/variables"), assignments);
        "-- /bin/true".into()
    });
}
