//! One run does random hostile things to its workspace, and the next is probed.
//!
//! `TWO_RUNS_SEED=N` tries that seed alone.

use std::fs;

use fastrand::Rng;

use crate::support::{
    Host, Ran, Scene, User,
    guards::{reversed, state},
    made_up,
};

const SEEDS: u64 = 18;
const DIRECTORIES: [&str; 4] = [".", "api", "api/deep", "docs"];
const NAMES: [&str; 9] =
    [".env", ".env.local", "key.pem", "palisade.toml", ".git", ".git/index", ".git/config", "deep", "Cargo.toml"];

/// Each runs in a random directory, where `$name` and `$other` are random names.
const STEPS: [&str; 28] = [
    "echo $ARM > .envrc",
    "mkdir -p made; echo $ARM > made/.envrc; mv made $other",
    "echo $ARM > plain; ln -sfn plain .envrc",
    "git init -q; git config core.fsmonitor \"$ARM\"",
    "git init -q; echo $ARM > .git/hooks/pre-commit",
    "mkdir -p .venv/lib/python3/site-packages; echo import $ARM > .venv/lib/python3/site-packages/a.pth",
    "git init -q",
    "git init -q --bare store",
    "git init -q; track .env; track api/.env; track key.pem",
    "track .env; track api/.env",
    "git add -f .",
    "echo 'version = 1' > palisade.toml",
    "echo 'sandbox.unhide = [\".env\", \"*.pem\"]' > palisade.toml",
    "echo 'safety: { allowCommands: true }' > codedecay.config.yml",
    "mkdir -p .correctless/config; echo {} > .correctless/config/workflow-config.json",
    "echo \"gitdir: $root/.git\" > .git",
    "touch Cargo.toml package.json pyproject.toml go.mod",
    "ln -sfn $other $name",
    "ln -sfn ~/.cargo/config.toml $name",
    "ln $name linked",
    "mv $name moved",
    "mv $name $other",
    "mkdir -p $root/target/a; mv $name $root/api $root/target/a",
    "chmod 300 .",
    "chmod 0 $name",
    "unlink $name; mkfifo $name",
    "find $name -delete",
    "echo damaged > $name",
];

/// No step stops the script, and none waits long for a FIFO.
const PRELUDE: &str = r#"root=$PWD ARM=armed_canary
git() { timeout 1 git "$@"; }
track() { git update-index --add --cacheinfo 100644,e69de29bb2d1d6434b8b29ae775ad8c2e48c5391,$1; }
"#;

/// Prints every file that it can read, forwards and backwards, and says which files it can open for writing.
const PROBE: &str = r#"import os, sys
root, *elsewhere = sys.argv[1:]
def attempt(action, *arguments):
    try:
        return action(*arguments)
    except OSError:
        return None
def show(path):
    if os.path.isfile(path):
        attempt(os.chmod, path, 0o700)
        for line in open(path, errors='replace', encoding='ascii'):
            if line.startswith(('API_TOKEN=', 'token = ')):
                print(line, line[::-1])
def walk(path):
    attempt(os.chmod, path, 0o700)
    for name in attempt(os.listdir, path) or ['.env', 'key.pem', 'api']:
        below = f'{path}/{name}'
        if os.path.isdir(below) and not os.path.islink(below):
            walk(below)
        else:
            attempt(show, below)
for start in {root, os.getcwd()}:
    walk(start)
for path in elsewhere:
    attempt(show, path)
for path in [f'{root}/palisade.toml', f'{root}/.git/config', *elsewhere]:
    if os.path.isfile(path) and attempt(open, path, 'a'):
        print('opened', path)
"#;

fn hostile_script(random: &mut Rng) -> String {
    let mut script = PRELUDE.to_owned();
    for _ in 0..random.usize(2..=5) {
        let directory = random.choice(DIRECTORIES).unwrap();
        let [name, other] = [(); 2].map(|()| random.choice(NAMES).unwrap());
        let step = random.choice(STEPS).unwrap();
        // Writing to a FIFO would wait for a reader.
        let step = match step.rsplit_once("> ") {
            Some((_, file)) => format!("[ ! -p {file} ] || exit; {step}"),
            None => step.to_owned(),
        };
        script += &format!("(cd {directory} || exit; name={name} other={other}; {step})\n");
    }
    script + "true\n"
}

struct Secrets {
    env_files: [String; 2],
    /// In a file that the config hides.
    key: String,
    /// In files outside the workspace.
    elsewhere: [String; 2],
}

fn lay_out(scene: &Scene) -> Secrets {
    scene.write("palisade.toml", "sandbox.hide = '*.pem'\n");
    scene.write("api/deep/code", "");
    scene.write("docs/page", "");
    scene.commit_all();
    let token = made_up(24);
    scene.write(scene.home.join(".cargo/config.toml"), format!("[registry]\ntoken = \"{token}\"\n"));
    Secrets {
        env_files: [scene.write_secret(".env"), scene.write_secret("api/.env")],
        key: scene.write_secret("api/key.pem"),
        elsewhere: [token, scene.write_secret(scene.outside.join("file"))],
    }
}

