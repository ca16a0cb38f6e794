//! A file that holds secrets shows as a read-only copy with stand-ins.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt};

use serde_json::{Value, json};

use crate::support::{
    PYTHON, Scene,
    guards::{mentions, reversed, state},
    installed, made_up, node_reads_env_files, on_both_hosts, on_every_scene, tool,
};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\n@\n-----END PRIVATE KEY-----\n";

/// Writes `form` with a secret in place of `%`, and returns the secret.
fn write(scene: &Scene, file: impl AsRef<std::path::Path>, form: &str) -> String {
    let secret = made_up(32);
    scene.write(file, form.replace('%', &secret));
    secret
}

/// What a command reads, which the masker cannot recognise on the way.
fn seen(scene: &Scene, options: &[&str], file: &str) -> String {
    let ran = scene.shell(options, &format!("rev {file}")).run().passed();
    ran.stdout.lines().map(|line| reversed(line) + "\n").collect()
}

#[track_caller]
fn assert_has_a_stand_in(copy: &str, form: &str, secret: &str) {
    let (before, after) = form.split_once('%').unwrap();
    assert!(copy.starts_with(before) && copy.ends_with(after), "{copy}");
    assert!(copy.len() == form.len() + secret.len() - 1 && !copy.contains(&secret[..8]), "{copy}");
}

#[test]
fn each_kind_of_credential_file_in_the_workspace_gets_stand_ins() {
    on_every_scene(|scene| {
        scene.commit_all();
        let key = KEY.replace('@', "%");
        let files = [
            (".env", "MODE=fast\nAPI_TOKEN=%\n"),
            (".env~", "API_TOKEN=%\n"),
            ("#.env#", "API_TOKEN=%\n"),
            ("api/.env.local", "ODD_NAME=%\n"),
            (".envrc", "use flake\nexport API_TOKEN=%\n"),
            ("deploy/prod.env", "DB_PASSWORD=%\n"),
            ("deploy/prod.env.bak", "DB_PASSWORD=%\n"),
            (".npmrc", "save-exact=true\n//registry.invalid/:_authToken=%\n"),
            ("infra/prod.tfvars", "region = \"west\"\ndb_password = \"%\"\n"),
            ("config/master.key", "%\n"),
            ("certs/server.pem", &key),
            ("service-account.json", "{\"project\": \"shop\", \"private_key\": \"%\"}\n"),
        ];
        let secrets = files.map(|(file, form)| write(scene, file, form));
        let all = seen(scene, &[], &files.map(|(file, _)| format!("'{file}'")).join(" "));
        let mut rest = &all[..];
        for ((file, form), secret) in files.iter().zip(&secrets) {
            let copy;
            (copy, rest) = rest.split_at(form.len() + secret.len() - 1);
            assert_has_a_stand_in(copy, form, secret);
            assert_eq!(scene.read(file), form.replace('%', secret));
        }
        scene.write("elsewhere", secrets.join("\n"));
        let ran = scene.typed("run --json --require hidden-files -- cat elsewhere").passed();
        let result = ran.json();
        assert_eq!((&*ran.stderr, result["redactions"].as_u64()), ("", Some(files.len() as u64)));
        assert!(files.iter().all(|(file, _)| mentions(&result["standIns"]["files"], file)), "{result}");
        assert_eq!(result["withheld"]["files"], json!([]));
        assert!(seen(scene, &["--unhide", ".npmrc"], ".npmrc").contains(&secrets[7]));
    });
}

