//! What inspection costs: curl through `--fetch` and `--credential`, against curl alone, to a TLS server on loopback.
//!
//! Each figure is a median of runs that take turns, timed by curl itself.

#[allow(dead_code, unused_imports)]
#[path = "../tests/cli/support/mod.rs"]
mod support;

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};
use support::{Host, Launch, Scene, User, made_up};

const ROUNDS: usize = 7;
const GIB: usize = 1 << 30;
const REQUESTS: usize = 2000;

/// Returns its port and its certificate.
fn start_server() -> (u16, String) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[allow(deprecated, reason = "the same provider as in the proxy")]
    let config =
        ServerConfig::builder().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key.into());
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let session = ServerConnection::new(config.clone()).unwrap();
            thread::spawn(move || serve(StreamOwned::new(session, client)));
        }
    });
    let lines: Vec<_> = made.cert.der().chunks(48).map(|line| STANDARD.encode(line)).collect();
    (port, format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n")))
}

/// `/large` is a GiB that looks compressed, as packages do. Any other path is five bytes.
fn serve(client: StreamOwned<ServerConnection, TcpStream>) -> io::Result<()> {
    client.sock.set_nodelay(true)?;
    let (mut client, mut block) = (BufReader::new(client), vec![0; 1 << 20]);
    fastrand::Rng::with_seed(1).fill(&mut block);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if client.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let client = client.get_mut();
        if head.starts_with("GET /large") {
            client.write_all(format!("HTTP/1.1 200 OK\r\nContent-Length: {GIB}\r\n\r\n").as_bytes())?;
            for _ in 0..GIB / block.len() {
                client.write_all(&block)?;
            }
        } else {
            client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")?;
        }
        client.flush()?;
    }
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The median seconds of curl's transfers, each of `size` bytes, and the most KiB that the launched process held.
fn measure(launch: Launch<'_>, size: usize) -> (f64, u64) {
    let mut child = launch.with(|command| command.stdin(std::process::Stdio::piped())).spawn();
    let mut seconds = Vec::new();
    for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
        let Some((bytes, time)) = line.split_once(' ') else { break };
        assert_eq!(bytes.parse(), Ok(size));
        seconds.push(time.parse().unwrap());
    }
    // The script waits for its input to end, so the process is still there.
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    support::Ran::of(child).passed();
    (median(seconds), peak.unwrap())
}

fn main() {
    let scene = Scene::on(Host::NATIVE, User::Unprivileged).expect("the comparison needs user namespaces");
    let (port, certificate) = start_server();
    let (roots, token) = (scene.write("server.pem", certificate), format!("ghp_{}", made_up(36)));
    let (host, credential) = (format!("localhost:{port}"), format!("TOKEN=localhost:{port}"));
    let entrants = [
        ("direct", None),
        ("--fetch", Some(["--fetch", &host])),
        ("--credential", Some(["--credential", &credential])),
        ("direct again", None),
    ];
    let race = |path: &str, size| {
        let script = format!(
            r#"curl -fsS -H "Authorization: Bearer $TOKEN" -o /dev/null -w '%{{size_download}} %{{time_total}}\n' \
            'https://{host}{path}'; echo; cat"#
        );
        let mut results = vec![(Vec::new(), 0); entrants.len()];
        for _ in 0..ROUNDS {
            for ((_, options), (times, most)) in entrants.iter().zip(&mut results) {
                let launch = options.map_or(scene.program(["sh", "-c", &script]), |it| scene.shell(&it, &script));
                let launch = launch.env("SSL_CERT_FILE", &roots).env("CURL_CA_BUNDLE", &roots).env("TOKEN", &token);
                let (seconds, peak) = measure(launch, size);
                times.push(seconds);
                *most = peak.max(*most);
            }
        }
        results.into_iter().map(|(times, most)| (median(times), most)).collect::<Vec<_>>()
    };

    println!("a download of 1 GiB");
    let results = race("/large", GIB);
    for ((label, options), (seconds, peak)) in entrants.iter().zip(&results) {
        let memory = options.map(|_| format!(", in {:.1} MiB", *peak as f64 / 1024.0)).unwrap_or_default();
        println!(
            "  {label:<14}{:>6.0} MiB/s, {:.2} of the direct rate{memory}",
            1024.0 / seconds,
            results[0].0 / seconds
        );
    }
    println!("one of {REQUESTS} small requests on a kept connection");
    let results = race(&format!("/[1-{REQUESTS}]"), 5);
    for ((label, _), (seconds, _)) in entrants.iter().zip(&results) {
        println!("  {label:<14}{:>6.3} ms, {:+.3} ms", seconds * 1e3, (seconds - results[0].0) * 1e3);
    }
}
