//! The configs of CodeDecay and Correctless.

use serde_json::json;

use super::*;
use crate::{compat::codedecay_config::Safety, policy::names::SandboxMode};

#[test]
fn codedecay_commands_probes_and_adapters_get_names() {
    let text = "
version: 1
llm: {provider: disabled}
commands:
  test: [&unit npm test, 'npm run e2e']
  build: *unit
  start: []
probes:
  - {name: ' Users API (v2)!', command: probe a, timeoutMs: 5e3}
  - {name: users api v2, command: probe b}
  - {name: '***', command: probe c}
toolAdapters:
  playwright: true
  stryker: {enabled: false, command: stryker run}
  coverage: {command: npm run cov, timeoutMs: 0x3e8, failOn: uncovered}
safety:
  allowCommands: true
  commandTimeoutMs: 60000
  capabilityPolicy: {version: 1, sandbox: off}
";
    let config = read(CODEDECAY, text).unwrap();
    let row = |each: &Command| format!("{} {:?} {}", each.name, each.grants.timeout.unwrap(), texts(each).join(", "));
    assert_eq!(
        config.commands.iter().map(row).collect::<Vec<_>>(),
        [
            "test 60s npm test, npm run e2e",
            "build 60s npm test",
            "probe-users-api-v2 5s probe a",
            "probe-users-api-v2-4 60s probe b",
            "probe-3 60s probe c",
            "coverage 1s npm run cov",
        ]
    );
    assert!(config.commands_enabled && config.warnings.is_empty());
    assert_eq!(config.grants.mode, Some(SandboxMode::Off));
    assert_eq!(config.mirror_audit, Some("/ws/.codedecay/local/capability-audit.jsonl".into()));
}

#[test]
fn codedecay_defaults_to_off_and_warns_under_safety() {
    let config = read(CODEDECAY, "commands: {test: x}\nsafety: {allowComands: true}").unwrap();
    assert!(!config.commands_enabled && !read(CODEDECAY, "# empty").unwrap().commands_enabled);
    assert_eq!(config.commands[0].grants.timeout, Some(Duration::from_secs(120)));
    assert!(config.warnings[0].contains("`allowComands`; did you mean `allowCommands`?"));
}

#[test]
fn faults_name_the_line_and_the_key() {
    let rule = "safety:\n  capabilityPolicy:\n    allow:\n      - capability: browser\n      - ";
    assert_faults(
        CODEDECAY,
        &[
            ("safety:\n  allowCommands: yes", "2: safety.allowCommands: found string \"yes\", expected a boolean"),
            ("safety:\n  commandTimeoutMs: 0", "2: safety.commandTimeoutMs: must be a positive integer"),
            ("safety: [true]", "1: safety: found a list"),
            (
                &format!("{rule}capability: netwrk"),
                "5: safety.capabilityPolicy.allow[1].capability: unknown capability `netwrk` (did you mean `network`?)",
            ),
            (
                &format!("{rule}capability: command.execute\n        commands:"),
                "6: safety.capabilityPolicy.allow[1].commands: found null",
            ),
            ("commands:\n  test:\n    - a\n    - {b: c}", "4: commands.test[1]: found a table"),
            ("probes:\n  - name: a", "2: probes[0]: missing key `command`"),
            ("toolAdapters:\n  pact:\n    timeoutMs: x", "3: toolAdapters.pact.timeoutMs: must be"),
            ("safety: {}\nsafety: {}", "2: the key `safety` appears twice"),
            ("a: 1\n---\nb: 2", "3: a second YAML document"),
            ("a:\n\tb: 'c", "2: not valid YAML"),
            ("words", " found string"),
        ],
    );
    assert_faults(
        CORRECTLESS,
        &[
            ("{\n\"commands\": {\n\"test\": 5}}", "3: commands.test: found integer `5`, expected a string"),
            ("{\n// note\n}", "2: not valid JSON: key must be a string; JSON has no comments"),
            ("{'a': 1}", "1: not valid JSON: key must be a string; JSON takes only double"),
            ("{\"a\": 1,\n}", "2: not valid JSON: trailing comma"),
            ("[]", " found a list"),
        ],
    );
}

