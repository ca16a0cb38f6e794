//! Which file is found, and with which workspace.

use std::path::Path;

use super::Search;

/// Searches from `cwd` among made-up files, and gives `FILE in WORKSPACE`.
fn find(cwd: &str, git: Option<&str>, files: &[&str], explicit: Option<&str>, variable: Option<&str>) -> String {
    let search = Search {
        cwd: Path::new(cwd),
        git_root: git.map(Path::new),
        home: Some("/h/me".into()),
        correctless: variable.map(Into::into),
    };
    match search.run(explicit.map(Path::new), |path| files.iter().any(|file| path == Path::new(file))) {
        Ok(Some(found)) => format!("{} in {}", found.path.display(), found.workspace.display()),
        Ok(None) => "none".into(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn the_search_ends_at_the_git_root_and_prefers_our_own_file() {
    let correctless = "/r/a/.correctless/config/workflow-config.json";
    let table: &[(&[&str], &str)] = &[
        (&["/r/palisade.toml", "/r/a/palisade.toml"], "/r/a/palisade.toml in /r/a"),
        (&["/r/palisade.toml", "/r/a/b/codedecay.config.yml"], "/r/palisade.toml in /r"),
        (&["/r/codedecay.config.yml", "/r/.codedecay/config.json", correctless], "/r/.codedecay/config.json in /r"),
        (&[correctless], &format!("{correctless} in /r/a")),
        (&["/palisade.toml"], "none"),
    ];
    for (files, expected) in table {
        assert_eq!(find("/r/a/b", Some("/r"), files, None, None), *expected);
    }
    assert_eq!(find("/r/a/b", Some("/r/a"), &["/r/palisade.toml"], None, None), "none");
    for cwd in ["/h/me", "/h/me/project"] {
        assert_eq!(find(cwd, Some("/h/me"), &["/h/me/palisade.toml"], None, None), "none");
    }
}

#[test]
fn outside_git_the_search_ends_at_a_shared_directory() {
    use std::os::unix::fs::PermissionsExt;
    let temp = tempfile::tempdir().unwrap();
    let (cwd, file) = (temp.path().join("sub"), temp.path().join("palisade.toml"));
    let found = || find(cwd.to_str().unwrap(), None, &[file.to_str().unwrap()], None, None) != "none";
    assert!(found());
    std::fs::set_permissions(temp.path(), PermissionsExt::from_mode(0o777)).unwrap();
    assert!(!found());
}

#[test]
fn a_named_file_moves_the_workspace_only_if_it_has_a_usual_name() {
    let files = ["/r/ci/strict.toml", "/s/.codedecay/config.yml", "/h/me/palisade.toml", "/e/c.json"];
    let named = |explicit, variable| find("/r/a", Some("/r"), &files, explicit, variable);
    assert_eq!(named(Some("../ci/strict.toml"), None), "/r/ci/strict.toml in /r");
    assert_eq!(named(Some(files[1]), None), "/s/.codedecay/config.yml in /s");
    assert_eq!(named(Some(files[2]), None), "/h/me/palisade.toml in /r");
    assert_eq!(named(None, Some("/e/c.json")), "/e/c.json in /r");
    assert!(named(Some("absent.toml"), None).contains("no such file; check --config"));
    assert!(named(None, Some("absent.json")).contains("check CORRECTLESS_CONFIG"));
    assert!(find("/h/me", None, &files, Some(files[2]), None).contains("cannot be a workspace"));
}
