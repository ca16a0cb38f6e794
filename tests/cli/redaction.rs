//! Secrets in output, arguments and records. The matchers' finer points have unit tests.

use std::{
    fs,
    io::{Read, Write},
    process::Stdio,
};

use crate::support::{PYTHON, Ran, Scene, made_up, on_both_hosts};

const PASS_S: &[&str] = &["--secret", "S"];

fn filtered(scene: &Scene, input: impl AsRef<[u8]>) -> Ran {
    scene.palisade(["redact"]).input(input).run().passed()
}

#[test]
fn a_secret_split_at_any_offset_is_masked() {
    let code = "
import os, time
s = os.environb[b'S']
for fd in (1, 2):
    for at in range(1, len(s)):
        os.write(fd, s[:at]); time.sleep(0.005); os.write(fd, s[at:] + b'\\n')
    os.write(fd, s)";
    on_both_hosts(|scene| {
        let ran = scene.python(PASS_S, code).env("S", made_up(24)).run().passed();
        let expected = ["[redacted]"; 24].join("\n");
        assert_eq!(ran.stdout, expected);
        ran.said(&expected);
    });
}

#[test]
fn real_encoders_hide_nothing() {
    let code = r#"
import base64, json, os, shlex, textwrap, urllib.parse
s = os.environ['S']; b = s.encode()
print(b.hex(), urllib.parse.quote(s), urllib.parse.quote_plus(s), json.dumps(s), shlex.quote(s))
for lead in range(60):
    for encode, width in (base64.b64encode, 76), (base64.urlsafe_b64encode, 64):
        text = encode(b'u' * lead + b + b'\n').decode()
        print(*textwrap.wrap(text, width, break_on_hyphens=False), sep='\n', end='\n\n')"#;
    let secret = format!("{} '\"/?>~é{}", made_up(10), made_up(10));
    let ran = Scene::new().python(PASS_S, code).env("S", secret).run().passed();
    let (escaped, encoded) = ran.stdout.split_once('\n').unwrap();
    assert_eq!(escaped, "[redacted] [redacted] [redacted] \"[redacted]\" '[redacted]'");
    assert_eq!(encoded.split_terminator("\n\n").count(), 120);
    for (index, block) in encoded.split_terminator("\n\n").enumerate() {
        let (before, after) = block.split_once("[redacted]").expect(block);
        assert!(before.trim_end().len() <= index / 2 * 4 / 3 + 3 && after.len() <= 6, "{block}");
    }
}

#[test]
fn a_multi_line_secret_is_masked_however_it_is_printed() {
    let script = r#"echo "$S"; echo $S; echo "$S" | sed 's/$/\r/'; printf '%s\\n' $S"#;
    let secret = [made_up(40), made_up(40), made_up(7)].join("\n");
    let ran = Scene::new().shell(PASS_S, script).env("S", secret).run().passed();
    assert_eq!(ran.stdout, "[redacted]\n[redacted]\n[redacted]\r\n[redacted]\\n");
}

#[test]
fn overlaps_and_colours_leave_nothing() {
    let (s, token) = (made_up(30), format!("ghp_{}", made_up(36)));
    let input = format!("{s} \x1b[31m{token} {}\x1b[0m{}", &s[..5], &s[5..20]);
    let scene = Scene::new();
    let filter = scene.palisade(["redact"]).env("A_TOKEN", &s[..20]).env("B_TOKEN", &s[12..]);
    let ran = filter.input(input).run().passed();
    assert_eq!(ran.stdout, "[redacted] \x1b[31m[redacted] [redacted]\x1b[0m");
}

#[test]
fn a_context_gives_a_secret_away() {
    let contexts = "GITHUB_TOKEN=%\n{\"password\": \"%\"}\nAuthorization: Basic %\n\
        scheme://user:%@host\n/path?access_token=%&page=2\n";
    let ran = filtered(&Scene::new(), contexts.replace('%', &made_up(24)));
    assert_eq!(ran.stdout, contexts.replace('%', "[redacted]"));
}

#[test]
fn everything_else_passes_unchanged() {
    let mut input = "test token::tests::empty\nUnexpected token: }\nmax_tokens=4096\npassword=None\n\
        9fceb02d0ae598e95dc970b74767f19372d61af8 123e4567-e89b-12d3-a456-426614174000\n\
        Cache key: linux-9fceb02d0ae5\nThe password is too short.\nicon@2x.png me@example.org\n{\n1\n"
        .repeat(500)
        .into_bytes();
    let mut rng = fastrand::Rng::with_seed(1);
    input.extend("日本語".repeat(50_000).bytes().chain((0..500_000).map(|_| rng.u8(..))));
    let json = format!("{{\n  \"private_key\": \"{}\"\n}}", made_up(40));
    let scene = Scene::new();
    let run = scene.shell(PASS_S, "cat").env("S", json).env("FOO_TOKEN", "1");
    assert!(run.input(&input).run().passed().bytes == input);
}

#[test]
fn output_does_not_wait_for_a_newline() {
    let scene = Scene::new();
    let script = "printf .; read a; printf 'Password: '; read a; head -c 3000000 /dev/zero; read a";
    let run = scene.shell(&["--secret", "S", "--timeout", "60s"], script).env("S", made_up(30));
    let mut child = run.with(|command| command.stdin(Stdio::piped())).spawn();
    // The command goes on only once its output so far has been read.
    for expected in [&b"."[..], b"Password: ", &vec![0; 3_000_000]] {
        let mut shown = vec![1; expected.len()];
        child.stdout.as_mut().unwrap().read_exact(&mut shown).unwrap();
        assert!(shown == expected);
        child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }
    Ran::of(child).passed();
}

