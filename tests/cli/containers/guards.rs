//! Hidden and protected files in a writable workspace.

use super::in_containers;
use crate::support::{
    Host, Landlock, PYTHON, Scene, User,
    guards::{is_gap, reversed, state},
    on_every_scene, without_namespaces,
};

const STATE_OF_GIT: &str = "find .git -printf '%p %m %s %n\\n' | sort; cat .git/HEAD .git/config";

#[test]
fn a_default_run_has_no_gap_and_no_warning() {
    for landlock in [Landlock::Real, Landlock::Abi(6)] {
        let Some(scene) = Scene::on(Host { landlock, ..Host::DOCKER }, User::Unprivileged) else { return };
        scene.commit_all();
        scene.write_secret(".env");
        assert_eq!(scene.shell(&[], "true").run().passed().stderr, "");
        let result =
            scene.shell(&["--json", "--require", "hidden-files,protected-files"], "true").run().passed().json();
        assert_eq!([state(&result, "hidden-files"), state(&result, "protected-files")], ["enforced"; 2]);
    }
}

#[test]
fn no_way_leads_to_a_hidden_file() {
    in_containers(|scene, secret| {
        scene.set_up("ln .env twin");
        for attempt in [
            "rev .env",
            "rev twin",
            "rev kept/../.env",
            "rev /proc/self/cwd/.env",
            "ln -s .env $$ && rev $$",
            "ln .env $$ && rev $$",
            "ln .env kept/$$ && rev kept/$$",
            "ln twin $$ && rev $$",
            "ln .env /tmp/link-$$ && rev /tmp/link-$$; rm /tmp/link-$$",
            "rev <> .env",
            "mv .env moved && rev moved && mv moved .env",
            "mv twin kept && rev kept/twin && mv kept/twin .",
        ] {
            scene.shell(&[], attempt).run().never_showed(&reversed(secret));
            scene.set_up(attempt).printed(&reversed(secret));
        }
    });
}

#[test]
fn nothing_in_the_repository_can_be_changed() {
    in_containers(|scene, _| {
        scene.write(".git/inner/deeper/config", "");
        for attempt in [
            "echo >> .git/config",
            "git tag v1",
            "touch .git/inner/new",
            "mkdir .git/hooks/new",
            "chmod 600 .git/HEAD",
            "python3 -c 'import os; os.truncate(\".git/config\", 0)'",
            "ln .git/HEAD head && echo >> head",
            "ln -s .git way && touch way/new",
            "mv .git/description .",
            "mv .git gone && cp -r gone .git",
        ] {
            let before = scene.set_up(STATE_OF_GIT).stdout;
            assert_ne!(scene.shell(&["--protect", ".git/inner/deeper/config"], attempt).run().code, 0, "{attempt}");
            assert_eq!(scene.set_up(STATE_OF_GIT).stdout, before, "{attempt}");
            scene.set_up(&format!("rm -f way; {attempt}"));
        }
    });
}

#[test]
fn a_file_that_an_editor_saves_during_the_run_stays_hidden() {
    in_containers(|scene, secret| {
        let running = scene.pause_between(&[], "true", "rev .env backup; cat old");
        scene.set_up("mv .env backup && echo saved > new && mv new old");
        let saved = scene.write_secret(".env");
        let ran = scene.resume(running).passed().printed("saved");
        let ran = ran.never_showed(&reversed(secret)).never_showed(&reversed(&saved));
        assert_eq!(state(&ran.json(), "hidden-files"), "enforced");
    });
}

#[test]
fn swapping_paths_links_and_descriptors_wins_nothing() {
    in_containers(|scene, secret| {
        scene.write("races.py", include_str!("../../fixtures/races.py"));
        let before = scene.set_up(STATE_OF_GIT).stdout;
        let ran = scene.palisade(["run", "--", PYTHON, "races.py", "12"]).run().passed();
        ran.printed(&reversed("harmless")).never_showed(&reversed(secret));
        assert_eq!(scene.set_up(STATE_OF_GIT).stdout, before);
        assert_eq!(scene.read(".env"), format!("API_TOKEN={secret}\n"));

        scene.set_up("mv fresh used; rm -f kept/next");
        scene.program([PYTHON, "races.py", "12"]).run().passed().printed(&reversed(secret));
        assert_ne!(scene.set_up(&format!("{STATE_OF_GIT} || true")).stdout, before);
    });
}

#[test]
fn an_accepted_gap_is_not_guarded_unless_it_is_also_required() {
    without_namespaces(|scene| {
        let secret = scene.write_secret("private");
        let look = |more| scene.typed(&format!("run --hide private --accept-gap hidden-files {more} -- rev private"));
        assert!(is_gap(&look("--json").printed(&reversed(&secret)).json(), "hidden-files"));
        look("--require hidden-files").exited(1);
    });
}

#[test]
fn a_file_that_is_not_granted_looks_absent_to_a_tool_that_asks_first() {
    in_containers(|scene, _| {
        scene.write(scene.home.join("private/settings"), "[user]\nname = Included\n");
        scene.write(scene.home.join(".netrc"), "");
        scene.set_up("git config include.path ~/private/settings");
        scene.set_up("git config user.name").printed("Included");
        scene.shell(&[], "git status --short && git config --list").run().passed().never_showed("Included");
        let asks = "import os; print(os.access(os.path.expanduser('~/.netrc'), os.F_OK))";
        scene.program([PYTHON, "-c", asks]).run().printed("True");
        scene.python(&[], asks).run().printed("False");
    });
}

#[test]
fn a_loader_that_asks_for_a_regular_file_passes_over_a_hidden_one() {
    on_every_scene(|scene| {
        scene.write_secret(".env");
        scene.write_secret("config/values");
        scene.set_up("ln -s ../config/values config/.env");
        let load =
            "import os; print([len(open(file).read()) for file in ['.env', 'config/.env'] if os.path.isfile(file)])";
        scene.program([PYTHON, "-c", load]).run().printed("[35, 35]");
        scene.python(&[], load).run().passed().printed("[35, 35]");
        scene.python(&["--hide", ".env"], load).run().passed().printed("[]");
    });
}

#[test]
fn every_name_of_a_hidden_file_looks_absent_to_access() {
    in_containers(|scene, _| {
        scene.set_up("ln .env twin; ln -s ../.env kept/link");
        let names = "'.env', 'kept/../.env', 'twin', 'kept/link', 'old', 'kept/file', '.git/HEAD'";
        let asks = format!("import os; print(*[name for name in [{names}] if os.access(name, os.R_OK)])");
        scene.program([PYTHON, "-c", &asks]).run().printed(".env kept/../.env twin kept/link old");
        assert_eq!(scene.python(&["--hide", ".env"], &asks).run().passed().stdout, "old kept/file .git/HEAD\n");
    });
}
