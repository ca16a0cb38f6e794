//! Verdicts for every capability.

use std::os::unix::fs::symlink;

use super::*;

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| item.to_string()).collect()
}

fn verdict(rules: &[CapabilityRule], capability: Capability, scope: &Scope) -> Result<(), Refusal> {
    decide(rules, Source::UserConfig, capability, scope, Path::new("/ws"))
}

fn full_scope() -> Scope {
    Scope {
        command: Some("make".into()),
        paths: vec!["out/a".into()],
        hosts: strings(&["api.example.com"]),
        secrets: strings(&["KEY"]),
        tool: None,
    }
}

fn full_rule(capability: Capability) -> CapabilityRule {
    CapabilityRule {
        paths: vec!["out".into()],
        hosts: vec!["api.example.com".parse().unwrap()],
        secrets: strings(&["key"]),
        ..capability.into()
    }
}

#[test]
fn only_a_rule_of_its_own_and_a_trusted_source_allow_a_capability() {
    let all: Vec<_> = Capability::ALL.iter().copied().map(full_rule).collect();
    for &capability in Capability::ALL {
        let others: Vec<_> = all.iter().filter(|rule| rule.capability != capability).cloned().collect();
        let by_default = verdict(&others, capability, &full_scope()).is_ok();
        assert_eq!(by_default, capability == Capability::CommandExecute, "{capability}");
        for &source in Source::ALL {
            let decision = decide(&all, source, capability, &full_scope(), Path::new("/ws"));
            assert_eq!(decision.is_ok(), source.is_trusted(), "{capability} {source}");
        }
    }
}

#[test]
fn a_scoped_capability_needs_a_scope_on_both_sides() {
    use Capability::*;
    for capability in [FsRead, FsWrite, ArtifactPersist, Network, SecretEnv] {
        assert!(verdict(&[capability.into()], capability, &full_scope()).is_err());
        assert!(verdict(&[full_rule(capability)], capability, &Scope::default()).is_err());
    }
    assert!(verdict(&[], CommandExecute, &Scope::default()).is_err());
    assert!(verdict(&[Browser.into()], Browser, &Scope::default()).is_ok());
}

#[test]
fn command_rules_are_word_prefixes_of_each_step() {
    let commands = strings(&["echo a", "npm test", "cd web && make lint", "CI=1 jest", "$(x)"]);
    let rules = [CapabilityRule { commands, ..Capability::CommandExecute.into() }];
    for (command, allowed) in [
        ("echo a", true),
        ("  echo  'a' b", true),
        ("echo a && npm test -- -u | echo a", true),
        ("cd web && make lint V=1; echo a", true),
        ("CI=1 jest --ci", true),
        ("echo ab", false),
        ("echo 'a b'", false),
        ("echo", false),
        ("./echo a", false),
        ("echo a && other", false),
        ("echo a || other", false),
        ("echo a | other", false),
        ("echo a\nother", false),
        ("other; echo a", false),
        ("echo a $(other)", false),
        ("NODE_OPTIONS=x npm test", false),
        ("cd web && npm test", false),
        ("cd web || make lint", false),
        ("make lint", false),
        ("jest", false),
    ] {
        let scope = Scope { command: Some(command.into()), ..Scope::default() };
        assert_eq!(verdict(&rules, Capability::CommandExecute, &scope).is_ok(), allowed, "{command}");
    }
}

#[test]
fn paths_count_by_where_they_lead() {
    let temp = tempfile::tempdir().unwrap();
    let workspace = temp.path().join("ws");
    std::fs::create_dir_all(workspace.join("out")).unwrap();
    for (link, target) in [("out/gone", "../../absent"), ("out/loop", "loop"), ("in", "out"), ("planted", "..")] {
        symlink(target, workspace.join(link)).unwrap();
    }
    let paths = vec!["out".into(), "planted".into()];
    let rules = [CapabilityRule { paths, ..Capability::FsWrite.into() }];
    for (path, allowed) in [
        ("out", true),
        ("out/new/file", true),
        ("in/file", true),
        ("outer", false),
        ("out/../src", false),
        ("out/gone", false),
        ("out/gone/file", false),
        ("out/loop", false),
        ("planted/file", false),
    ] {
        let scope = Scope { paths: vec!["out/ok".into(), path.into()], ..Scope::default() };
        let decision = decide(&rules, Source::CliFlag, Capability::FsWrite, &scope, &workspace);
        assert_eq!(decision.is_ok(), allowed, "{path}");
    }
}

#[test]
fn hosts_match_exactly() {
    for (host, allowed) in [
        ("API.example.com", true),
        ("http://api.example.com/v1?q", true),
        ("example.com", false),
        ("api.example.com.example.org", false),
        ("https://user:word@api.example.com", false),
        ("ftp://api.example.com", false),
    ] {
        let scope = Scope { hosts: strings(&[host]), ..Scope::default() };
        let decision = verdict(&[full_rule(Capability::Network)], Capability::Network, &scope);
        assert_eq!(decision.is_ok(), allowed, "{host}");
    }
}

#[test]
fn rules_become_grants() {
    use Capability::*;
    let rules = [
        full_rule(FsWrite),
        full_rule(Network),
        full_rule(ArtifactPersist),
        CapabilityRule { secrets: strings(&["path", "Not_Set_Anywhere"]), ..SecretEnv.into() },
        CapabilityRule { commands: strings(&["npm ci"]), ..PackageInstall.into() },
        GitMutate.into(),
        CommandExecute.into(),
    ];
    let expected = Grants {
        write: vec!["/ws/out".into()],
        hosts: full_rule(Network).hosts,
        secrets: strings(&["PATH", "Not_Set_Anywhere"]),
        capabilities: vec![GitMutate],
        ..Grants::default()
    };
    assert_eq!(grants(&rules, Path::new("/ws")), expected);
}
