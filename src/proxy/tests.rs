//! The proxy between a real client and real servers, all on loopback. Names resolve by a table.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{self, Shutdown},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use tokio::sync::oneshot;

use super::{tcp::connect, *};
use crate::policy::{hosts::Destination, outcome::Denial};

type Peer = BufReader<net::TcpStream>;

fn listen() -> (net::TcpListener, u16) {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn peer(stream: net::TcpStream) -> Peer {
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    BufReader::new(stream)
}

fn dial(port: u16, text: &str) -> Peer {
    let mut client = peer(net::TcpStream::connect(("127.0.0.1", port)).unwrap());
    send(&mut client, text);
    client
}

fn accept(listener: &net::TcpListener) -> Peer {
    peer(listener.accept().unwrap().0)
}

fn send(to: &mut Peer, text: &str) {
    to.get_mut().write_all(text.as_bytes()).unwrap();
}

fn read_until(from: &mut Peer, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        assert_ne!(from.read_line(&mut text).unwrap(), 0, "ended after {text:?}");
    }
    text
}

fn head(from: &mut Peer) -> String {
    read_until(from, "\r\n\r\n")
}

fn rest(from: &mut Peer) -> String {
    io::read_to_string(from).unwrap()
}

/// Runs `service` on a thread, and drops it when the returned value is dropped.
fn run(service: impl Future<Output = ()> + Send + 'static) -> oneshot::Sender<()> {
    let (stop, stopped) = oneshot::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! { () = service => {}, _ = stopped => {} }
            // The runtime lives on, so that only the drop can have ended the connections.
            tokio::time::sleep(Duration::from_secs(30)).await;
        });
    });
    stop
}

struct Running {
    port: u16,
    denials: Arc<Mutex<Vec<Denial>>>,
    lookups: Arc<Mutex<Vec<String>>>,
    stop: oneshot::Sender<()>,
}

/// Names under `.test` resolve to 127.0.0.1, and no others resolve.
fn start(granted: &str, upstream: Upstream) -> Running {
    let rules = granted.split_whitespace().map(|rule| rule.parse().unwrap()).collect();
    let (denials, lookups) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let (denied, asked) = (denials.clone(), lookups.clone());
    let mut egress = Egress::new(rules, upstream, Arc::new(move |d| denied.lock().unwrap().push(d)));
    egress.resolver = Arc::new(move |name, port| {
        asked.lock().unwrap().push(name.to_owned());
        let found = name.ends_with(".test").then(|| vec![([127, 0, 0, 1], port).into()]);
        found.ok_or_else(|| io::Error::other("no such name"))
    });
    let (listener, port) = listen();
    Running {
        port,
        denials,
        lookups,
        stop: run(Arc::new(super::Exit { egress: Arc::new(egress), inspector: None }).serve(
            listener,
            Connections::new(),
            None,
        )),
    }
}

/// A server, and a proxy that grants it as `app.test`.
fn granted_server() -> (net::TcpListener, u16, Running) {
    let (server, port) = listen();
    (server, port, start(&format!("app.test:{port} 127.0.0.1:{port}"), Upstream::default()))
}

fn upstream(variables: &[(&str, &str)]) -> Upstream {
    Upstream::from_lookup(|name| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned()))
}

#[test]
fn a_tunnel_carries_early_bytes_and_a_half_close() {
    let (server, port, proxy) = granted_server();
    let mut client = dial(proxy.port, &format!("CONNECT app.test:{port} HTTP/1.1\r\n\r\nhello"));
    client.get_ref().shutdown(Shutdown::Write).unwrap();
    let mut served = accept(&server);
    assert_eq!(rest(&mut served), "hello");
    let big = "x".repeat(4 << 20);
    thread::scope(|scope| {
        scope.spawn(|| send(&mut { served }, &big));
        assert!(head(&mut client).starts_with("HTTP/1.1 200"));
        assert!(rest(&mut client) == big);
    });
    assert_eq!(*proxy.lookups.lock().unwrap(), ["app.test"], "the checked address is the one used");
}

#[test]
fn a_tunnel_opens_for_old_and_closing_clients() {
    let (server, port, proxy) = granted_server();
    for ending in ["HTTP/1.0\r\n", "HTTP/1.1\r\nConnection: close\r\n", "HTTP/1.1\r\nContent-Length: 0\r\n"] {
        let mut client = dial(proxy.port, &format!("CONNECT app.test:{port} {ending}\r\n"));
        assert!(head(&mut client).contains(" 200 "));
        let mut served = accept(&server);
        send(&mut served, "banner\n");
        assert_eq!(read_until(&mut client, "\n"), "banner\n");
        send(&mut client, "reply\n");
        assert_eq!(read_until(&mut served, "\n"), "reply\n");
    }
}