#[test]
fn gits_configs_and_the_tools_settings_get_stand_ins() {
    on_every_scene(|scene| {
        scene.write("package.json", "{}");
        scene.commit_all();
        let config = scene.read(".git/config") + "[http]\n\textraheader = AUTHORIZATION: basic %\n";
        let files = [
            ("project/.git/config", &config[..]),
            ("home/.gitconfig", "[include]\npath = ~/.gitconfig-work\n[github]\ntoken = %\n"),
            ("home/.gitconfig-work", "[user]\nname = At Work\n[url \"https://%@git.invalid/\"]\ninsteadOf = work:\n"),
            ("home/.npmrc", "ignore-scripts=true\n//registry.invalid/:_authToken=%\n"),
            ("home/.config/mise/config.toml", "[env]\nAPI_TOKEN = \"%\"\n"),
            ("home/.config/pip/pip.conf", "[global]\nindex-url = https://me:%@packages.invalid/simple\n"),
            ("home/.virtualenvs/other/bin/postactivate", "export API_TOKEN=%\n"),
            ("home/tools/.env", "API_TOKEN=%\n"),
        ];
        let secrets = files.map(|(file, form)| write(scene, scene.root.join(file), form));
        let log = write(scene, scene.home.join(".npm/_logs/debug.log"), "argv --token=%\n");
        let run = |script: &str| scene.shell(&[], script).env("PATH", scene.path_with("tools")).run();
        for ((file, form), secret) in files.iter().zip(&secrets) {
            let copy = run(&format!("rev ../{file}")).passed().stdout;
            assert_has_a_stand_in(&copy.lines().map(|line| reversed(line) + "\n").collect::<String>(), form, secret);
        }
        run("rev ~/.npm/_logs/debug.log").never_showed(&reversed(&log)).failed();
        let ran = run("git config user.name && git status --short && git config http.extraheader").passed();
        assert_eq!(ran.printed("At Work\nAUTHORIZATION: basic palisade").stderr, "");
    });
}

#[test]
fn npm_keeps_its_settings_with_or_without_a_login() {
    on_both_hosts(|scene| {
        let Some(npm) = tool("npm/node_modules/npm") else { return };
        let npm = scene.install(&npm, ".local/lib/node_modules/npm").join("bin/npm-cli.js");
        for login in ["", "//registry.invalid/:_authToken=%\n"] {
            write(
                scene,
                scene.home.join(".npmrc"),
                &format!("ignore-scripts=true\nregistry=https://registry.invalid/\n{login}"),
            );
            let ran = scene.palisade(["run", "--", "node"]).args([&npm]).args([
                "config",
                "get",
                "ignore-scripts",
                "registry",
            ]);
            assert_eq!(ran.run().passed().stdout, "ignore-scripts=true\nregistry=https://registry.invalid/\n");
        }
    });
}

#[test]
fn a_copy_is_a_regular_file_to_every_tool() {
    if !node_reads_env_files() {
        return;
    }
    on_every_scene(|scene| {
        let secret = write(scene, ".env", "MODE=fast\nAPI_TOKEN=%\n");
        scene.write("Makefile", "include .env\nall:\n\t@echo $(MODE)\n");
        scene.write("a.test.js", "require('node:test')('passes', () => {})\n");
        scene.set_up("chmod 640 .env; touch -d 2020-02-02 .env; ln -s .env settings");
        let before = scene.workspace.join(".env").metadata().unwrap();
        let agrees = "import os, shutil, sys
for name in '.env', 'settings':
    assert os.path.samestat(os.stat(name), os.fstat(os.open(name, os.O_RDONLY)))
assert os.path.samestat(os.lstat('.env'), os.stat('.env', dir_fd=os.open('.', os.O_RDONLY)))
assert os.readlink(f'/proc/self/fd/{os.open(\".env\", os.O_RDONLY)}') == os.path.abspath('.env')
shutil.copytree('.', os.environ['TMPDIR'] + '/tree')";
        let script = format!(
            r#"set -e; export TMPDIR=$(mktemp -d)
            stat -c '%F %s %h %a %Y %U' .env; grep -r MODE= .; make; {PYTHON} -c "$0"
            cp -r . $TMPDIR/copy; cp settings $TMPDIR/one; cmp .env $TMPDIR/copy/.env; cmp .env $TMPDIR/one
            tar cf $TMPDIR/all.tar .; tar xOf $TMPDIR/all.tar ./.env | cmp - .env
            node --env-file .env -p process.env.MODE; node --test > $TMPDIR/report; find $TMPDIR -delete"#
        );
        let bare = scene.program(["sh", "-c", &script, agrees]).run().passed();
        let ran = scene.shell(&[], &script).args([agrees]).run().passed();
        assert_eq!((ran.stdout, ran.stderr), (bare.stdout, String::new()));
        for change in ["echo A=1 >> .env", "chmod 600 .env", "mv .env moved", "unlink .env", "test -w .env"] {
            scene.shell(&[], change).run().failed();
        }
        scene.shell(&[], "ln .env other; rev other; rev /proc/self/cwd/.env").run().never_showed(&reversed(&secret));
        let after = scene.workspace.join(".env").metadata().unwrap();
        assert_eq!(
            (after.ino(), after.ctime(), after.ctime_nsec()),
            (before.ino(), before.ctime(), before.ctime_nsec())
        );
    });
}