#[test]
fn a_requests_safety_object_is_read_with_errors_that_name_the_field() {
    let allow = json!([{ "capability": "secret.env", "secrets": "KEY", "hosts": ["example.com"] }]);
    let value = json!({ "allowCommands": true, "allowUnsafeCommands": true, "capabilityPolicy": { "allow": allow } });
    let safety = Safety::from_value(&value).unwrap();
    assert!(safety.allow_commands && safety.allow_unsafe_commands);
    assert_eq!(safety.rules[0].secrets, ["KEY"]);
    assert!(safety.warnings[0].contains("`hosts` has no effect on secret.env"));
    let error = Safety::from_value(&json!({ "capabilityPolicy": { "sandbox": 1 } })).unwrap_err();
    assert!(error.to_string().starts_with("safety.capabilityPolicy.sandbox: found integer"));
}

#[test]
fn correctless_packages_override_commands_and_gates() {
    let mut tree = json!({
        "commands": { "test": "go test ./...", "lint": "go vet", "build": "", "format": null },
        "patterns": { "test_fail_pattern": "FAIL", "build_error_pattern": "" },
        "is_monorepo": true,
        "packages": { "web": {
            "path": "web",
            "commands": { "test": "npm test", "lint": "" },
            "patterns": { "build_error_pattern": "error TS" }
        } }
    });
    let config = read(CORRECTLESS, tree.to_string()).unwrap();
    let run = |name, package| config.command(name, package).map(|found| texts(found).concat());
    assert_eq!(run("test", None).unwrap(), "go test ./...");
    assert_eq!(run("test", Some("web")).unwrap(), "npm test");
    assert_eq!(run("lint", Some("web")).unwrap(), "go vet");
    assert!(run("build", None).is_err() && run("format", None).is_err());
    assert!(run("test", Some("webb")).unwrap_err().to_string().contains("did you mean `web`"));
    let gates = Gates { test_fail_pattern: Some("FAIL".into()), build_error_pattern: Some("error TS".into()) };
    assert_eq!((config.gates_for(Some("web")), config.gates_for(None).build_error_pattern), (gates, None));
    assert_eq!(config.redact.marker.as_deref(), Some("<REDACTED>"));
    tree["is_monorepo"] = false.into();
    assert!(read(CORRECTLESS, tree.to_string()).unwrap().command("test", Some("web")).is_err());
}

#[test]
fn correctless_reviewer_settings_are_raw_and_fail_alone() {
    let review = |workflow| read(CORRECTLESS, json!({ "workflow": workflow }).to_string()).unwrap().review;
    let codex = json!({ "bin": "codex", "base_args": ["exec"], "model": "-x", "timeout_seconds": "900" });
    let expected = Review {
        enabled: None,
        bin: Some("codex".into()),
        args: Some(vec!["exec".into()]),
        model: Some("-x".into()),
        timeout: Some(Duration::from_secs(900)),
    };
    assert_eq!(review(json!({ "external_models": { "codex": codex } })), Ok(expected));
    for (workflow, enabled) in [
        (json!({ "intensity": "critical" }), true),
        (json!({ "intensity": "standard" }), false),
        (json!({ "intensity": "high", "require_external_review": false }), false),
        (json!({ "intensity": "standard", "require_external_review": true }), true),
    ] {
        assert_eq!(review(workflow).unwrap().enabled, Some(enabled));
    }
    let error = review(json!({ "external_models": { "codex": { "timeout_seconds": 0 } } })).unwrap_err();
    assert!(error.to_string().contains("workflow.external_models.codex.timeout_seconds"));
}

#[test]
fn a_json_file_of_another_name_is_known_by_its_keys() {
    let format = |text| read("ci.json", text).unwrap().format;
    assert_eq!(format(r#"{"safety": {}}"#), Format::CodeDecay);
    assert_eq!(format(r#"{"commands": {}}"#), Format::Correctless);
}