#[test]
fn plain_requests_are_rewritten_and_each_is_judged() {
    let (server, port, proxy) = granted_server();
    let mut client = dial(
        proxy.port,
        &format!(
            "POST http://app.test:{port}?a=b HTTP/1.1\r\nHost: other.test\r\nX-Kept: 1\r\n\
             Connection: X-Hop\r\nX-Hop: 1\r\nProxy-Authorization: a\r\nContent-Length: 2\r\n\r\na\n"
        ),
    );
    let mut served = accept(&server);
    let mut lines: Vec<_> = head(&mut served).trim().lines().map(str::to_owned).collect();
    lines.sort();
    let host = format!("Host: app.test:{port}");
    assert_eq!(lines, ["Content-Length: 2", &host, "POST /?a=b HTTP/1.1", "X-Kept: 1"]);
    assert_eq!(read_until(&mut served, "\n"), "a\n");
    send(
        &mut served,
        "HTTP/1.1 302 Found\r\nConnection: close\r\nLocation: http://other.test/\r\nContent-Length: 0\r\n\r\n",
    );
    assert_eq!(
        head(&mut client).len(),
        "HTTP/1.1 302 Found\r\nLocation: http://other.test/\r\nContent-Length: 0\r\n\r\n".len()
    );

    send(&mut client, &format!("GET http://other.test/ HTTP/1.1\r\n{host}\r\n\r\n"));
    assert!(head(&mut client).starts_with("HTTP/1.1 403"));
    assert!(read_until(&mut client, "\n").ends_with("add --allow-host other.test\n"));
    assert_eq!(*proxy.lookups.lock().unwrap(), ["app.test"]);
    assert_eq!(rest(&mut served), "");
}

#[test]
fn bodies_of_unknown_length_stream_both_ways() {
    let (server, port, proxy) = granted_server();
    let request = "HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n";
    let mut client = dial(proxy.port, &format!("GET http://app.test:{port}/ {request}"));
    let mut served = accept(&server);
    assert!(head(&mut served).contains("chunked"));
    assert_eq!(head(&mut served), "2\r\nab\r\n0\r\n\r\n");
    send(&mut served, "HTTP/1.0 200 OK\r\n\r\nc");
    assert!(head(&mut client).contains("chunked"));
    assert_eq!(read_until(&mut client, "c\r\n"), "1\r\nc\r\n");
    drop(served);
    assert_eq!(head(&mut client), "0\r\n\r\n");
}

