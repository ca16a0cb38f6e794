//! The protected-branch rule, for pushes that do not name their branch. Git's own dry run is the reference.

use serde_json::json;

use crate::support::Scene;

/// On `main`, with a remote beside it that has `main` and `topic`, and a second checkout on `other`.
fn repository() -> Scene {
    let scene = Scene::new();
    scene.write("sub/file", "");
    scene.commit_all();
    scene.set_up(
        "git init -q --bare ../outside/remote && git remote add origin ../outside/remote && git branch topic
         git push -qu origin main topic && git branch --track follower origin/main -q
         git worktree add -q -b other ../outside/other && git branch release/1 && git tag v1",
    );
    scene
}

fn is_refused(scene: &Scene, run: &str) -> bool {
    scene.write("palisade.toml", format!("[commands.it]\nrun = {}\n", json!(run)));
    let checked = scene.typed("check --json --allow-unsafe git-push it").json();
    assert!(checked["rule"].is_null() || checked["rule"] == "git-push-protected", "{run}: {checked}");
    checked["rule"].is_string()
}

#[test]
fn a_push_is_refused_just_where_git_would_send_it_to_a_protected_branch() {
    let scene = repository();
    let pushes = [
        "git push",
        "git push -u origin HEAD",
        "git push origin @",
        "git push origin HEAD:topic",
        "git push origin follower",
        "git push --tags",
        "git -c push.default=matching push origin",
    ];
    let mut refusals = 0;
    for set_up in [
        "git switch -q main",
        "git switch -q topic",
        "git switch -q --detach",
        "git switch -q follower && git config --global push.default upstream",
        "git switch -q release/1 && git config push.default current",
        "git switch -q topic && git config remote.origin.push HEAD:refs/heads/master",
    ] {
        scene.set_up(set_up);
        for push in pushes {
            let dry_run = scene.set_up(&format!("{push} --dry-run --porcelain || true")).stdout;
            let is_protected =
                ["main", "master", "release/"].iter().any(|it| dry_run.contains(&format!(":refs/heads/{it}")));
            assert_eq!(is_refused(&scene, push), is_protected, "{set_up}; {push}: {dry_run}");
            refusals += usize::from(is_protected);
        }
    }
    assert!(refusals > 12);
}

#[test]
fn earlier_steps_and_options_say_which_checkout_and_branch_is_meant() {
    let scene = repository();
    for (run, refused) in [
        ("cd sub && git push", true),
        ("doppler run -- git push origin HEAD", true),
        ("git checkout sub/file && git push", true),
        ("git checkout topic -- sub && git push", true),
        ("git push --dry-run", false),
        ("git checkout -b new && git push -u origin HEAD", false),
        ("git switch -c new main && git push -u origin HEAD", false),
        ("git switch topic && git switch - && git push", true),
        ("git -C ../outside/other push origin HEAD", false),
        ("env -C ../outside/other git push origin HEAD", false),
        ("cd ../outside/other && git push origin HEAD", false),
        ("cd ../outside/other && git checkout develop && git push", true),
        ("cd ../outside/other && git branch -M master && git push origin HEAD", true),
        ("cd ../outside/other && git --git-dir ../../project/.git push", true),
        ("cd ../outside/other && GIT_DIR=../../project/.git git push", true),
        ("git clone ../outside/remote new && cd new && git push", true),
        ("git clone ../outside/remote new && cd new && git push origin topic", false),
    ] {
        assert_eq!(is_refused(&scene, run), refused, "{run}");
    }
    let script = "git push origin \"$(git branch --show-current)\"";
    scene
        .palisade(["check", "--allow-unsafe=git-push", "--", "sh", "-c", script])
        .run()
        .exited(126)
        .printed("goes to main");
    scene.typed("check --allow-unsafe git-push,git-push-protected -- git push").passed();

    scene.write("palisade.toml", "[sandbox]\nallow-unsafe = ['git-push']\n");
    scene.typed("trust").passed();
    let event = json!({ "tool_name": "Bash", "tool_input": { "command": "git push -u $REMOTE HEAD" } }).to_string();
    scene.palisade(["hook"]).input(&event).run().printed("\"deny\"").printed("goes to main");
    scene.set_up("git switch -q topic");
    scene.palisade(["hook"]).input(&event).run().passed().printed("updatedInput").never_showed("deny");
}
