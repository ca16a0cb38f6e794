//! What must hold for any input. The targets in `fuzz/` call these; a panic is a finding.

use std::{ffi::OsString, path::Path};

use crate::policy::{
    Refusal,
    allowlist::{Allowlist, Shape},
    denylist, glob,
    hosts::{self, Barred, Destination, HostRule},
    syntax,
};

/// The `run` string parser, globs, the denylist and the allowlist.
pub fn command(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let one_line = |refusal: Refusal| assert!(!refusal.reason().contains(char::is_control));
    denylist::check_shell_text(&text, &[], &[]).unwrap_or_else(one_line);
    let script = match syntax::parse(&text) {
        Ok(script) => script,
        Err(refusal) => return one_line(refusal),
    };
    // A printed command is the same command, unless a quoted CR now meets a newline.
    if !text.contains('\r') {
        assert_eq!(syntax::parse(&script.to_string()).as_ref(), Ok(&script));
    }
    for step in script.steps() {
        let argv = step.argv();
        if denylist::check(&argv, &[], &[]).is_err_and(|refusal| refusal.rule != "limit") {
            assert!(denylist::check_shell_text(&crate::base::text::quote(&argv), &[], &[]).is_err());
        }
        admits_only_listed_flags(&argv[1..]);
        for word in &step.words {
            let mut list = |dir: &Path| (dir.iter().count() < 3).then(|| vec!["a".into(), ".b".into()]);
            assert!(!glob::expand(word, &mut list).is_empty());
        }
    }
}

fn admits_only_listed_flags(args: &[OsString]) {
    let options = [("--jobs", Shape::Int), ("--file", Shape::Path), ("--tag", Shape::Name)];
    let allowlist = Allowlist {
        flags: vec!["-q".to_owned()],
        options: options.map(|(name, shape)| (name.to_owned(), shape)).into(),
        positional: Some(Shape::Text),
    };
    let workspace = Path::new("/nonexistent");
    if allowlist.admit(args, workspace, workspace).is_ok() {
        for arg in args.iter().map(|arg| arg.to_string_lossy()).filter(|arg| arg.starts_with('-')) {
            let name = arg.split('=').next().unwrap_or_default();
            assert!(arg == "-q" || allowlist.options.contains_key(name));
        }
    }
}

/// Host rules, URLs and the flags that refusals suggest.
pub fn hosts(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    assert!(hosts::check_url(&[], &text).is_err());
    if let Some(question) = crate::base::dns::Question::parse(data) {
        assert!(question.reply(&crate::base::dns::Answer::Address([198, 18, 0, 1].into())).len() <= 512);
    }
    if let Ok(rule) = text.parse::<HostRule>() {
        assert_eq!(rule.to_string().parse(), Ok(rule));
    }
    let Some(to) = Destination::parse(&text, 443) else { return };
    let barred = hosts::check_name(&[], &to).expect_err("nothing is granted");
    if let Some(flag) = barred.denial(&to).suggestion {
        assert_eq!(barred, Barred::NotGranted);
        let script = syntax::parse(&format!("palisade {flag}")).expect("safe to paste");
        let words: Vec<_> = script.steps().flat_map(|step| &step.words).collect();
        assert!(words.len() == 3 && words[2].glob.is_none());
        let rule = words[2].text.to_string_lossy().parse().expect("a valid rule");
        assert_eq!(hosts::check_name(&[rule], &to), Ok(()));
    }
}

/// The audit log's readers, and its writer after any damage.
pub fn audit(data: &[u8]) {
    use crate::{
        audit::{Details, Log, Phase, Trail, history, new_id, verify},
        policy::names::{Capability, Source},
    };

    let dir = tempfile::tempdir().expect("a temp directory");
    let path = dir.path().join("log");
    std::fs::write(&path, data).expect("a writable file");
    let log = Log::open(&path, dir.path()).expect("any content opens");
    let redactor = crate::redact::Redactor::with_defaults(Default::default());
    let (id, command) = (new_id(), String::from_utf8_lossy(data));
    let mut trail = Trail::new(log, id.clone(), Capability::CommandExecute, Source::Agent, &command, redactor);
    trail.record(Phase::Denied, "", Details::default()).expect("damage stops no run");
    let hash = [trail.last_hash().expect("a hash").to_owned()];
    let found = verify(&path, &hash, false).expect("any content reads");
    assert_eq!(found.anchors, hash);
    assert!(found.scan.iter().all(|finding| finding.to_string().contains("line")));
    assert_eq!(history(&[path], |run| run.run_id == id, None).expect("it reads").runs.len(), 1);
}

/// The filter for GitHub's workflow commands.
pub fn workflow_commands(data: &[u8]) {
    let mut filter = crate::commands::ci::Commands::default();
    let output: Vec<u8> = data.chunks(3).flat_map(|piece| filter.push(piece)).collect();
    assert_eq!(output, crate::commands::ci::Commands::default().push(data));
    for line in String::from_utf8_lossy(&output).split(['\r', '\n']) {
        let name = line.trim_start().strip_prefix("::").and_then(|rest| rest.split([' ', ':']).next());
        let only_shows =
            |name: &str| ["group", "endgroup", "error", "warning", "notice"].contains(&&*name.to_lowercase());
        assert!(name.is_none_or(only_shows) && !line.contains("##["));
    }
}