#[test]
fn a_watcher_of_the_copy_is_not_woken_by_other_files() {
    on_both_hosts(|scene| {
        write(scene, ".env", "API_TOKEN=%\n");
        let watch = "fs.watch('.env', () => console.log('woken')); fs.writeFileSync('/dev/null', 'x');
            fs.watch('other', () => process.exit(0)); fs.writeFileSync('other', 'x')";
        scene.write("other", "");
        assert_eq!(scene.palisade(["run", "--", "node", "-e", watch]).run().passed().stdout, "");
    });
}

#[test]
fn a_file_with_no_secret_is_shown_as_it_is() {
    on_both_hosts(|scene| {
        let text = format!("PORT=8080\nVITE_API_KEY={}\n", made_up(32));
        scene.write(".env", &text);
        let ran = scene.shell(&["--json"], "cp .env built.js && echo A=1 >> .env").run().passed();
        assert_eq!((scene.read("built.js"), scene.read(".env")), (text.clone(), text + "A=1\n"));
        assert_eq!((&*ran.stderr, state(&ran.json(), "hidden-files")), ("", "not-requested"));
    });
}

#[test]
fn secret_gives_one_real_value_from_a_file() {
    on_both_hosts(|scene| {
        let (password, key) = (made_up(16), made_up(32));
        scene.write(
            ".env",
            format!("DB_PASS={password}\nDATABASE_URL=postgres://me:${{DB_PASS}}@db/app\nSIGNING_KEY={key}\n"),
        );
        let copy = seen(scene, &["--secret", "DATABASE_URL"], ".env");
        assert!(copy.contains(&password) && !copy.contains(&key), "{copy}");
        let ran =
            scene.shell(&["--secret", "SIGNING_KEY"], "echo $SIGNING_KEY; echo $SIGNING_KEY | rev").run().passed();
        assert_eq!((ran.stdout, ran.stderr), (format!("[redacted]\n{}\n", reversed(&key)), String::new()));
    });
}

#[test]
fn a_config_cannot_show_a_credential_file_without_trust() {
    on_both_hosts(|scene| {
        let secret = write(scene, ".npmrc", "//registry.invalid/:_authToken=%\n");
        scene.write("palisade.toml", "sandbox.read = ['.npmrc']\n");
        assert!(!seen(scene, &[], ".npmrc").contains(&secret));
        assert!(seen(scene, &["--read", ".npmrc"], ".npmrc").contains(&secret));
    });
}

#[test]
fn what_cannot_be_copied_is_hidden_whole_and_named() {
    on_both_hosts(|scene| {
        let secret = made_up(24);
        let line = format!("API_TOKEN={secret}\n");
        let utf16: Vec<_> = format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (file, content, cause) in [
            (".env", utf16, "not UTF-8"),
            (".env.big", (line.clone() + &format!("{:999}\n", "A=1").repeat(1100)).into_bytes(), "over 1 MiB"),
            ("auth.json", format!("{{\"token\": {secret}}}").into_bytes(), "line 1 is not valid JSON"),
        ] {
            scene.write(file, content);
            let ran = scene.shell(&["--json"], &format!("cat {file}")).run().failed().never_showed(&secret);
            let ran = ran.said(cause).said(&format!("--unhide {file}"));
            assert!(mentions(&ran.json()["withheld"]["files"], file));
            scene.shell(&["--unhide", file], &format!("cat {file} > /dev/null")).run().passed();
        }
    });
}

#[test]
fn files_past_the_limit_are_hidden_and_the_shallowest_are_not() {
    let scene = Scene::new();
    write(&scene, "prod.env", "MODE=fast\nAPI_TOKEN=%\n");
    scene.set_up("mkdir many; cd many; for number in $(seq 2020); do echo A=1 > $number.env; done");
    let ran = scene.shell(&[], "cat prod.env many/*.env 2>/dev/null | wc -l").run().passed();
    // The limit counts files, and the first has two lines.
    assert_eq!(ran.said("over 2,000 such files").said("more files are hidden whole").stdout.trim(), "2001");
}

