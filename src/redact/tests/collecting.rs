//! Which values become known.

use std::ffi::OsString;

use base64::{Engine, engine::general_purpose::STANDARD};

use super::*;
use crate::redact::{Vouched, is_secret_name};

pub(super) fn collected(add: impl FnOnce(&mut Secrets)) -> Vec<String> {
    let mut secrets = Secrets::default();
    add(&mut secrets);
    secrets.values.into_iter().map(|value| String::from_utf8(value).unwrap()).collect()
}

#[test]
fn names_are_judged_by_their_words() {
    for name in "TOKEN GITHUB_TOKEN PGPASSWORD MYSQL_PWD DB_PASS AWS_SECRET_ACCESS_KEY apiKey \
        STRIPE_KEY SECRET_KEY_BASE NPM_TOKEN_2 TOKEN2 --client-secret npm_config__auth GH_PAT"
        .split(' ')
    {
        assert!(is_secret_name(name), "{name}");
    }
    for name in "PWD OLDPWD PATH KEY SSH_AUTH_SOCK TOKEN_FILE TOKENIZERS_PARALLELISM MAX_TOKENS \
        CACHE_KEY PUBLIC_KEY GIT_CONFIG_KEY_0 GIT_AUTHOR_NAME GIT_ASKPASS --password-stdin \
        --no-password AWS_ACCESS_KEY_ID KEYBOARD _"
        .split(' ')
    {
        assert!(!is_secret_name(name), "{name}");
    }
}

#[test]
fn a_short_value_is_refused() {
    assert!(collected(|secrets| assert!(!secrets.add_value(b" abcde\n"))).is_empty());
}

#[test]
fn the_environment_gives_secrets_and_no_ordinary_words() {
    let variables = [
        ("A_TOKEN", "value-1\n"),
        ("DATABASE_URL", "postgres://app:value%2F2@db/app?sslpassword=value-3"),
        ("B_SECRET", "/Value+4"),
        ("FOO_TOKEN", "1"),
        ("TOKEN_BUDGET", "100000"),
        ("USE_TOKEN", "disabled"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/a.json"),
        ("TEST_URL", "mysql://shopfront:shopfront@db/"),
        ("PGPASSWORD", "postgres"),
        ("EDITOR", "value-5"),
    ];
    let values = collected(|secrets| {
        for (name, value) in variables {
            secrets.add_variable(name, value.as_bytes(), Vouched::No);
        }
    });
    assert_eq!(values, ["/Value+4", "value%2F2", "value-1", "value-3", "value/2"]);
}

#[test]
fn dotenv_dialects_are_read() {
    let file = "\u{feff}A_TOKEN=value-1 # note\r\nnonsense\nexport B_TOKEN = 'value#2'\n\
        C_TOKEN=\"value\\n3\"\nD_TOKEN=\"value\n4\"\n# OLD_TOKEN=value-5\nPORT=123456\n\
        E_TOKEN=${OTHER}\nF_TOKEN=\"value-6";
    assert_eq!(
        collected(|secrets| secrets.add_dotenv(file.as_bytes())),
        ["value\n3", "value\n4", "value#2", "value-1", "value-5", "value-6", "value\\n3"]
    );
}

#[test]
fn git_config_gives_its_credentials() {
    let basic = STANDARD.encode("x-access-token:value-1");
    let values = collected(|secrets| {
        secrets.add_git_config("http.https://x/.extraheader", &format!("AUTHORIZATION: basic {basic}"));
        secrets.add_git_config("remote.origin.url", "https://me:value-2@x/a.git");
        secrets.add_git_config("url.https://value-3-in-place-of-a-user@x/.insteadof", "https://x/");
        secrets.add_git_config("credential.helper", "!f() { echo password=value-4; }; f");
        secrets.add_git_config("credential.helper", "manager");
        secrets.add_git_config("remote.other.url", "ssh://someone@x/a.git");
        secrets.add_git_config("user.signingkey", "ABCDEF012345");
    });
    assert_eq!(values, [&basic, "value-1", "value-2", "value-3-in-place-of-a-user", "value-4"]);
}

#[test]
fn arguments_give_their_credentials() {
    let line = "tool --token=value-1 --token value-2 --password --verbose A_TOKEN=value-3 \
        https://me:value-4@x -H 'Authorization: Bearer value-5' -u me:value-6 \
        --env=B_TOKEN=value-7 -c 'login --password value-8' --token-file tokens.txt token tests.rs";
    let arguments: Vec<_> = shlex::split(line).unwrap().into_iter().map(OsString::from).collect();
    let expected: Vec<_> = (1..=8).map(|n| format!("value-{n}")).collect();
    assert_eq!(collected(|secrets| secrets.add_arguments(&arguments)), expected);
}
