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