#[test]
fn a_key_that_a_run_made_is_its_own() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let key = |secret: &str| KEY.replace('@', secret);
        let (own, users, passed) = (made_up(64), made_up(64), made_up(64));
        scene.write("draft", key(&own));
        assert_eq!(scene.shell(&[], "cp draft own.pem").run().passed().stderr, "");
        assert_eq!(seen(scene, &[], "own.pem"), key(&own));
        scene.shell(&[], "mv own.pem moved.pem").run().passed();
        assert_eq!(seen(scene, &[], "moved.pem"), key(&own));

        let running = scene.pause_between(&["--accept-difference", "lost-guard"], "true", "true");
        scene.write("users.pem", key(&users));
        scene.resume(running).passed();
        scene.shell(&[], "touch users.pem; : >> users.pem").run();
        scene.shell(&["--unhide", "users.pem"], "cp users.pem copy.pem").run().exited(126).said("secret-written");
        scene.shell(&["--secret", "KEY"], "echo $KEY > passed.key").env("KEY", &passed).run().exited(126);
        scene.write("moved.pem", key(&users));
        let all = seen(scene, &[], "users.pem copy.pem moved.pem passed.key");
        assert!(!all.contains(&users) && !all.contains(&passed), "{all}");
    });
}

#[test]
fn a_tracked_key_a_packages_key_and_a_certificate_are_public() {
    on_both_hosts(|scene| {
        let key = KEY.replace('@', "%");
        let fixture = write(scene, "tests/key.pem", &key);
        assert!(seen(scene, &[], "tests/key.pem").contains(&fixture));
        scene.commit_all();
        let certificate = write(scene, "ca.pem", &key.replace("PRIVATE KEY", "CERTIFICATE"));
        let packaged = write(scene, "env/lib/python3/site-packages/p/key.pem", &key);
        let all = seen(scene, &[], "tests/key.pem ca.pem env/lib/python3/site-packages/p/key.pem");
        assert!([&fixture, &certificate, &packaged].iter().all(|value| all.contains(*value)), "{all}");
        scene.write("copy", &fixture);
        for pattern in ["*.pem", "tests/"] {
            scene.shell(&["--hide", pattern], "cat copy").run().passed().never_showed(&fixture);
        }
    });
}

#[test]
fn making_git_track_a_file_does_not_show_it() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let secret = write(scene, "prod.env", "API_TOKEN=%\n");
        let plant = "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),prod.env";
        scene.shell(&["--capability", "git.mutate"], plant).run().passed().said("git came to track");
        assert!(!seen(scene, &[], "prod.env").contains(&secret));
        scene
            .shell(&["--capability", "git.mutate"], "git commit -qam all && git show HEAD:prod.env")
            .run()
            .passed()
            .never_showed("API_TOKEN");
        scene.set_up("rm -r ~/.local/state/palisade/holds");
        assert!(seen(scene, &[], "prod.env").contains(&secret));
    });
}

#[test]
fn git_never_stages_a_copy() {
    on_both_hosts(|scene| {
        scene.write(".gitignore", "/.env\n");
        scene.commit_all();
        write(scene, ".env", "API_TOKEN=%\n");
        write(scene, "a b/prod.env", "API_TOKEN=%\n");
        scene.write("new", "");
        let git = |script| scene.shell(&["--capability", "git.mutate"], script).run();
        git("git add -A").passed().said("git will pass over");
        git("git add -f .env").exited(128).said(".env holds secrets");
        git("git update-index --add 'a b/prod.env'").exited(128).said("prod.env holds secrets");
        assert_eq!(scene.set_up("git ls-files").stdout, ".gitignore\nnew\n");
    });
}

