//! The rules on their own. `tests/cli` has them between real clients and servers.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::write::GzEncoder;

use super::{
    fuzzing::{STAND_IN, VALUE, destination, inspection, parse, with_value},
    git,
    login::{Channel, authenticates},
    rules::{Download, judge},
    terms::Uploads,
};

const GIT: &str = "POST /a.git/git-upload-pack\nContent-Type: application/x-git-upload-pack-request";

fn packets(lines: &[&str]) -> String {
    lines.iter().map(|line| format!("{:04x}{line}\n", line.len() + 5)).collect::<String>() + "0000"
}

fn passes(head: &str, body: &[u8]) -> bool {
    let (mut head, _) = parse(head.as_bytes()).unwrap();
    judge(&head, &destination(), Uploads::Refused) == Ok(Some(Download::GitFetch))
        && git::checked(&mut head.headers, body).is_ok()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_git_fetch_is_gits_own_request_to_a_plain_path() {
    let fetch = packets(&["command=fetch", "agent=git/2.47", "want 0123abcd", "done"]);
    let zipped = format!("{GIT}\nContent-Encoding: gzip");
    assert!(passes(GIT, fetch.as_bytes()) && passes(&zipped, &gzip(fetch.as_bytes())));
    assert!(passes(&GIT.replace("a.git", "My%20Project/_git/a"), b"0000"));
    for path in ["up/..", "up/%2e%2E", "up%3F", "up%2Fa", "up%252F", "up;"] {
        assert!(!passes(&GIT.replace("a.git", path), fetch.as_bytes()), "{path}");
    }
    let long = packets(&[&format!("want {}", "a".repeat(1024))]);
    let others = [packets(&["command=push"]), packets(&["want a\0b"]), packets(&["{}"]), format!("{fetch}PACK"), long];
    for body in others.iter().map(String::as_str).chain(["0003", "+005a", &fetch[..10]]) {
        assert!(!passes(GIT, body.as_bytes()) && !passes(&zipped, &gzip(body.as_bytes())), "{body}");
    }
    assert!(!passes(&zipped, &gzip(&vec![b'0'; git::LARGEST_REQUEST + 4])));
    assert!(!passes(&format!("{GIT}\nContent-Type: application/json"), fetch.as_bytes()));
}

#[test]
fn a_login_may_hold_no_second_token() {
    let sent = |login: String| {
        let (head, _) = parse(format!("GET /\nAuthorization: Basic {}", STANDARD.encode(login)).as_bytes())?;
        let header = with_value(&head, Channel::Private)?.headers["authorization"].to_str().ok()?[6..].to_owned();
        String::from_utf8(STANDARD.decode(header).ok()?).ok()
    };
    for form in ["__token__:S", "someone.with.a.long.name@example.invalid:S", "S:x-oauth-basic", "S:S", "S"] {
        assert_eq!(sent(form.replace('S', STAND_IN)), Some(form.replace('S', VALUE)));
    }
    let other = format!("ghp_{}", "a".repeat(36));
    for login in [format!("{other}:{STAND_IN}"), format!("{STAND_IN}:{other}"), format!("me:{STAND_IN}x")] {
        assert_eq!(sent(login), None);
    }
}

#[test]
fn headers_authenticate_by_their_names() {
    for name in "authorization x-api-key api-key apikey x-goog-api-key job-token x-nuget-apikey x_auth_token".split(' ')
    {
        assert!(authenticates(name), "{name}");
    }
    for name in "user-agent idempotency-key sec-websocket-key npm-auth-type x-csrf-token session_id".split(' ') {
        assert!(!authenticates(name), "{name}");
    }
}

#[test]
fn the_fuzz_targets_claims_hold_for_shuffled_requests() {
    let bearer = format!("Authorization: Bearer {STAND_IN}");
    let basic = format!("Authorization: Basic {}", STANDARD.encode(format!("me:{STAND_IN}")));
    let agent = format!("User-Agent: {STAND_IN}");
    let starts = ["GET /a?b=c", "HEAD https://a.test/", "PUT /a", "GET //b.test/", "GET https://b.test/", GIT];
    let headers = [
        &*bearer,
        &basic,
        &agent,
        "X-Api-Key: other",
        "Host: a.test",
        "Host: A.test.:443",
        "Host: b.test",
        "Content-Length: 0",
        "Content-Length: 1",
        "Transfer-Encoding: chunked",
        "Upgrade: websocket",
        "Upgrade: h2c",
    ];
    let (mut random, mut downloads) = (fastrand::Rng::with_seed(35), 0);
    for _ in 0..1000 {
        let mut lines = vec![random.choice(starts).unwrap()];
        lines.extend((0..random.usize(..4)).map(|_| random.choice(headers).unwrap()));
        let mut data = format!("{}\n\n{}", lines.join("\n"), packets(&["want a", "done"])).into_bytes();
        let at = random.usize(..data.len() * 2);
        if let Some(byte) = data.get_mut(at) {
            *byte = random.u8(..128);
        }
        inspection(&data);
        downloads +=
            usize::from(parse(&data).is_some_and(|(it, _)| judge(&it, &destination(), Uploads::Refused).is_ok()));
    }
    assert!((100..900).contains(&downloads), "{downloads}");
}
