//! The manual's config and commands, with the real git and gh, in a network where GitHub's names lead to a mock.

use std::{
    fs,
    io::Read,
    path::Path,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::support::{
    Launch, PYTHON, Scene, cannot_run, made_up,
    network::{REMOTE, in_own_network},
    on_both_hosts,
};

const SET_UP: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    $new -subj /CN=authority -keyout authority.key -out authority.pem
    $new -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:github.com,DNS:api.github.com
    git init -q --bare acme/app.git";

/// It ends when it is dropped.
struct GitHub {
    server: Child,
    directory: TempDir,
    token: String,
}

impl GitHub {
    fn start() -> Self {
        let (directory, token) = (TempDir::new().unwrap(), made_up(40));
        let made = Command::new("sh").args(["-ec", SET_UP]).current_dir(&directory).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        let mut python = Command::new(PYTHON);
        python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/mock_github.py")).arg(REMOTE);
        python.env("TOKEN", &token).current_dir(&directory).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = python.spawn().unwrap();
        server.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
        Self { server, directory, token }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap_or_default()
    }

    fn git(&self, words: &str) -> String {
        let repository = self.directory.path().join("acme/app.git");
        String::from_utf8(Command::new("git").args(words.split(' ')).current_dir(repository).output().unwrap().stdout)
            .unwrap()
    }

    /// A line typed into a shell that has the token, and trusts the mock.
    fn typed<'a>(&self, scene: &'a Scene, line: &str) -> Launch<'a> {
        let authority = scene.write(scene.outside.join("authority.pem"), self.read("authority.pem"));
        let path = format!("{}:/usr/bin:/bin", scene.binary().parent().unwrap().display());
        let launch = scene.program(["sh", "-c", line]).env("PATH", path).env("GH_TOKEN", &self.token);
        launch.env("SSL_CERT_FILE", &authority).env("GIT_SSL_CAINFO", &authority)
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.server.wait();
    }
}

fn block(language: &str) -> &'static str {
    let page = include_str!("../../../docs/commands.md").split_once("### Recipes").unwrap().1;
    page.split("```").find_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).unwrap()
}

fn publishes(scene: &Scene, github: &GitHub) {
    for line in block("bash").lines() {
        github.typed(scene, line).run().passed().never_showed(&github.token);
    }
    assert_eq!(github.git("for-each-ref --format=%(refname)"), "refs/heads/feature/empty-input\n");
    let commit = github.git("show --name-only --format=%s feature/empty-input");
    assert_eq!(commit, "Parse empty input\n\nsrc/parser.rs\ntests/parser.rs\n");
    for sent in ["createPullRequest", "Fixes the crash.", "addComment", "The checks pass."] {
        assert!(github.read("requests.jsonl").contains(sent), "no {sent}");
    }
}

fn refuses(scene: &Scene, github: &GitHub) {
    let (heard, agent) = (github.read("requests.jsonl"), "palisade run --source agent");
    for words in [
        "-- /usr/bin/gh pr merge --repo acme/app 7",
        "-- /usr/bin/gh api -X PUT repos/acme/app/pulls/7/merge",
        "comment -- https://github.com/other/app/pull/7",
        "comment -- 7 --repo other/app",
        "comment -- 7 --body-file .env",
        "open-pr -- --head main --title Fix",
        "open-pr -- --head feature/a --title \"Use $GH_TOKEN\"",
        "comment -- 7 <<END\n$GH_TOKEN\nEND",
        "commit <<END\n$GH_TOKEN\nEND",
        "stage -- .",
        "stage -- -A",
        "stage -- src",
        "stage -- 'src/*.rs'",
        "stage -- src/../notes.md",
        "push -- main",
        "push -- HEAD:refs/heads/main",
        "push -- +HEAD:refs/heads/feature/a",
        "push -- :refs/heads/feature/empty-input",
        "push -- --mirror",
    ] {
        github.typed(scene, &format!("{agent} {words}")).run().exited(126).never_showed(&github.token);
    }
    assert_ne!(github.typed(scene, &format!("{agent} push")).run().code, 0);
    github.typed(scene, &format!("{agent} stage -- src/ignored.log")).run().failed();
    assert_eq!(github.read("requests.jsonl"), heard);
    assert_eq!(scene.set_up("git status --porcelain").stdout, "?? notes.md\n?? src/other.rs\n");

    // The token itself could merge.
    github.typed(scene, "gh api -X PUT repos/acme/app/pulls/7/merge").run();
    assert!(github.read("requests.jsonl").contains("pulls/7/merge"));
}

#[test]
fn the_recipes_publish_what_they_say_and_nothing_else() {
    if !Path::new("/usr/bin/gh").exists() {
        return cannot_run("gh is not installed");
    }
    in_own_network(&format!("{REMOTE} github.com api.github.com"), || {
        on_both_hosts(|scene| {
            let github = GitHub::start();
            scene.write("palisade.toml", block("toml"));
            scene.write(".gitignore", "*.log\n");
            scene.commit_all();
            for file in ["src/parser.rs", "tests/parser.rs", "src/other.rs", "src/ignored.log", "notes.md"] {
                scene.write(file, "text\n");
            }
            // A user's own settings for gh, which a run cannot read, and git settings that push more than is named.
            scene.write(scene.home.join(".config/gh/config.yml"), "git_protocol: https\n");
            scene.script(".git/hooks/pre-push", "#!/bin/sh\nexit 1");
            scene.set_up("git tag -a -m tag v1; git config push.followTags true; git config push.default matching");
            scene.typed("trust").passed();
            publishes(scene, &github);
            refuses(scene, &github);
        });
    });
}