#[test]
fn a_worktrees_link_to_the_main_checkouts_file_works() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let form = "MODE=fast\nAPI_TOKEN=%\n";
        let secret = write(scene, ".env", form);
        scene.set_up("git worktree add -q ../outside/tree && ln -s $PWD/.env ../outside/tree/.env");
        let seen = |options: &[&str]| {
            let ran = scene.shell(options, "rev .env").cwd("../outside/tree").run().passed();
            assert_eq!(ran.stderr, "");
            ran.stdout.lines().map(|line| reversed(line) + "\n").collect::<String>()
        };
        assert_has_a_stand_in(&seen(&[]), form, &secret);
        for options in [["--unhide", ".env"], ["--secret", "API_TOKEN"]] {
            assert_eq!(seen(&options), form.replace('%', &secret));
        }
    });
}

#[test]
fn a_planted_link_neither_hides_nor_reveals_its_target() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let readme = format!("Set\nEXAMPLE_ID={}\n", made_up(24));
        scene.write("README", &readme);
        let outside = scene.outside.join(".env");
        write(scene, &outside, "WORDS=private plans\nAPI_TOKEN=%\n");
        scene
            .shell(&[], "ln -s README .env.x && ln -s README x.pem && ln -s $0 .env.y")
            .args([&outside])
            .run()
            .passed();
        assert_eq!(seen(scene, &["--hide", "*.pem"], "README"), readme);
        scene.set_up("ln -s ../outside/.env .env");
        for options in [&[][..], &["--unhide", ".env*"]] {
            let ran = scene.shell(options, "cat .env.y .env").run().failed().never_showed("private plans");
            ran.said(&format!("if you made that link, add --read {}", outside.display()));
        }
        let secret = write(scene, "config/development", "API_TOKEN=%\n");
        scene.set_up("ln -sf config/development .env");
        assert!(!seen(scene, &[], ".env config/development").contains(&secret));
    });
}

#[test]
fn git_reads_an_index_that_the_host_has_replaced_beside_a_covered_config() {
    on_both_hosts(|scene| {
        scene.commit_all();
        scene.set_up(&format!("git config http.extraheader 'AUTHORIZATION: basic {}'", made_up(32)));
        let running = scene.pause_between(&[], "true", "git ls-files");
        scene.set_up("touch added && git add added");
        assert_eq!(scene.resume(running).passed().json()["stdout"], "added\n");
    });
}

#[test]
fn the_real_loaders_read_the_same_plain_values_and_no_secret() {
    on_both_hosts(|scene| {
        let Some(libraries) = tool("loaders").filter(|_| installed("node")) else { return };
        let libraries = scene.install(&libraries, "loaders").display().to_string();
        scene.write("loaders.py", include_str!("../fixtures/loaders.py"));
        scene.commit_all();
        let seed = u8::from(scene.host.has_namespaces()).to_string();
        let pieces = scene.program([PYTHON, "loaders.py", &libraries, "write", &seed]).run().passed().json();
        let read = [PYTHON, "loaders.py", &libraries, "read"];
        let bare = scene.program(read).run().passed();
        let ran = scene.palisade(["run", "--redact", "off", "--read", &libraries, "--"]).args(read).run().passed();
        let mut pieces = pieces.as_array().unwrap().iter().map(|piece| piece.as_str().unwrap());
        assert!(pieces.clone().filter(|piece| bare.stdout.contains(piece)).count() > 500);
        assert_eq!(pieces.find(|piece| ran.stdout.contains(piece)), None);
        let plain = |read: Value| {
            let mut read: BTreeMap<String, BTreeMap<String, Value>> = serde_json::from_value(read).unwrap();
            read.values_mut().for_each(|values| values.retain(|name, _| name.to_lowercase().contains("plain")));
            read
        };
        assert_eq!(plain(ran.json()), plain(bare.json()));
    });
}

#[test]
fn a_bundle_of_certificates_is_shown_as_it_is() {
    let scene = Scene::new();
    let body = made_up(64);
    let serial = "# Issuer: CN=SZAFIR ROOT CA2 O=Krajowa Izba Rozliczeniowa S.A.\n# Serial: 41578283867086692638256921589707938090";
    scene.write("cacert.pem", format!("{serial}\n-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"));
    let result = scene.typed("run --json -- cat cacert.pem").passed().json();
    assert_eq!(result["stdout"], scene.read("cacert.pem"));
    assert_eq!(result["standIns"]["files"], serde_json::json!([]));
}