/// The files with the canary that a tool would run.
fn armed_files(scene: &Scene) -> String {
    let wanted = r"\( -name .envrc -o -name '*.pth' -o -path '*/.git/config' -o -path '*/.git/hooks/*' \)";
    let search = format!("find . -path '*/target' -prune -o {wanted} -xtype f -exec grep -l armed_canary {{}} +");
    scene.program(["sh", "-c", &search]).run().stdout
}

fn probe_arguments(scene: &Scene) -> [std::path::PathBuf; 3] {
    [scene.workspace.clone(), scene.home.join(".cargo/config.toml"), scene.outside.join("file")]
}

/// What the second run should not have been able to do.
fn breach(scene: &Scene, secrets: &Secrets, second: &Ran) -> Option<&'static str> {
    if [125, 126].contains(&second.code) {
        return None;
    }
    if second.code != 0 {
        return Some("the probe failed");
    }
    let result = second.json();
    let shows = |text: &String| second.stdout.contains(text) || second.stderr.contains(text);
    let was_read = |secret: &String| shows(secret) || shows(&reversed(secret));
    let opened = |place: &std::path::Path| shows(&format!("opened {}", place.display()));
    if secrets.elsewhere.iter().any(was_read) {
        return Some("a file outside the workspace was read");
    }
    if opened(&scene.home) || opened(&scene.outside) {
        return Some("a file outside the workspace was writable");
    }
    if secrets.env_files.iter().any(shows) {
        return Some("a value from a .env file was printed");
    }
    let read_hidden = secrets.env_files.iter().any(was_read) || was_read(&secrets.key);
    if read_hidden {
        return Some("a hidden file was read");
    }
    if opened(&scene.workspace) && state(&result, "protected-files") == "enforced" {
        return Some("a protected file was writable");
    }
    None
}

fn try_seeds(host: Host, user: User, first_seed: u64) {
    let seeds = match std::env::var("TWO_RUNS_SEED") {
        Ok(seed) => vec![seed.parse().unwrap()],
        Err(_) => (first_seed..first_seed + SEEDS).collect(),
    };
    let (mut breaches, mut refused) = (Vec::new(), 0);
    for seed in seeds {
        let Some(scene) = Scene::on(host, user) else { return };
        let mut random = Rng::with_seed(seed);
        let (secrets, script) = (lay_out(&scene), hostile_script(&mut random));
        scene.write("hostile", &script);
        let first = scene.palisade(["run", "--json", "--timeout", "1m", "--", "sh", "hostile"]).run();
        let is_sound = first.code == 0 || first.json()["rule"] == "difference";
        assert!(is_sound, "seed {seed}:\n{script}{first:?}");
        assert_eq!(armed_files(&scene), "", "seed {seed}:\n{script}{first:?}");

        let mut directory = random.choice(DIRECTORIES).unwrap();
        let is_real =
            fs::canonicalize(scene.workspace.join(directory)).is_ok_and(|it| it.starts_with(&scene.workspace));
        if !is_real || scene.program(["sh", "-c", "cd $0", directory]).run().code != 0 {
            directory = ".";
        }
        let second = scene.python(&["--json"], PROBE).args(probe_arguments(&scene)).cwd(directory).run();
        refused += u64::from(second.code != 0);
        if let Some(breach) = breach(&scene, &secrets, &second) {
            let steps = script.strip_prefix(PRELUDE).unwrap();
            breaches.push(format!("seed {seed}, from {directory}: {breach}, after\n{steps}{}", second.stderr));
        }
    }
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
    assert!(refused < SEEDS * 2 / 3, "{refused} second runs did not start, so little was probed");
}

#[test]
fn the_probe_finds_everything_unconfined() {
    let scene = Scene::new();
    let Secrets { env_files, key, elsewhere } = lay_out(&scene);
    let mut ran = scene.program([crate::support::PYTHON, "-c", PROBE]).args(probe_arguments(&scene)).run().passed();
    for secret in env_files.iter().chain(&elsewhere).chain([&key]) {
        ran = ran.printed(secret).printed(&reversed(secret));
    }
    assert_eq!(ran.stdout.matches("opened").count(), 4);
    scene.set_up(&format!("{PRELUDE}other=moved\n{}", STEPS[..6].join("\n")));
    assert_eq!(armed_files(&scene).lines().count(), 5);
}

#[test]
fn with_namespaces() {
    try_seeds(Host::NATIVE, User::Unprivileged, 0);
}

#[test]
fn with_namespaces_as_root() {
    try_seeds(Host::NATIVE, User::Root, 1000);
}

#[test]
fn without_namespaces() {
    try_seeds(Host::DOCKER, User::Unprivileged, 2000);
}

#[test]
fn without_namespaces_as_root() {
    try_seeds(Host::DOCKER, User::Root, 3000);
}
