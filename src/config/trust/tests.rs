//! Which keys widen, and which edits void trust.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use super::*;
use crate::{compat::formats::parse, config::Located};

struct Site {
    temp: tempfile::TempDir,
    workspace: PathBuf,
}

impl Site {
    fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        let workspace = temp.path().canonicalize().unwrap().join("ws");
        fs::create_dir(&workspace).unwrap();
        Self { temp, workspace }
    }

    fn config(&self, name: &str, text: &str) -> Config {
        let located = Located { path: self.workspace.join(name), workspace: self.workspace.clone() };
        parse(&located, text.as_bytes()).unwrap()
    }

    fn asks(&self, name: &str, text: &str) -> String {
        let all = all_widenings(&self.config(name, text), &self.workspace);
        let phrases: Vec<_> = all.iter().map(Widening::to_string).collect();
        phrases.join("; ").replace(self.workspace.parent().unwrap().to_str().unwrap(), "")
    }

    fn pin(&self, text: &str) {
        pin(self.temp.path(), &self.config("palisade.toml", text), &self.workspace).unwrap();
    }

    fn trusts(&self, text: &str, command: Option<&str>) -> bool {
        let config = self.config("palisade.toml", text);
        let command = command.map(|name| config.command(name, None).unwrap());
        is_trusted(self.temp.path(), &config, command, &self.workspace).unwrap()
    }
}

#[test]
fn sandbox_keys_are_classed_in_both_tables() {
    let site = Site::new();
    symlink("../elsewhere", site.workspace.join("link")).unwrap();
    for (key, phrase) in [
        ("mode = 'required'", ""),
        ("net = 'none'", ""),
        ("net = 'loopback'", ""),
        ("read = ['.', 'data', '.git']", ""),
        ("write = ['.', 'out', '.github', '.codedecay/local']", ""),
        ("hide = ['*.pem']", ""),
        ("require = ['signals']", ""),
        ("profiles = ['rust']", ""),
        ("timeout = 5\nmax-memory = '1G'\nmax-procs = 9", ""),
        ("mode = 'off'", "turn the sandbox off"),
        ("net = 'open'", "open the network"),
        ("read = ['/opt/data']", "read /opt/data"),
        ("read = ['a/../../ws2']", "read /ws2"),
        ("read = ['link/x']", "read /elsewhere/x"),
        ("read = ['web/.env.local']", "read /ws/web/.env.local"),
        ("write = ['sub/.git/hooks']", "write /ws/sub/.git/hooks"),
        ("write = ['palisade.toml']", "write /ws/palisade.toml"),
        ("write = ['.codedecay']", "write /ws/.codedecay"),
        ("unhide = ['.env']", "unhide .env"),
        ("hosts = ['Example.com:8443']", "reach example.com:8443"),
        ("fetch = ['*.example.com']", "download from *.example.com"),
        ("credentials = ['KEY=example.com']", "reach example.com with the credential KEY"),
        ("publish = [3000]", "publish the port 3000"),
        ("env = ['HOME']", "pass the variable HOME"),
        ("env = [\"A=\\u001b[2K\\u202e\"]", "set A=\\u{1b}[2K\\u{202e}"),
        ("secrets = ['KEY']", "pass the secret KEY"),
        ("accept-gap = ['network']", "accept a gap in network"),
        ("allow-unsafe = ['git-push']", "lift the rule git-push"),
        ("install = true", "use package.install"),
        ("capabilities = ['git.mutate']", "use git.mutate"),
        ("profiles = ['own.toml']", "use the profile file /ws/own.toml"),
    ] {
        assert_eq!(site.asks("palisade.toml", &format!("[sandbox]\n{key}")), phrase);
        let own = site.asks("palisade.toml", &format!("[commands.t]\nrun = 'x'\n[commands.t.sandbox]\n{key}"));
        assert_eq!(own, if phrase.is_empty() { String::new() } else { format!("{phrase} (for t)") });
    }
}