/// The readers of `palisade.toml`, of CodeDecay's YAML and JSON, and of Correctless's JSON.
pub fn config(data: &[u8]) {
    use crate::{compat::formats::parse, config::Located};

    for name in ["palisade.toml", "codedecay.config.yml", "codedecay.config.json", "workflow-config.json"] {
        let located = Located { path: name.into(), workspace: "/nonexistent".into() };
        let lines = match parse(&located, data) {
            Err(error) => vec![error.to_string()],
            Ok(config) => {
                for command in &config.commands {
                    let found = config.command(&command.name, None).expect("its own name");
                    assert!(!command.runs.is_empty() && found.runs == command.runs);
                }
                config.warnings
            }
        };
        for line in lines {
            assert!(line.starts_with(name) && !line.contains(char::is_control));
        }
    }
}

/// The reviewer's reply, from the parse gate to the fence.
pub fn findings(data: &[u8]) {
    use crate::{
        commands::review::findings::{self, Finding, MAX_FIELD_BYTES, MAX_FINDINGS},
        redact::Redactor,
    };

    static REDACTOR: std::sync::LazyLock<Redactor> =
        std::sync::LazyLock::new(|| Redactor::with_defaults(Default::default()));
    // Once as the whole reply, and once as the fields of one that passes the gate.
    let text = String::from_utf8_lossy(data);
    let item = |part: &str| serde_json::json!({ "id": part, "severity": "low", "title": "t", "description": part });
    let built = serde_json::json!({ "findings": text.split('|').map(item).collect::<Vec<_>>() });
    for reply in [data, built.to_string().as_bytes()] {
        let Ok((all, _)) = findings::parse(reply, &REDACTOR) else { continue };
        let ids: std::collections::BTreeSet<_> = all.iter().map(|finding| &finding.id).collect();
        assert!(ids.len() == all.len() && all.len() <= MAX_FINDINGS);
        assert!(ids.iter().all(|id| id.strip_prefix("EXT-").is_some_and(|n| n.parse::<u32>().is_ok())));
        for field in all.iter().flat_map(|it| [&it.title, &it.category, &it.location, &it.description]) {
            assert!(field.len() <= MAX_FIELD_BYTES && !field.contains(crate::base::text::is_invisible));
        }
        let lines: String = all.iter().map(Finding::line).collect();
        let fenced = findings::fenced(&lines).expect("a nonce").to_ascii_lowercase();
        let counts = ["\n", "untrusted_", "nonce=", "trusted framing"].map(|it| fenced.matches(it).count());
        assert_eq!(counts, [all.len() + 3, 2, 3, 1]);
    }
}

#[cfg(feature = "tls")]
pub use crate::proxy::fuzzing::inspection;
pub use crate::redact::fuzzing::{copies, redact};

/// The request of `palisade exec`, profile files and their variables, durations and sizes.
pub fn requests(data: &[u8]) {
    use crate::{compat::json_request, config::units, toolchain::profile};
    let _ = (json_request::parse(data), profile::Profile::parse("fuzzed.toml", data));
    let text = String::from_utf8_lossy(data);
    let _ = (units::parse_duration(&text), units::parse_size(&text));
    let expanded = crate::toolchain::template::expand(&text, &|_| None);
    assert!(text.contains("${") || text.starts_with('~') || expanded == Some(text.as_ref().into()));
}

/// What a repository's own files are read with: git's config and index, and `#!` lines.
pub fn repository(data: &[u8]) {
    use crate::{
        base::{files::is_dotenv, git_config::parse, programs},
        scan::git::{Index, Repository},
    };
    assert!(parse(data).iter().flatten().all(|entry| !entry.key.is_empty() && !entry.key.contains('\0')));
    assert!(programs::interpreter(data).all(|word| !word.is_empty()));
    let repository = Repository { root: "/w".into(), git_dir: "/w/.git".into(), common_dir: "/w/.git".into() };
    for version in 2..=4 {
        let bytes = [b"DIRC\0\0\0", &[version][..], data].concat();
        let Ok(index) = Index::parse(&repository, &bytes, &|_| Ok(bytes.clone())) else { continue };
        assert!(index.tracked_named(is_dotenv).iter().all(|file| file.starts_with("/w")));
    }
}

/// Signed statements, and the summaries and reports that tests are counted from.
pub fn evidence(data: &[u8]) {
    use crate::{
        audit::evidence::{Key, Summaries, count_junit, read_bundle, sealed},
        base::stream::OutputStream,
    };

    let state = tempfile::tempdir().expect("a temp directory");
    let key = Key::find(state.path(), None).expect("a key");
    assert!(read_bundle("f".as_ref(), data, &[key.public()]).is_err());
    let _ = (read_bundle("f".as_ref(), sealed(data, &key).as_bytes(), &[key.public()]), count_junit(data));
    let mut summaries = Summaries::default();
    data.chunks(5).for_each(|piece| summaries.push(OutputStream::Stdout, piece));
    let _ = summaries.finish();
}

/// The rules for a command's requests to a container engine.
pub fn containers(data: &[u8]) {
    crate::containers::fuzzing::check(data);
}
