//! A copy of a file holds none of its secrets, and every other byte.

use super::*;
use crate::redact::{Document, Format, Source, StandIns, Vouched, dotenv};

fn try_read(name: &str, text: &[u8]) -> crate::base::error::Result<Document> {
    let format = if name == "gitconfig" { Format::GitConfig } else { Format::of(name.as_ref()) };
    Document::read(format, text.into(), &|_| Vouched::No)
}

pub(super) fn read(name: &str, text: &str) -> Document {
    try_read(name, text.as_bytes()).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn copy_of(document: &Document) -> Vec<u8> {
    let copy = StandIns::new("/w".as_ref()).replace(&Source::Variable, "", &document.text, &document.secrets);
    copy.unwrap_or_else(|| document.text.clone())
}

/// `%` stands for a secret that looks random, and `~` for one that a person chose.
#[rustfmt::skip]
const FILES: &[(&str, &str)] = &[
    (".env", "# Settings\n\nexport MODE=fast # why\nPASSWORD = \"~\"\nURL='redis://:~@cache/0'\nID: %\nEMPTY=\nPASSED_ON\n"),
    (".env", "PASSWORD=\u{201c}~\u{201d}\n$env:API_TOKEN = \"~\"\nGREETING=\u{2018}hi\u{2019}\n"),
    (".env", "# OLD_PASSWORD=~\n# the key was %\n# Password: ask the team\nPATH=\"$HOME\"/bin\n"),
    (".env", "export A=1 API_TOKEN=~ B=2\nset -a\nMOTTO=\"two\nlines\"\nLATER := %\n"),
    (".env", "WORD=~\nDB_PASSWORD=${WORD}\n"),
    (".env", "PASSWORD=~\nLOGIN=admin/~\n"),
    (".env~", "~\n"),
    ("#.env#", "API_TOKEN=~"),
    (".env.local.php", "<?php\nreturn array (\n  'APP_ENV' => 'prod',\n  'APP_SECRET' => '~',\n);\n"),
    (".envrc", "use flake\n# it's fine\nif true; then export API_TOKEN=~; fi\nPATH_add ./bin\nID=% ./run --password ~\n"),
    (".npmrc", "registry=https://r.example/\n//r.example/:_authToken=~\nalways-auth=true\n; was %\nignore-scripts=true\n"),
    (".yarnrc", "registry \"https://r.example\"\n\"//r.example/:_password\" \"~\"\n"),
    ("pip.conf", "[global]\nindex-url = https://me:~@r.example/simple\nextra-index-url =\n    https://me:%@s.example/?a=b\n"),
    (".pypirc", "[main]\nusername: __token__\npassword: ~\n"),
    (".netrc", "machine a8f3k2x9q7w1z5m4.example\n  login me\n  password ~\n"),
    (".pgpass", "# host:port\nlocalhost:5432:*:me:~\n"),
    ("a.tfvars", "region = \"eu-west-1\"\ndb = { user = \"me\", password = \"~\" }\nsecrets = {\n  }\ntoken = <<EOT\n~\nEOT\n"),
    ("gitconfig", "[user]\n\tname = Me\n\tsigningkey = 4F1C9A7BE03D5C28\n[branch \"fix-a8f3k2x9q7w1z5m4\"]\n\tmerge = refs/heads/fix-a8f3k2x9q7w1z5m4\n\
        [remote \"origin\"]\n\turl = https://me:~@a.example/a.git\n[http \"https://a.example/\"]\n\textraheader = AUTHORIZATION: basic %\n\
        [url \"https://%@b.example/\"]\n\tinsteadOf = https://b.example/\n[credential]\n\thelper = \"!f() { echo password=~; }; f\"\n\
        [alias]\n\tlg = log --pretty=format:'Cred-h-Creset -C(yellow)' --graph\n"),
    ("secrets.toml", "# é\nmode = 'fast'\nwhen = 2024-01-01T00:00:00Z\n[db]\npassword = \"\"\"~\"\"\" # was %\nhosts = [\"a\", '%']\ntokens = [ '~' ]\nsecret = { source = 'vault' }\n[passwords]\nme = \"~\"\n"),
    ("secrets.yml", "# é東京\ndefault: &default\n  name: \"é\" # note\n  password: '~' # note\n  token: |\n    ~\n  empty:\n  list: [a, %]\nother: *default\nenv:\n- name: PASSWORD\n  value: ~\n"),
    (".bundle/config", "---\nBUNDLE_PATH: \"vendor/bundle\"\nBUNDLE_GEMS__EXAMPLE__COM: \"~\"\n"),
    ("auth.json", "{\n  // a note\n  \"auths\": {\"r.example\": {\"auth\": \"~\"}},\n  \"ids\": [\"%\", 1, null],\n  \"token\": null,\n}\n"),
    ("settings.xml", "<?xml version=\"1.0\"?>\n<!-- % -->\n<settings><server><id>é</id><password>\n ~\n</password></server></settings>"),
    ("NuGet.Config", "<configuration><add key=\"Username\" value=\"me\"/><add key=\"ClearTextPassword\" value=\"~\"/></configuration>"),
    ("master.key", "~\n"),
    ("id_rsa.pub", "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIa8f3k2x9q7w1z5m4 me@host\n"),
];

#[test]
fn each_format_loses_its_secrets_and_nothing_else_however_it_is_saved() {
    let (random, chosen) = (made_up(1, 24), "sunshine7");
    let mut wrong = Vec::new();
    for (name, clean) in FILES {
        let name = name.replace(".env~", ".env.bak");
        for form in [clean.to_string(), clean.replace('\n', "\r\n"), format!("\u{feff}{clean}")] {
            let document = read(&name, &form.replace('%', &random).replace('~', chosen));
            let mut found = document.text.clone();
            for (at, byte) in copy_of(&document).into_iter().enumerate() {
                if document.secrets.iter().any(|secret| secret.place.contains(&at)) {
                    found[at] = b'#';
                } else {
                    assert_eq!(byte, found[at]);
                }
            }
            let found = String::from_utf8_lossy(&found).into_owned();
            if found != form.replace('%', &"#".repeat(random.len())).replace('~', &"#".repeat(chosen.len())) {
                wrong.push(format!("{name}: {found:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_line_that_is_not_understood_is_secret() {
    for line in ["KEY='tulip'daisy' # c", "KEY=\"tulip daisy", "tulip daisy", "KEY tulip=daisy", "=tulip daisy"] {
        let copy = String::from_utf8(copy_of(&read(".env", &format!("A=1\n{line}\nB=2\n")))).unwrap();
        assert!(copy.starts_with("A=1\n") && copy.ends_with("\nB=2\n"), "{copy}");
        assert!(!copy.contains("tulip") && !copy.contains("daisy"), "{copy}");
    }
}

#[test]
fn a_key_keeps_its_armour_and_its_lines_wherever_it_stands() {
    let (key, certificate) = (key_block("PRIVATE KEY", "\n"), key_block("CERTIFICATE", "\n"));
    let line = key.lines().nth(1).unwrap();
    assert!(read("ca.pem", &certificate).secrets.is_empty());
    for (name, text) in [
        ("server.pem", key.clone()),
        (".env", format!("A=\"{key}\"\nB=1\n")),
        (".env", format!("PRIVATE_KEY={key}\nB=1\n")),
        ("credentials.json", serde_json::json!({ "private_key": key }).to_string()),
        ("secrets.yml", format!("key: |\n  {}", key.replace('\n', "\n  "))),
    ] {
        let copy = String::from_utf8(copy_of(&read(name, &text))).unwrap();
        let frame = |text: &str| text.replace(|it: char| it.is_ascii_alphanumeric() || "+/".contains(it), "x");
        assert!(!copy.contains(&line[8..24]) && copy.contains("-----END PRIVATE KEY-----"), "{copy}");
        assert_eq!(frame(&copy), frame(&text));
        read(name, &copy);
    }
}

#[test]
fn what_cannot_be_understood_is_refused_without_being_quoted() {
    let utf16: Vec<_> = "\u{feff}A=tulip".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, text) in [
        (".env", &utf16[..]),
        ("auth.json", b"{\"a\": tulip}"),
        ("auth.json", b"{\"a\": \"tulip\""),
        ("secrets.toml", b"a = tulip"),
        ("secrets.yml", b"a: [tulip"),
        ("settings.xml", b"<a tulip>"),
    ] {
        let reason = try_read(name, text).err().unwrap().to_string();
        assert!(!reason.contains("tulip"), "{reason}");
    }
}

#[test]
fn the_real_value_comes_with_those_that_it_refers_to() {
    let document = read(".env", "DB_PASS=sunshine7\nURL=postgres://me:${DB_PASS}@db\nAPI_TOKEN=moonlight8\n");
    let left = document.secrets_apart_from(&["URL".into()]);
    assert_eq!(Vec::from_iter(left.iter().map(|secret| &secret.name)), ["API_TOKEN"]);
}

/// Whatever is around a password, no loader finds a piece of it in the copy.
#[test]
fn no_loader_reads_a_secret_from_a_copy() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..3000 {
        let (mut text, mut pieces) = (String::new(), Vec::new());
        for _ in 0..rng.usize(1..5) {
            let (one, other) = (random(&mut rng, "qxzjkw", 7), random(&mut rng, "qxzjkw", 7));
            let inside = rng
                .choice(["", " ", "#", "'", "\"", "\\", "\\\"", "\\'", "$", "=", ";", "\\n", "é", "`", "''"])
                .unwrap();
            let quote = rng.choice(["", "'", "\"", "`"]).unwrap();
            let inside = if !quote.is_empty() && rng.u8(..8) == 0 { "\n" } else { inside };
            let start = rng.choice(["", "export ", "  ", "# "]).filter(|_| inside != "\n").unwrap_or_default();
            let sign = rng.choice(["=", " = ", ": "]).filter(|_| start != "# ").unwrap_or("=");
            let end = rng.choice(["", " # note", " ", "\r"]).unwrap();
            text += &format!("{start}DB_PASSWORD{sign}{quote}{one}{inside}{other}{quote}{end}\n");
            text += rng.choice(["", "MODE=fast\n", "# it's a note\n", "NAME=\"a b\"\n", "\n"]).unwrap();
            pieces.extend([one, other]);
        }
        let copy = copy_of(&read(".env", &text));
        let shown = String::from_utf8_lossy(&copy).into_owned();
        assert!(!pieces.iter().any(|piece| shown.contains(piece)), "{text}\n{shown}");
        dotenv::each_reading(&copy, |_, value| {
            assert!(!pieces.iter().any(|piece| String::from_utf8_lossy(value).contains(piece)), "{text}");
        });
    }
}

/// The fuzzer does the same with any bytes.
#[test]
fn a_damaged_file_is_copied_or_refused() {
    let mut rng = Rng::with_seed(6);
    for _ in 0..4000 {
        let (name, form) = rng.choice(FILES).unwrap();
        let mut text = form.replace('%', &made_up(rng.u64(..), 24)).replace('~', "sunshine7").into_bytes();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..=text.len());
            match rng.u8(..3) {
                0 => text.truncate(at),
                1 => text.insert(at, *rng.choice(b"\"'`\\$#=:@{}[]<>/ \n\r\xc3-").unwrap()),
                _ => drop(text.drain(at..text.len().min(at + 3))),
            }
        }
        if let Ok(document) = try_read(name, &text) {
            assert_eq!(copy_of(&document).len(), text.len());
            Secrets::default().add_document(&document);
        }
    }
}
