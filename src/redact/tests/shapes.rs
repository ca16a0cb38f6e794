//! Secrets that nobody declared: tokens, key blocks and contexts. And what must be left alone.

use super::*;

/// `{alphabet count}` stands for random characters.
const TOKENS: &str = "ghp_{a36} ghs_{a36} ghu_{a36} gho_{a36} ghr_{a36} github_pat_{a22}_{a59} \
    glpat-{u20} glpat-{u300}.{h9} glcbt-{a1}_{u20} glcbt-{a5}_{u20} gldt-{u20} glrt-{u20} \
    glrtr-{u20} glft-{u20} glimt-{u25} glsoat-{u20} glffct-{u20} glwt-{u20} \
    glrt-t1_{u27}.{h9} GR1348941{u20} glptt-{h40} glagent-{u50} gloas-{u64} AKIA{k16} ASIA{k16} \
    ABIA{k16} ACCA{k16} A3TX{k16} ABSK{b109}== AIza{u35} LTAI{a20} dop_v1_{h64} doo_v1_{h64} \
    dor_v1_{h64} HRKU-AA{u58} fo1_{u43} fm1a_{b100} fm1r_{b100}= fm2_{b400} v1.0-{h24}-{h146} \
    sha256~{u43} hvs.{u90} hvb.{u138} atlasv1.{u59}= pul-{h40} dp.pt.{a43} ops_eyJ{b250} \
    AGE-SECRET-KEY-1{k58} npm_{a36} pypi-AgEIcHlwaS5vcmc{u50} rubygems_{h48} AKCp{a69} cmVmd{a59} \
    sk-ant-api03-{u93}AA sk-ant-admin01-{u93}AA sk-proj-{u74}T3BlbkFJ{u74} \
    sk-svcacct-{u58}T3BlbkFJ{u58} sk-admin-{u58}T3BlbkFJ{u58} sk-{a20}T3BlbkFJ{a20} hf_{l34} \
    api_org_{l34} dapi{h32} dapi{h32}-2 xoxb-{d10}-{d13}-{a24} xoxp-{d13}-{d10}-{d12}-{a28} \
    xoxe-{d11}-{d11}-{d11}-{a34} xapp-1-{k11}-{d13}-{h64} hooks.slack.com/services/{b43} \
    hooks.slack.com/workflows/{b56} hooks.slack.com/triggers/{b50} sk_live_{a10} sk_test_{a99} \
    rk_prod_{a24} SG.{u22}.{u43} shpat_{h32} shpca_{h32} shppa_{h32} shpss_{h30}AF sntryu_{h64} \
    sntrys_eyJpYXQiO{b90}==_{b43} glsa_{a32}_{h8} glc_{b32} pscale_tkn_{u32} pscale_pw_{u20}.{u20} \
    pscale_oauth_{u64} eyJ{u17}.eyJ{u17}.{u43} eyJ{u900}.eyJ{u5000}.{u10}";

pub(super) fn tokens(rng: &mut Rng) -> Vec<String> {
    let mut fill = |(index, part): (usize, &str)| {
        if index % 2 == 0 {
            return part.to_owned();
        }
        let alphabet = match &part[..1] {
            "a" => ALNUM.to_owned(),
            "u" => format!("{ALNUM}_-"),
            "b" => format!("{ALNUM}+/"),
            "l" => ALNUM[..52].to_owned(),
            "d" => ALNUM[52..].to_owned(),
            "k" => format!("{}234567", &ALNUM[..26]),
            _ => "0123456789abcdef".to_owned(),
        };
        random(rng, &alphabet, part[1..].parse().unwrap())
    };
    TOKENS.split(' ').map(|token| token.split(['{', '}']).enumerate().map(&mut fill).collect()).collect()
}

/// `V` stands for the secret.
pub(super) const CONTEXTS: &[&str] = &[
    "GITHUB_TOKEN=V",
    "export DB_PASS='V'; run",
    "SECRET_KEY_BASE=V\r\n",
    "AWS_SECRET_ACCESS_KEY: V",
    "aws_secret_access_key = V\n",
    r#"{"password": "V", "user": "me"}"#,
    r#"{\"apiKey\":\"V\"}"#,
    "{'client_secret': 'V'}",
    ":password => \"V\"",
    "env[\"API_KEY\"] = \"V\"",
    "\x1b[34m\"token\"\x1b[0m: \x1b[32m\"V\"",
    "Authorization: Basic V",
    "> authorization: Bearer V\r\n",
    r#"{"Authorization": "token V"}"#,
    "X-Api-Key: V",
    "['mysql', '--password', 'V']",
    "[\n  \"--api-key\",\n  \"V\"\n]",
    "sent Bearer V twice",
    "postgres://user:V@host/db",
    "redis://:V@host",
    "https://host/?access_token=V&page=2",
    "tool --token=V --password V",
    "//registry.example/:_authToken=V",
    "Server=db;Password=V;Port=1",
    "> Cookie: theme=dark; sessionid=V; lang=en\r\n",
    "{'set-cookie': ['connect.sid=V; Path=/; HttpOnly']}",
    "+ curl -sSu app:V https://host",
    "curl https://host \\\n  --user 'app:V'",
    "['curl', '-u', 'app:V']",
    "Config { api_key: Some(\"V\") }",
    "password: Some(\n        \"V\",",
    "<password>V</password>",
    "<wsse:Password Type=\"text\">V</wsse:Password>",
    "<apiKey><![CDATA[V]]></apiKey>",
    "<add key=\"DbPassword\" value=\"V\"/>",
];