#[test]
fn other_keys_and_other_tools_are_classed() {
    let site = Site::new();
    for (text, phrase) in [
        ("commands.t = { run = 'x', sources = ['cli-flag'], args.positional = 'text' }", ""),
        ("commands.t = { run = 'x', sources = ['agent'] }", "take requests from agent (for t)"),
        ("redact.pattern-files = ['rules.txt', '/opt/rules']", "read patterns from /opt/rules"),
        ("review = { bin = '/opt/codex', model = 'm' }", ""),
        ("allow = [{ capability = 'command.execute', commands = 'make' }]", ""),
        ("allow = [{ capability = 'browser' }]", "use browser"),
    ] {
        assert_eq!(site.asks("palisade.toml", text), phrase);
    }
    for (policy, phrase) in [
        ("sandbox: required", ""),
        ("sandbox: off", "turn the sandbox off"),
        ("allow: [{capability: fs.write, paths: [out, /opt]}]", "write /opt"),
        ("allow: [{capability: artifact.persist, paths: /opt}]", "keep artifacts in /opt"),
        ("allow: [{capability: network, hosts: example.com}]", "reach example.com"),
        ("allow: [{capability: secret.env, secrets: KEY}]", "pass the secret KEY"),
        ("allow: [{capability: process.start, commands: serve}]", "use process.start in serve"),
    ] {
        let text = format!("safety:\n  allowCommands: true\n  capabilityPolicy:\n    {policy}");
        assert_eq!(site.asks(".codedecay/config.yml", &text), phrase);
    }
}

#[test]
fn trust_pins_the_grants_and_the_commands_that_get_them() {
    let site = Site::new();
    let text = "sandbox.hosts = ['example.com']\n[commands.t]\nrun = 'make'\nsandbox.secrets = ['KEY']\n";
    assert!(!site.trusts(text, Some("t")) && !site.trusts(text, None));
    site.pin(text);
    let with_new_command = format!("{text}[commands.new]\nrun = 'x'");
    for (edited, trusted) in [
        (format!("# note\nonly-configured = true\n{text}timeout = 5\ndescription = 'd'"), true),
        (text.replace("['example.com']", "[]"), true),
        (with_new_command.clone(), true),
        (text.replace("example.com", "example.org"), false),
        (text.replace("make", "make upload"), false),
        (text.replace("KEY", "OTHER"), false),
        (format!("sandbox.secrets = ['KEY']\n{text}"), false),
        (format!("{text}args.positional = 'text'"), false),
        (format!("{text}sources = ['agent']"), false),
    ] {
        assert_eq!(site.trusts(&edited, Some("t")), trusted, "{edited}");
    }
    assert!(!site.trusts(&with_new_command, Some("new")) && site.trusts(&with_new_command, None));
    let elsewhere = Site::new().workspace;
    let config = site.config("palisade.toml", text);
    assert_eq!(is_trusted(site.temp.path(), &config, None, &elsewhere), Ok(false));
    assert_eq!(revoke(site.temp.path(), &site.workspace), Ok(true));
    assert_eq!(revoke(site.temp.path(), &site.workspace), Ok(false));
    assert!(!site.trusts(text, Some("t")));
}

#[test]
fn a_command_that_widens_nothing_needs_no_trust() {
    let text = "commands.a.run = 'x'\ncommands.b = { run = 'y', sandbox.net = 'open' }";
    let site = Site::new();
    assert!(site.trusts(text, Some("a")) && site.trusts(text, None) && !site.trusts(text, Some("b")));
}

#[test]
fn a_retargeted_link_or_an_edited_profile_voids_trust() {
    let site = Site::new();
    let (link, profile) = (site.workspace.join("data"), site.workspace.join("own.toml"));
    let text = "sandbox = { read = ['data'], profiles = ['own.toml'] }";
    symlink("/opt/one", &link).unwrap();
    fs::write(&profile, "# one").unwrap();
    site.pin(text);
    assert!(site.trusts(text, None));
    fs::write(&profile, "# two").unwrap();
    assert!(!site.trusts(text, None));
    site.pin(text);
    fs::remove_file(&link).unwrap();
    symlink("/opt/two", &link).unwrap();
    assert!(!site.trusts(text, None));
}