#[test]
fn refusals_are_reported_and_reach_no_server() {
    let (server, port) = listen();
    let proxy = start(&format!("app.test:{port}"), Upstream::default());
    for host in ["other.test", "127.0.0.1", "app.test"] {
        let mut client = dial(proxy.port, &format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\n"));
        assert!(head(&mut client).starts_with("HTTP/1.1 403"));
        let denial = proxy.denials.lock().unwrap().pop().unwrap();
        assert_eq!((&*denial.operation, denial.target), ("connect", format!("{host}:{port}")));
        // The granted name is refused for its address, so granting it again would not help.
        let flag = (host != "app.test").then(|| format!("--allow-host {host}:{port}"));
        assert_eq!(denial.suggestion, flag);
    }
    assert_eq!(*proxy.lookups.lock().unwrap(), ["app.test"]);
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn malformed_and_unreachable_requests_get_an_answer() {
    let proxy = start("gone.invalid", Upstream::default());
    for (request, status) in [
        ("GET / HTTP/1.1\r\nHost: gone.invalid", "400"),
        ("GET https://gone.invalid/ HTTP/1.1", "400"),
        ("GET http://user:word@gone.invalid/ HTTP/1.1", "400"),
        ("CONNECT gone.invalid HTTP/1.1", "400"),
        ("CONNECT a;b$(c):443 HTTP/1.1", "400"),
        ("not http", "400"),
        (&format!("GET http://gone.invalid/ HTTP/1.1{}", "\r\nA: b".repeat(200)), "431"),
        ("CONNECT gone.invalid:443 HTTP/1.1", "502"),
    ] {
        let answer = head(&mut dial(proxy.port, &format!("{request}\r\n\r\n")));
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{request:.60}: {answer}");
    }
    let endless = format!("GET http://gone.invalid/ HTTP/1.1\r\nA: {}", "b".repeat(64 * 1024));
    assert!(head(&mut dial(proxy.port, &endless)).starts_with("HTTP/1.1 431"));
    assert_eq!(*proxy.denials.lock().unwrap(), []);
}

#[test]
fn an_upstream_proxy_gets_granted_names_with_its_credentials() {
    let (outer, port) = listen();
    let url = format!("http://me:a%40b@127.0.0.1:{port}/");
    let proxy = start("far.invalid", upstream(&[("ALL_PROXY", &url)]));
    let login = format!("Basic {}", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, "me:a@b"));

    let mut client = dial(proxy.port, "CONNECT far.invalid:443 HTTP/1.1\r\n\r\n");
    let mut served = accept(&outer);
    let asked = head(&mut served);
    assert!(asked.starts_with("CONNECT far.invalid:443 HTTP/1.1") && asked.contains(&login));
    send(&mut served, "HTTP/1.0 200 Connection established\r\n\r\nbanner\n");
    assert!(head(&mut client).starts_with("HTTP/1.1 200"));
    assert_eq!(read_until(&mut client, "\n"), "banner\n");

    let _client = dial(proxy.port, "GET http://far.invalid/a HTTP/1.1\r\n\r\n");
    let asked = head(&mut accept(&outer));
    assert!(asked.starts_with("GET http://far.invalid/a HTTP/1.1") && asked.contains(&login));

    let mut client = dial(proxy.port, "CONNECT far.invalid:443 HTTP/1.1\r\n\r\n");
    let mut served = accept(&outer);
    head(&mut served);
    send(&mut served, "HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n");
    assert!(head(&mut client).starts_with("HTTP/1.1 502"));
    assert!(read_until(&mut client, "\n").contains("the upstream proxy says 407"));

    let mut client = dial(proxy.port, "CONNECT other.invalid:443 HTTP/1.1\r\n\r\n");
    assert!(head(&mut client).starts_with("HTTP/1.1 403"));
}

#[test]
fn variables_choose_the_upstream() {
    let upstream = upstream(&[
        ("https_proxy", "lower.test:1"),
        ("HTTPS_PROXY", "upper.test:2"),
        ("http_proxy", ""),
        ("HTTP_PROXY", "socks5://me:word@plain.test:3"),
        ("NO_PROXY", "A.test, .b.test,c.test:8443,10.0.0.0/8,2001:db8::1"),
    ]);
    let via = |to: &str, tunnel| {
        let setting = upstream.proxy_for(&Destination::parse(to, 443).unwrap(), tunnel)?;
        Some(setting.as_ref().map_or_else(String::clone, |proxy| proxy.at.to_string()))
    };
    for to in ["a.test", "x.a.test", "b.test", "c.test:8443", "10.9.9.9", "[2001:db8::1]", "localhost"] {
        assert_eq!(via(to, true), None, "{to}");
    }
    for to in ["xa.test", "c.test", "11.0.0.1", "[2001:db8::2]"] {
        assert_eq!(via(to, true).unwrap(), "lower.test:1", "{to}");
    }
    let complaint = via("d.test", false).unwrap();
    assert!(complaint.contains("HTTP_PROXY") && !complaint.contains("word"));
}

#[test]
fn dropping_the_proxy_ends_its_connections() {
    let (server, port, proxy) = granted_server();
    let mut client = dial(proxy.port, &format!("CONNECT app.test:{port} HTTP/1.1\r\n\r\n"));
    let mut served = accept(&server);
    head(&mut client);
    drop(proxy.stop);
    assert_eq!(io::read_to_string(&mut client).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    assert_eq!(rest(&mut served), "");
}

#[test]
fn a_closed_address_yields_to_the_next() {
    // Bound but not listening, so it refuses and no other test can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (server, _) = listen();
    let addresses = [closed.local_addr().unwrap(), server.local_addr().unwrap()];
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    assert_eq!(runtime.block_on(connect(&addresses)).unwrap().peer_addr().unwrap(), addresses[1]);
    assert!(runtime.block_on(connect(&addresses[..1])).is_err());
}

#[test]
fn a_forwarded_port_is_plain_tcp() {
    let ((server, _), (inside, port)) = (listen(), listen());
    let _stop = run(forward(inside, vec![server.local_addr().unwrap()], Connections::new()));
    let mut client = dial(port, "query");
    client.get_ref().shutdown(Shutdown::Write).unwrap();
    let mut served = accept(&server);
    assert_eq!(rest(&mut served), "query");
    send(&mut { served }, "rows");
    assert_eq!(rest(&mut client), "rows");
}