#[test]
fn every_token_shape_is_masked_whole() {
    let redactor = knowing(&[]);
    for token in tokens(&mut Rng::with_seed(1)) {
        let output = masked(&redactor, &format!("{token} \x1b[31m{token}\\n{token}"));
        assert_eq!(output, "[redacted] \x1b[31m[redacted]\\n[redacted]", "{token}");
        assert_eq!(masked(&redactor, &format!("\x1b[1G{token}")), "\x1b[1G[redacted]");
    }
}

#[test]
fn a_token_ends_with_its_run_and_can_start_inside_a_word() {
    let (redactor, body) = (knowing(&[]), made_up(1, 40));
    assert_eq!(masked(&redactor, &format!("(glpat-{body}.) x")), "([redacted].) x");
    assert_eq!(masked(&redactor, &format!("xghp_{body}, x")), "xghp_[redacted], x");
    assert_eq!(masked(&redactor, &format!("abc8Q~{body}")), "abc8[redacted]");
}

#[test]
fn a_key_block_is_masked_whole() {
    let redactor = knowing(&[]);
    for label in ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"] {
        for separator in ["\n", "\r\n", " ", "\\n", "\n12:00:01 web | "] {
            let text = format!("a\n{}\nb\n", key_block(label, separator));
            assert_eq!(masked(&redactor, &text), "a\n[redacted]\nb\n", "{separator:?}");
        }
    }
    let public = key_block("PUBLIC KEY", "\n");
    assert_eq!(masked(&redactor, &public), public);
}

#[test]
fn an_unfinished_key_block_does_not_swallow_the_log() {
    let (redactor, log) = (knowing(&[]), "\ntest one ... ok".repeat(40));
    let header = format!("-----BEGIN RSA {} KEY-----", "PRIVATE");
    assert_eq!(masked(&redactor, &format!("{header}{log}")), format!("{header}{log}"));
    let text = format!("{header}\n{}{log}", made_up(1, 64));
    assert_eq!(masked(&redactor, &text), format!("[redacted]{log}"));
}

