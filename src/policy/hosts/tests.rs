//! Decisions only: no socket is opened and no name is looked up.

use super::*;

fn rules(list: &str) -> Vec<HostRule> {
    list.split_whitespace().map(|rule| rule.parse().unwrap()).collect()
}

fn to(authority: &str) -> Destination {
    Destination::parse(authority, 443).unwrap()
}

/// The decision on a name that resolves to `answers`.
fn resolving_to(granted: &str, answers: &str) -> Result<(), Barred> {
    let found: Vec<_> = answers.split(' ').map(|ip| SocketAddr::new(ip.parse().unwrap(), 443)).collect();
    check_addresses(&rules(granted), &found)
}

#[test]
fn rules_have_one_spelling() {
    for (typed, printed) in [
        (" Example.COM. ", "example.com"),
        ("*.example.com:8443", "*.example.com:8443"),
        ("::1", "[::1]"),
        ("[0::1]:5432", "[::1]:5432"),
        ("[::ffff:10.0.0.1]:80", "10.0.0.1:80"),
        ("my_db", "my_db"),
    ] {
        assert_eq!(typed.parse::<HostRule>().unwrap().to_string(), printed);
    }
}

#[test]
fn bad_rules_say_what_to_write() {
    for (fix, table) in [
        ("no scheme", "https://example.com|example.com/a|user@example.com|example.com/8"),
        ("--net open", "*"),
        ("1 to 65535", "a:0|a:65536|a:|a:+1|a:http"),
        ("one name", "|a b|a,b|a..b|-a|a.*.b|*a.b|:80|a\nb"),
        ("four numbers", "127.1|2130706433|0x7f000001|010.0.0.1|5432"),
        ("xn--", "bücher.example"),
        ("not an address", "*.10.0.0.1"),
        ("localhost:PORT", "0.0.0.0:80|[::]:80"),
    ] {
        for typed in table.split('|') {
            let message = typed.parse::<HostRule>().expect_err(typed).to_string();
            assert!(message.contains(fix) && !message.contains('\n'), "{message}");
        }
    }
}

#[test]
fn a_rule_covers_its_host_and_ports_and_no_more() {
    let granted = rules("example.com *.example.org db.example:5432 10.0.0.5:8080 localhost:5432");
    for wanted in "example.com:80 EXAMPLE.com. a.example.org a.b.example.org db.example:5432 \
        10.0.0.5:8080 [::ffff:10.0.0.5]:8080 localhost:5432 127.0.0.1:5432 [::1]:5432"
        .split(' ')
    {
        assert_eq!(check_name(&granted, &to(wanted)), Ok(()), "{wanted}");
    }
    for wanted in "example.com:22 a.example.com example.com.evil.test example.org badexample.org \
        db.example 10.0.0.5 localhost:5433 127.0.0.2:5432"
        .split(' ')
    {
        assert_eq!(check_name(&granted, &to(wanted)), Err(Barred::NotGranted), "{wanted}");
    }
}

#[test]
fn loopback_rules_need_no_proxy() {
    for (rule, addresses) in [
        ("localhost:5432", "127.0.0.1:5432 [::1]:5432"),
        ("127.0.0.1", "127.0.0.1:80 127.0.0.1:443"),
        ("[::1]:5432", "[::1]:5432"),
        ("example.com", ""),
        ("*.localhost", ""),
        ("10.0.0.5:5432", ""),
    ] {
        let rule: HostRule = rule.parse().unwrap();
        let found: Vec<_> = rule.loopback_addresses().iter().map(SocketAddr::to_string).collect();
        assert_eq!(found.join(" "), addresses);
        assert_eq!(rule.needs_proxy(), addresses.is_empty());
    }
}

#[test]
fn a_name_may_lead_only_to_public_or_listed_addresses() {
    for private in "0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 172.31.255.255 192.168.0.1 169.254.1.1 \
        100.64.0.0 100.127.255.255 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd12::1 \
        ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1:: 2001::1"
        .split(' ')
    {
        let verdict = resolving_to("example.com", &format!("203.0.113.1 {private}"));
        assert!(matches!(verdict, Err(Barred::Private(_))), "{private}");
    }
    let public = "172.15.0.1 172.32.0.1 100.63.0.1 100.128.0.1 2001:db8::1 64:ff9b::203.0.113.1";
    assert_eq!(resolving_to("example.com", public), Ok(()));
    assert_eq!(resolving_to("example.com 10.0.0.5", "10.0.0.5 ::ffff:10.0.0.5"), Ok(()));
    assert!(resolving_to("example.com 10.0.0.5:22", "10.0.0.5").is_err());
}

#[test]
fn metadata_is_refused_even_when_listed() {
    for host in "169.254.169.254 [::ffff:a9fe:a9fe] [64:ff9b::a9fe:a9fe] [fd00:ec2::254] \
        100.100.100.200 168.63.129.16 Metadata.Google.Internal. metadata"
        .split(' ')
    {
        assert_eq!(check_name(&rules(host), &to(host)), Err(Barred::Metadata), "{host}");
    }
    assert_eq!(resolving_to("169.254.169.254", "169.254.169.254"), Err(Barred::Metadata));
}

#[test]
fn a_flag_is_suggested_only_where_it_helps() {
    for (wanted, suggestion) in [
        ("Example.com:443", Some("--allow-host example.com")),
        ("example.com:8080", Some("--allow-host example.com:8080")),
        ("[2001:db8::1]:22", Some("--allow-host '[2001:db8::1]:22'")),
        ("169.254.169.254:80", None),
        ("0.0.0.0:80", None),
    ] {
        let denial = check_name(&[], &to(wanted)).unwrap_err().denial(&to(wanted));
        assert_eq!(denial.suggestion.as_deref(), suggestion);
        assert_eq!(denial.target, wanted.to_lowercase());
    }
}

#[test]
fn urls_are_judged_by_scheme_host_and_port() {
    let granted = rules("example.com");
    assert_eq!(check_url(&granted, "HTTPS://example.com/a@b?c"), Ok(to("example.com:443")));
    assert_eq!(check_url(&granted, "http://example.com#a"), Ok(to("example.com:80")));
    for (url, cause) in [
        ("ftp://example.com", "http://"),
        ("example.com", "http://"),
        ("https://a:b@example.com", "user or password"),
        ("https://example.com\\@other.test", "user or password"),
        ("https://example.com\\.other.test", "no valid host"),
        ("https://other.test/example.com", "--allow-host other.test"),
        ("https://example.com:8443", "--allow-host example.com:8443"),
    ] {
        assert!(check_url(&granted, url).unwrap_err().reason().contains(cause), "{url}");
    }
}
