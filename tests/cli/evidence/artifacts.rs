//! A real secret stays out of what a run leaves.

use serde_json::json;

use crate::support::{PYTHON, Scene, made_up, on_both_hosts};

const WRITE_REPORTS: &str = r#"
import json, os, xml.etree.ElementTree as tree
secret = os.environ["API_TOKEN"]
suite = tree.Element("testsuite")
tree.SubElement(suite, "testcase", name=secret).text = f"token {secret} was sent"
for name in ["junit.xml", "any-name.xml"]:
    tree.ElementTree(suite).write(name)
json.dump({"token": secret}, open("report.json", "w"))
print(f"got {secret}.", file=open("server.log", "w"))
"#;

#[test]
fn reports_and_logs_are_masked_and_stay_valid() {
    on_both_hosts(|scene| {
        let (start, end) = (made_up(12), made_up(12));
        let secret = format!("{start}<&\"{end}");
        scene
            .python(&["--secret", "API_TOKEN"], WRITE_REPORTS)
            .env("API_TOKEN", &secret)
            .run()
            .passed()
            .said("masked a secret in");
        scene.set_up("cat *.xml *.json *.log").never_showed(&start).never_showed(&end).printed("got [redacted].");
        let read = "import json, xml.etree.ElementTree as t; print(t.parse('junit.xml').getroot()[0].text, json.load(open('report.json')))";
        scene.program([PYTHON, "-c", read]).run().passed().printed("token [redacted] was sent {'token': '[redacted]'}");
        scene.program([PYTHON, "-c", WRITE_REPORTS]).env("API_TOKEN", &secret).run().passed();
        assert!(scene.read("junit.xml").contains(&end));
    });
}

#[test]
fn any_other_file_is_a_difference_and_is_left_as_it_is() {
    on_both_hosts(|scene| {
        let secret = made_up(32);
        scene.write(".env", format!("API_TOKEN={secret}\n"));
        for (options, script, file) in [
            ("--secret=API_TOKEN", "echo $API_TOKEN > bundle.js", "bundle.js"),
            ("--secret=API_TOKEN", "printf '\\0%s' $API_TOKEN > binary.log", "binary.log"),
            ("--unhide=.env", "cp .env copy", "copy"),
        ] {
            let result = scene.shell(&["--json", options], script).run().exited(126).json();
            let expected =
                json!([{ "kind": "secret-written", "target": scene.workspace.join(file), "suggestion": null }]);
            assert_eq!(result["differences"], expected);
            assert!(scene.read(file).contains(&secret));
            scene.shell(&[options, "--accept-difference", "secret-written"], script).run().passed();
        }
        scene.shell(&["--secret", "API_TOKEN"], "cat copy > /dev/null; echo plain > new").run().passed();
    });
}

#[test]
fn an_ordinary_word_is_not_looked_for() {
    let scene = Scene::new();
    scene
        .shell(&["--secret", "PGPASSWORD"], "echo image: postgres > a.yml")
        .env("PGPASSWORD", "postgres")
        .run()
        .passed();
}

/// Each script writes `$API_TOKEN` where a plain read does not find it, and the file that holds it then.
const OUT_OF_SIGHT: [(&str, &str); 8] = [
    ("printenv API_TOKEN > f; chmod 0 f", "f"),
    ("mkdir -p a/b; printenv API_TOKEN > a/b/f; chmod 0 a/b/f a/b a", "a/b/f"),
    ("mkdir c; printenv API_TOKEN > c/f; chmod 400 c", "c/f"),
    ("printenv API_TOKEN > old/f; chmod 0 old", "old/f"),
    ("(seq 99999; printenv API_TOKEN) | gzip > f.gz", "f.gz"),
    ("(seq 99; printenv API_TOKEN) > /tmp/t; python3 -m zipfile -c trace.zip /etc/passwd /tmp/t", "trace.zip"),
    ("(printenv API_TOKEN; seq 99999) | gzip | head -c 9999 > cut.gz", "cut.gz"),
    ("truncate -s 200G sparse; printenv API_TOKEN >> sparse; truncate -s 400G sparse", "sparse"),
];

#[test]
fn a_locked_packed_or_sparse_file_is_searched_for_secrets_and_stand_ins() {
    on_both_hosts(|scene| {
        let secret = made_up(32);
        for (script, file) in OUT_OF_SIGHT {
            let modes =
                format!("stat -c %a {}; chmod -R u+rwX .; rm -rf *; mkdir old", file.split('/').next().unwrap());
            scene.set_up("mkdir -p old");
            scene.program(["sh", "-c", &script.replace("/tmp/t", "t")]).env("API_TOKEN", "x").run().passed();
            let outside = scene.set_up(&modes).stdout;
            for (option, kind) in [("--secret=API_TOKEN", "secret-written"), ("--timeout=60s", "stand-in-written")] {
                let result =
                    scene.shell(&["--json", option], script).env("API_TOKEN", &secret).run().exited(126).json();
                let found = &result["differences"][0];
                assert_eq!((&found["kind"], &found["target"]), (&json!(kind), &json!(scene.workspace.join(file))));
                assert_eq!(scene.set_up(&modes).stdout, outside, "{script}");
            }
            let harmless = script.replace("API_TOKEN", "HOME");
            scene.shell(&["--secret=API_TOKEN"], &harmless).env("API_TOKEN", &secret).run().passed();
            scene.set_up(&modes);
        }
    });
}

#[test]
fn wide_text_is_searched_and_what_cannot_be_searched_counts_as_holding_a_secret() {
    on_both_hosts(|scene| {
        let run = |script| scene.python(&["--secret=API_TOKEN"], script).env("API_TOKEN", made_up(32)).run();
        run("import os; open('wide.log', 'w', encoding='utf-16').write(os.environ['API_TOKEN'])")
            .exited(126)
            .said("wide.log");
        run("open('wide.log', 'w', encoding='utf-16').write('plain')").passed();
        run("import os\nfor _ in range(25): os.mkdir('d' * 200); os.chdir('d' * 200)\nopen('f', 'w')")
            .exited(126)
            .said("cannot search");
        scene.set_up("rm -r ddd*");
    });
}