#[test]
fn a_value_is_masked_by_its_context() {
    let redactor = knowing(&[]);
    for context in CONTEXTS {
        for value in (0..20).map(|seed| made_up(seed, 20 + seed as usize * 9)) {
            let text = context.replace('V', &value);
            assert_eq!(masked(&redactor, &text), context.replace('V', "[redacted]"), "{text}");
        }
    }
    for (context, value) in [
        ("password=V", "hunter2"),
        ("user=me password=V ok", "correcthorse"),
        ("password=V, user=me", "hunter22"),
        ("password=V", "Sup3r.Secret!"),
        (r#"{"auth": "V"}"#, "dXNlcjpwYXNzd29yZDEyMw=="),
        ("Authorization: Bearer V", "abcdefghijklmnop"),
        ("password: V", "Tr0ub4dor"),
        ("PGPASSWORD=V psql", "correcthorse"),
        ("DB_PASSWORD=V", "p@ss(w0rd)&!"),
        ("API_TOKEN=V", "supersecretvalue"),
        (r#"{"password": "V"}"#, "correct horse battery"),
        (r#"{"password": "V"}"#, r#"a1\"b2c3d4"#),
        ("amqp://me:V@host", "p@ss"),
        ("clone https://V@host/a.git", "k3Jd8sLq0Zx7Vb2Nm5Tr"),
        ("DSN=app:V@tcp(db:3306)/shop", "k3Jd8s/Lq0Zx7"),
        ("open \"app:V@unix(/run/db.sock)/shop\"", "correcthorse"),
        ("http://example.org:8888/lab?token=V", "0123456789abcdef0123456789abcdef0123456789abcdef"),
        ("Authorization: Basic V", "dXNlcjpwYXNz"),
        ("token: V", "123e4567-e89b-12d3-a456-426614174000"),
    ] {
        assert_eq!(masked(&redactor, &context.replace('V', value)), context.replace('V', "[redacted]"));
    }
}

pub(super) const HARMLESS: &[&str] = &[
    "test token::tests::empty ... ok",
    "Unexpected token: }",
    "Unexpected token: identifier",
    "max_tokens=4096 MAX_TOKEN=12345678 token_count=12345678",
    "password=None, password=password, \"password\": \"\", PASSWORD=********",
    "FOO_TOKEN=1 GITHUB_TOKEN=$GITHUB_TOKEN TOKEN=${{ secrets.TOKEN }} API_KEY=<your-key>",
    "TOKEN_FILE=/run/secrets/a1b2c3d4 SSH_KEY=~/.ssh/id_ed25519 PWD=/home/a1b2c3d4",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "id 123e4567-e89b-12d3-a456-426614174000",
    "Cache key: linux-9fceb02d0ae598e9 cache_key=9fceb02d0ae598e9 CACHE_KEY=9fceb02d0ae598e9",
    "The password must be changed. Password: required. Use the --token option.",
    "Authorization: Bearer <token>, a bearer instrument, Authorization: Basic authentication",
    r#"{"password": "Enter your password", "token": "identifier"}"#,
    "let token = self.tokens2.next(); secret: Base64String, token = base64url(x)",
    "const PRIVATE_KEY: X509KeyFlags = 1; ask('Password: ', stream=None",
    "MAKEFLAGS=-j --jobserver-auth=fifo:/tmp/GMfifo123",
    "login(password=password1, token=self.token2, passwd=hashed) http://localhost:80?to=a@b",
    "ACCESS_TOKEN = \"access_token\"",
    "tests/test_auth.py::test_token[case1] PASSED",
    "icon@2x.png git@example.com:a/b.git left-pad@1.3.0",
    "http://localhost:8080/a@b https://[::1]:80 ftp://user:password@host",
    "task_test_connection1 npm_config_registry ACCAGTTTGACCAGTTTGACCAGT",
    "Cookie: theme=dark; lang=en-GB; sessionid=deleted Set-Cookie: sid=; Path=/a1b2c3d4e5f6g7h8",
    "cookie: name=value, cookie::Jar, let cookie = session_id=other_name1",
    "docker run -u 1000:1000 --user www-data:www-data; date -u +%H:%M:%S; git push -u origin a:b",
    "curl -u user:password -u \"$USER:$TOKEN\" --user-agent a:b1c2d3e4 https://host | sort -u a:b1c2d3\n",
    "token: Some(Ident), token: Some(\"identifier\"), password = get(\"a1b2c3d4e5\")",
    "usage: login <user> <password> [flags]\n<password>${env.PASSWORD}</password> Vec<Token> <key>a1b2c3d4e5</key>",
    "test_url[http://u:p@host] test_url[http://user1:pass1@host]",
    r#""@acme/token": "npm:^0.3.0", "jsonwebtoken": "9.0.2-beta.1", "@a/secret": "workspace:^1.0.0""#,
    "  '@octokit/auth-token': 4.0.0-rc1\n  registry-auth-token: ^5.0.1-next2",
    "private_key: Ed25519PrivateKey\n secret_key: X25519SecretKey = 1",
    "add('--password', help='a1b2c3d4e5'); option('--token', '--access-token1'); ['--password', 'Your db login']",
    "https://git@host/a ssh://deploy-user-for-the-site@host user:password@tcp(db) root:@tcp(db) 12:30@tcp(",
    "--credential GH_TOKEN=api.github.com",
    "    http://127.0.0.1:8888/lab?token=0123456789abcdef0123456789abcdef0123456789abcdef\n",
    "naïve 日本語 \x1b[1;32mok\x1b[0m \x1b[2J \x1b",
];

#[test]
fn ordinary_output_is_left_alone() {
    let settings = Settings { emails: true, ..Settings::default() };
    let redactor = Redactor::new(secrets(&[&made_up(1, 40)]), &settings).unwrap();
    for text in HARMLESS {
        assert_eq!(masked(&redactor, text), *text);
    }
    let mut noise = vec![0; 1 << 20];
    Rng::with_seed(1).fill(&mut noise);
    assert!(in_pieces(&knowing(&[&made_up(1, 40)]), &noise, || 4099) == noise);
}

#[test]
fn addresses_are_masked_only_on_request() {
    let text = "From <ada.l+ci@mail.example.org>, to b@163.example.";
    let settings = Settings { emails: true, ..Settings::default() };
    let redactor = Redactor::new(Secrets::default(), &settings).unwrap();
    assert_eq!(masked(&redactor, text), "From <[redacted]>, to [redacted].");
    assert_eq!(masked(&knowing(&[]), text), text);
}

#[test]
fn a_login_before_its_host_is_masked_however_it_is_cut_and_typing_still_shows() {
    let (redactor, value) = (knowing(&[]), made_up(3, 24));
    for context in ["to app:V@tcp(db)/x", "to https://V@host/x"] {
        let (text, expected) = (context.replace('V', &value), context.replace('V', "[redacted]"));
        for size in 1..text.len() {
            assert_eq!(in_pieces(&redactor, text.as_bytes(), || size), expected.as_bytes());
        }
        let mut terminal = redactor.stream();
        terminal.show_typing();
        assert_eq!(terminal.push(format!("{text}\n").as_bytes()).as_bytes(), format!("{expected}\n").as_bytes());
    }
    let mut terminal = redactor.stream();
    terminal.show_typing();
    assert_eq!(terminal.push(b"npm run test:unit").as_bytes(), b"npm run test:unit");
    assert_eq!(terminal.push(b"@tcp(db) \n").as_bytes(), b"@tcp(db) \n");
}
