//! A guard does what it says or is an error, a policy holds whatever asks, and deciding changes nothing.

use crate::support::{
    Scene,
    guards::{reversed, state},
    made_up, on_both_hosts,
};

#[test]
fn a_glob_hides_its_file_however_it_is_spelled() {
    on_both_hosts(|scene| {
        let (outside, secret) = (scene.outside.to_str().unwrap(), made_up(20));
        let (inner, outer) = (scene.write("srv/f", &secret), scene.write(scene.outside.join(".credentials"), &secret));
        let wild = format!("{outside}/.cred*");
        for (glob, file) in [
            ("/srv", &inner),
            ("srv/f ", &inner),
            ("./srv//f", &inner),
            (&wild, &outer),
            ("../outside/.credentials", &outer),
        ] {
            let read = |options: &[&str]| scene.shell(options, r#"rev "$0"; true"#).args([file]).run().passed();
            read(&["--read", outside]).printed(&reversed(&secret));
            let ran = read(&["--json", "--read", outside, "--require", "hidden-files", "--hide", glob]);
            assert_eq!(state(&ran.never_showed(&reversed(&secret)).json(), "hidden-files"), "enforced", "{glob}");
        }
    });
}

#[test]
fn a_system_directorys_name_protects_the_workspaces() {
    on_both_hosts(|scene| {
        scene.write("lib/f", "old");
        scene.shell(&["--protect", "/lib"], "echo new > lib/f").run().failed();
        assert_eq!(scene.read("lib/f"), "old");
        scene.shell(&[], "echo new > lib/f").run().passed();
    });
}

#[test]
fn a_glob_that_would_match_nothing_by_mistake_is_an_error() {
    let scene = Scene::new();
    for (glob, cause) in
        [(r"secrets\key", "backslash"), ("key # mine", "comment"), ("!key", "exception"), ("..", "no file")]
    {
        for flag in ["--hide", "--protect", "--unhide"] {
            scene.shell(&[flag, glob], "true").run().exited(125).said(cause);
        }
    }
}

#[test]
fn a_pattern_with_a_comment_after_it_masks() {
    let (scene, word) = (Scene::new(), "acme-12345678");
    scene.write("patterns.txt", "acme-[0-9]{8}  # our tokens\n");
    scene.shell(&[], "echo $0").args([word]).run().printed(word);
    scene.write("palisade.toml", "[redact]\npattern-files = ['patterns.txt']\n");
    scene.shell(&[], "echo $0").args([word]).run().passed().never_showed(word);
}

#[test]
fn a_profile_file_cannot_get_round_a_policy() {
    on_both_hosts(|scene| {
        let (vault, secret) = (scene.outside.join("vault"), made_up(20));
        let (file, vault) = (scene.write(vault.join("inner/f"), &secret), vault.display());
        let write = |name, text: String| scene.write(scene.outside.join(name), text).to_str().unwrap().to_owned();
        let grant = |access| write(access, format!("[[grant]]\nwhy = 'a test'\n{access} = ['{vault}/inner']\n"));
        for (access, key, script) in [("read", "hide", r#"cat "$0""#), ("write", "protect", r#"echo >> "$0""#)] {
            let (profile, policy) = (grant(access), write("policy.toml", format!("[sandbox]\n{key} = ['{vault}']\n")));
            let run = |options: &[&str]| scene.shell(options, script).args([&file]).run();
            run(&["--profile", &profile]).passed();
            run(&["--profile", &profile, "--policy", &policy]).exited(126).said("in the profile");
        }

        let profile = write("set.toml", "[[set]]\nwhy = 'a test'\nenv = { COPY = '${PLANS}' }\n".into());
        let policy = write("policy.toml", "[sandbox]\nwithhold = ['PLANS']\n".into());
        let run = |options: &[&str]| scene.shell(options, "echo $COPY").env("PLANS", "attack at dawn").run().passed();
        run(&["--profile", &profile]).printed("dawn");
        run(&["--profile", &profile, "--policy", &policy]).never_showed("dawn");
    });
}

#[test]
fn an_argument_does_not_change_the_sandbox() {
    on_both_hosts(|scene| {
        let sandbox_for = |word| {
            let checked = scene.palisade(["check", "--json", "--", "echo", word]).run().passed().json();
            let boundary = &checked["boundary"];
            [&checked["sandbox"], &boundary["env"], &boundary["profiles"], &boundary["read"]].map(Clone::clone)
        };
        // The first run makes the private cache.
        scene.shell(&[], "true").run().passed();
        for word in ["/usr/bin/palisade", "curl", "npm", "cargo", "sh", "publish"] {
            assert_eq!(sandbox_for(word), sandbox_for("hello"), "{word}");
        }
    });
}

#[test]
fn a_check_and_a_refused_run_make_no_directory() {
    on_both_hosts(|scene| {
        scene.commit_all();
        scene.set_up("rm -r .git/hooks");
        let listing = || scene.set_up("find ~ . -type d -not -path '*/.local*' | sort").stdout;
        let (before, wide) = (listing(), "--install --profile node --capability git.mutate --write ~/.config/tool");
        scene.typed(&format!("check {wide} -- true")).passed();
        assert!(!scene.home.join(".local").exists());
        scene.typed(&format!("run {wide} -- git push")).exited(126);
        assert_eq!(listing(), before);
        scene.typed(&format!("run {wide} -- true")).passed();
        assert!(scene.home.join(".config/tool").is_dir());
    });
}

#[test]
fn a_planted_link_on_a_granted_path_is_logged() {
    let scene = Scene::new();
    scene.set_up("ln -s ../outside out");
    scene.typed("run --write out -- true").exited(125).said("through a link");
    assert_eq!(scene.phases(), ["requested", "completed"]);
    assert!(scene.last_record()["reason"].as_str().unwrap().contains("through a link"));
}

#[test]
fn a_glob_over_the_limit_is_refused_and_not_cut() {
    let scene = Scene::new();
    // Each level lists twenty times as many directories as the one before.
    scene.set_up("mkdir d && for name in $(seq 20); do ln -s . d/$name; done");
    scene.write("palisade.toml", "[commands.few]\nrun = 'ls -d d/*/*'\n[commands.many]\nrun = 'ls -d d/*/*/*/*/x*'\n");
    scene.typed("run few").passed().printed("d/20/20");
    scene.typed("run many").exited(126).said("over 100,000 directories");
}
