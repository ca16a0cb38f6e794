//! The values in other tools' credential files.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{collecting::collected, *};
use crate::redact::{Document, Format, Vouched};

fn taken(name: &str, content: &str) -> Vec<String> {
    let document = Document::read(Format::of(name.as_ref()), content.into(), &|_| Vouched::No).unwrap();
    collected(|secrets| secrets.add_document(&document))
}

#[test]
fn each_format_gives_its_secret_and_nothing_else() {
    let s = made_up(1, 24);
    for (name, content) in [
        (".envrc", "use flake\nexport REGION=somewhere1\nexport API_TOKEN=%\n"),
        ("prod.env", "API_TOKEN='%'\n"),
        (".dev.vars", "API_TOKEN=\"%\"\n"),
        (".npmrc", "registry=https://r.example/\n//r.example:8443/:_authToken=%\nalways-auth=true\n"),
        (".yarnrc.yml", "npmScopes:\n  acme:\n    npmAuthToken: \"%\"\n"),
        (".yarnrc.yml", "npmAuthIdent: someone1:%\n"),
        (".pypirc", "[main]\nusername = __token__\npassword = %\n"),
        (".netrc", "machine a.example login someone1\n  password %\n"),
        (".pgpass", "# a comment1\n\\:\\:1:5432:*:someone1:%\n"),
        (".git-credentials", "https://someone1:%@a.example\n"),
        ("master.key", "%\n"),
        ("terraform.tfvars", "region = \"somewhere1\"\ndb_password = \"%\"\n"),
        ("a.auto.tfvars", "db = { user = \"someone1\", password = \"%\" }\n"),
        ("a.tfvars.json", r#"{"region": "somewhere1", "db": {"password": "%"}}"#),
        ("service-account.json", r#"{"token_uri": "https://a.example/token", "private_key": "%"}"#),
        ("credentials", "[default]\nregion = somewhere1\naws_secret_access_key = %\n"),
    ] {
        assert_eq!(taken(name, &content.replace('%', &s)), [&s[..]], "{name}");
    }
}

#[test]
fn an_encoded_registry_login_is_decoded() {
    let s = made_up(2, 12);
    for (key, plain) in [("_auth", format!("me:{s}")), ("_password", s.clone())] {
        let encoded = STANDARD.encode(plain);
        let values = taken(".npmrc", &format!("//r.example/:{key}={encoded}\n"));
        assert!(values.contains(&s) && values.contains(&encoded), "{key}");
    }
}

#[test]
fn a_private_key_counts_and_a_certificate_does_not() {
    let certificate = key_block("CERTIFICATE", "\n");
    assert!(taken("server.pem", &certificate).is_empty());
    let (line, label) = (made_up(3, 64), "PRIVATE KEY");
    let both = format!("{certificate}\n-----BEGIN {label}-----\r\n{line}\r\nAB==\r\n-----END {label}-----\n");
    for name in ["server.pem", "server.key", "id_rsa"] {
        assert_eq!(taken(name, &both), [&line[..]], "{name}");
    }
}
