//! `palisade.toml`: values, faults and the schema.

use super::*;
use crate::policy::{
    allowlist::Shape,
    grants::{EnvGrant, Grants},
    names::{Capability, Network, Source},
};

#[test]
fn keys_become_policy() {
    let text = r#"
        only-configured = true
        [sandbox]
        net = "none"
        read = "data"
        env = ["A", "B=c=d"]
        max-memory = "2G"
        timeout = 5
        [commands.test]
        argv = ["cargo", "test"]
        timeout = "1m30s"
        sources = ["agent"]
        approval = true
        args.options = { "--jobs" = "int", "--color" = ["never"] }
        args.positional = { regex = "v[0-9]+" }
        sandbox = { net = "open", read = ["/opt"], install = true }
        [[deny]]
        id = "no-deploy"
        program = "make"
        words = "deploy"
        [[allow]]
        capability = "fs.write"
        paths = ["out"]
    "#;
    let config = read("palisade.toml", text).unwrap();
    let command = config.command("test", None).unwrap();
    assert!(config.only_configured && config.commands_enabled && command.approval);
    assert_eq!(command.runs, [Run::Argv(vec!["cargo".into(), "test".into()])]);
    assert_eq!((&command.sources[..], &*config.deny[0].words[0]), (&[Source::Agent][..], "deploy"));
    let args = command.args.as_ref().unwrap();
    assert_eq!(args.options["--color"], Shape::OneOf(vec!["never".into()]));
    assert_eq!(args.positional, Some(Shape::Regex("v[0-9]+".into())));
    let env = |name: &str, value: Option<&str>| EnvGrant { name: name.into(), value: value.map(Into::into) };
    let expected = Grants {
        net: Some(Network::Open),
        read: vec!["/ws/data".into(), "/opt".into()],
        write: vec!["/ws/out".into()],
        env: vec![env("A", None), env("B", Some("c=d"))],
        capabilities: vec![Capability::PackageInstall],
        timeout: Some(Duration::from_secs(90)),
        max_memory: Some(2 << 30),
        ..Grants::default()
    };
    assert_eq!(config.grants_for(Some(command), Path::new("/ws")), expected);
}

#[test]
fn a_fault_names_the_line_the_key_and_the_fix() {
    assert_faults(
        "palisade.toml",
        &[
            ("\n[sandbx]", "2: sandbx: unknown key `sandbx`; did you mean `sandbox`?"),
            (
                "[sandbox]\n\naccept_gap = []",
                "3: sandbox.accept_gap: unknown key `accept_gap`; did you mean `accept-gap`?",
            ),
            ("[review]\nzzz = 1", "2: review.zzz: unknown key `zzz`; the keys here are enabled, bin"),
            (
                "[commands.t]\nrun = 'a'\ntimout = 1",
                "3: commands.t.timout: unknown key `timout`; did you mean `timeout`?",
            ),
            ("\"a\\nb\" = 1", "1: a\\nb: unknown key"),
            ("[sandbox]\nnet = 'opne'", "2: sandbox.net: unknown network mode `opne` (did you mean `open`?)"),
            ("[sandbox]\nread = 5", "2: sandbox.read: found integer `5`, expected a string or a list"),
            ("[sandbox]\nread = [\n'a',\n'']", "4: sandbox.read[1]: must not be empty"),
            ("[sandbox]\ntimeout = 'soon'", "2: sandbox.timeout: `soon` is not a duration"),
            ("[sandbox]\ntimeout = -1", "2: sandbox.timeout: `-1` is not a duration"),
            ("[sandbox]\nmax-procs = 0", "2: sandbox.max-procs: found integer `0`, expected a whole"),
            ("[sandbox]\nhide = ['[']", "2: sandbox.hide[0]: `[` is not a glob"),
            ("[sandbox]\nhosts = ['https://a.example']", "2: sandbox.hosts[0]: `https://a.example` is not a host"),
            ("[sandbox]\nsecrets = ['A=b']", "2: sandbox.secrets[0]: must be a variable's name"),
            ("[sandbox]\ncapabilities = ['network']", "2: sandbox.capabilities[0]: network needs hosts"),
            ("sandbox = ['off']", "1: sandbox: found a list, expected a table"),
            ("future = 1\nversion = 2", "2: version: this Palisade reads version 1, not 2"),
            ("\n[commands.t]", "2: commands.t: needs `run` or `argv`"),
            ("[commands]\nt = 'make'", "2: commands.t: found string \"make\", expected a table"),
            ("[commands.t]\nrun = 'a'\nargv = ['a']", "1: commands.t: has both"),
            ("[commands.t]\nargv = []", "1: commands.t: `argv` must start with a program"),
            ("[commands.t]\nrun = ['a']", "2: commands.t.run: must be a string; a list of words goes in `argv`"),
            ("[commands.-t]\nrun = 'a'", "1: commands.-t: a name starts with"),
            (
                "[commands.t.args]\npositional = 'pth'",
                "2: commands.t.args.positional: unknown shape `pth` (did you mean `path`?)",
            ),
            ("[commands.t.args]\npositional.regex = '('", "2: commands.t.args.positional: the regex is not valid"),
            ("[commands.t.args]\npositional = {}", "2: commands.t.args.positional: a shape is"),
            ("[[deny]]\nid = 'a'", "1: deny[0]: missing key `program`"),
            ("[[deny]]\nid = 'a'\nprogram = 'make x'", "3: deny[0].program: must be one word"),
            (
                "[[allow]]\ncapability = 'browser'\n[[allow]]\ncapability = 'network'",
                "3: allow[1]: network needs `hosts`",
            ),
            ("[[allow]]\ncapability = 'browser'\nhosts = 'a.example'", "1: allow[0]: `hosts` has no effect"),
            ("[[allow]]\ncapability = 'command.execute'\ncommands = []", "3: allow[0].commands: the list is empty"),
            ("version = 1\nversion = 1", "2: version: not valid TOML: duplicate key"),
            ("\n[sandbox", "2: not valid TOML"),
        ],
    );
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/palisade.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, schema()).unwrap();
    }
    let current = std::fs::read_to_string(path).unwrap() == schema();
    assert!(current, "run `UPDATE_SCHEMA=1 cargo test --lib schema`");
}

#[test]
fn the_manual_names_every_key() {
    let schema: serde_json::Value = serde_json::from_str(&schema()).unwrap();
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys = tables.filter_map(|table| table["properties"].as_object()).flat_map(|keys| keys.keys());
    let page = include_str!("../../../docs/config.md");
    let (named, missing): (Vec<_>, Vec<_>) = keys.partition(|key| page.contains(&format!("`{key}`")));
    assert!(named.len() > 50 && missing.is_empty(), "{missing:?}");
}