#[test]
fn secrets_in_arguments_reach_the_command_and_no_record() {
    let (scene, secrets) = (Scene::new(), [(); 3].map(|()| made_up(16)));
    let [a, b, c] = &secrets;
    let arguments = format!("--token={a} --token {b} https://me:{c}@example.invalid/");
    let code = "import sys; print(*sys.argv[1:], file=open('got', 'w'), end=''); print(sys.argv)";
    for (options, program, exit) in [
        ("run -v --result result.json --", &[PYTHON, "-c", code][..], 0),
        ("run --json --", &[PYTHON, "-c", code], 0),
        ("run --", &["no-such-program"], 127),
        ("run --", &["git", "push"], 126),
        ("check --json --", &["git", "push"], 126),
    ] {
        let run = scene.palisade(options.split(' ')).args(program).args(arguments.split(' '));
        let ran = run.run().exited(exit);
        let log = fs::read_to_string(scene.audit_log()).unwrap();
        let records = [ran.stdout, ran.stderr, log, scene.read("result.json")].concat();
        assert!(records.contains("--token=[redacted]"));
        assert!(!secrets.iter().any(|secret| records.contains(secret)), "{records}");
    }
    assert_eq!(scene.read("got"), arguments);
}

#[test]
fn withheld_secrets_are_known_to_the_run_and_to_the_filter() {
    let (scene, secrets) = (Scene::new(), [(); 4].map(|()| made_up(16)));
    let [variable, in_url, dotenv, git] = &secrets;
    scene.write("leak", secrets.join(" "));
    scene.commit_all();
    scene.write(".env", format!("API_KEY={dotenv}\n"));
    scene.set_up(&format!("git remote add origin https://me:{git}@example.invalid/a.git"));
    for launch in [scene.shell(&[], "cat leak"), scene.palisade(["redact"]).input(scene.read("leak"))] {
        let launch = launch.env("PGPASSWORD", variable);
        let ran = launch.env("DATABASE_URL", format!("postgres://app:{in_url}@db/app")).run();
        assert_eq!(ran.passed().stdout, ["[redacted]"; 4].join(" "));
    }
}

#[test]
fn the_config_adds_patterns_and_a_bad_one_fails_closed() {
    let scene = Scene::new();
    let config = "version = 1\n[redact]\nmarker = '<X>'\nemails = true\npatterns = ['one_[0-9]+']\n\
        pattern-files = ['secret-patterns.txt', 'gitleaks.toml']\n";
    scene.write("palisade.toml", config);
    scene.write("secret-patterns.txt", "# ours\ntwo_[[:digit:]]+\n");
    scene.write("gitleaks.toml", "[[rules]]\nid = 'three'\nregex = 'three_(\\d+)'\n");
    assert_eq!(filtered(&scene, "one_1 two_2 three_3 me@example.org").stdout, "<X> <X> three_<X> <X>");

    scene.write("secret-patterns.txt", "# ours\n(two\n");
    for launch in [scene.palisade(["redact"]).input("text\n"), scene.shell(&[], "echo text")] {
        assert_eq!(launch.run().exited(125).said("secret-patterns.txt").said("line 2").stdout, "");
    }
}

#[test]
fn an_error_that_comes_before_any_run_is_masked_like_output() {
    let (scene, value) = (Scene::new(), made_up(24));
    scene.write(".env", format!("SERVICE_TOKEN={value}\n"));
    scene.write("palisade.toml", "redact.patterns = 'acme[0-9]+'\n[commands.fail]\nrun = 'false'\n");
    let is_masked = |words: &str, secret| {
        let ran = scene.typed(&words.replace('%', secret)).never_showed(secret);
        assert!(ran.code != 0 && ran.stderr.contains("[redacted]"), "{words}: {ran:?}");
    };
    for words in ["run %", "check %", "run --read /% -- true", "run fail %", "approve --session a %"] {
        is_masked(words, &value);
        is_masked(words, "acme123456");
    }
    is_masked("run --result /proc/%/result -- make -C elsewhere", &value);
    // That selects another config, so this one's patterns do not apply.
    is_masked("run --config % fail", &value);
}

#[test]
fn a_busy_stream_arrives_whole_in_order_and_masked() {
    let (scene, secret) = (Scene::new(), made_up(24));
    let log = |secret: &str| (0..200_000).map(|line| format!("\x1b[32m{line}\x1b[0m {secret}\n")).collect::<String>();
    let (file, expected) = (scene.write("log", log(&secret)), log("[redacted]"));
    let filter = scene.palisade(["redact"]).args(PASS_S).with(|command| command.stdin(fs::File::open(&file).unwrap()));
    for launch in [filter, scene.shell(PASS_S, "cat log")] {
        assert!(launch.env("S", &secret).run().passed().stdout == expected);
    }
}

#[test]
fn a_secret_is_masked_even_where_a_message_has_escaped_it() {
    let (scene, half) = (Scene::new(), made_up(12));
    scene.write("palisade.toml", "[commands.count]\nrun = 'true'\nargs = { positional = 'int' }\n");
    for gap in ['\u{a0}', '\u{200b}', '\u{1}', '\t'] {
        let secret = format!("{half}{gap}{half}");
        for words in [&["run", "count", "--"][..], &["run"]] {
            let ran = scene.palisade(words).args([&secret]).env("A_TOKEN", &secret).run();
            ran.never_showed(&half).said("[redacted]");
        }
    }
}
