//! What must hold for any request, whatever its bytes.

use hyper::Method;
use serde_json::Value;

use super::{
    bodies::{self, entries},
    endpoints::Call,
    owned::Owned,
};
use crate::sandbox::ResourceLimits;

const NEVER: &str = "privileged capadd devices devicerequests securityopt pidmode utsmode usernsmode volumesfrom sysctls \
    runtime cgroupparent maskedpaths readonlypaths links driverconfig driveropts volumedriver bindoptions";

/// The first line is the method and the target, and the rest the body. Returns whether that could make a container.
pub(crate) fn check(bytes: &[u8]) -> bool {
    let owned = Owned::new("run".into(), vec!["redis:*".parse().expect("it is an image")]);
    let (line, body) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n').unwrap_or(0));
    if let Some((method, target)) = String::from_utf8_lossy(line).split_once(' ')
        && let (Ok(method), Ok(uri)) = (method.parse::<Method>(), target.parse())
        && let Ok(call) = Call::of(&method, &uri)
        && let Ok(name) = call.name.as_ref().map(|name| owned.find(call.kind, name)).transpose()
    {
        let sent: hyper::Uri = call.target(&name.unwrap_or_default(), &[]).parse().expect("it is a target");
        assert!(!sent.path().contains("/../") && !sent.path().contains('%'), "{sent}");
        assert!(Call::of(&method, &sent).is_ok_and(|again| again.action == call.action), "{sent}");
        let _ = bodies::filters(call.parameter("filters"), call.kind, &owned);
    }
    if let Ok(network) = bodies::network(body, &owned) {
        assert!(network["Internal"] == true && network.get("Options").is_none(), "{network}");
    }
    for made in
        [bodies::exec(body), bodies::volume(body, "a", &owned), bodies::member(body, &owned)].into_iter().flatten()
    {
        has_no_privilege(&made);
    }
    let Ok(container) = bodies::container(body, "a", &owned, &ResourceLimits::default()) else { return false };
    let (body, host) = (&container.body, &container.body["HostConfig"]);
    let is_own = |name: &Value| name.as_str().is_some_and(|name| name.starts_with(&owned.prefix));
    has_no_privilege(body);
    has_no_privilege(host);
    assert!(
        container.image.name == "redis" && (is_own(&host["NetworkMode"]) || host["NetworkMode"] == "none"),
        "{body}"
    );
    assert!(host["Binds"].as_array().into_iter().flatten().all(is_own), "{body}");
    for mount in host["Mounts"].as_array().into_iter().flatten() {
        has_no_privilege(mount);
        assert!(
            mount["Type"] != "bind" && (is_own(&mount["Source"]) || mount["Source"].as_str().is_none_or(str::is_empty)),
            "{body}"
        );
    }
    true
}

fn has_no_privilege(object: &Value) {
    for (key, _) in entries(object) {
        assert!(key.is_ascii() && !NEVER.split_whitespace().any(|name| key.eq_ignore_ascii_case(name)), "{object}");
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn random_json(random: &mut Rng, depth: usize) -> String {
        const KEYS: &str = "HostConfig hostconfig Binds bINDS Mounts Type Source Privileged privileged NetworkMode Tmpfs Labels \
            PortBindings NetworkingConfig EndpointsConfig Name Env CapDrop \u{17f}ecurityOpt VolumeOptions DriverConfig";
        const TEXTS: [&str; 9] = ["", "/:/host", "data:/data", "host", "none", "bind", "volume", "/etc", "a"];
        let count = random.usize(..3);
        match random.usize(..if depth == 0 { 3 } else { 7 }) {
            0 => ["null", "true", "false", "0"][random.usize(..4)].into(),
            1 | 2 => format!("{:?}", random.choice(TEXTS).unwrap()),
            3 => format!("[{}]", (0..count).map(|_| random_json(random, depth - 1)).collect::<Vec<_>>().join(",")),
            _ => {
                let keys: Vec<_> = KEYS.split_whitespace().collect();
                let mut entry = |_| format!("{:?}:{}", random.choice(&keys).unwrap(), random_json(random, depth - 1));
                format!("{{{}}}", (0..count).map(&mut entry).collect::<Vec<_>>().join(","))
            }
        }
    }

    #[test]
    fn no_body_gives_a_container_more_than_the_run() {
        let (mut random, mut made) = (Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let target = random
                .choice(["/v1.41/containers/create", "/images/redis:7/json", "/volumes/a%2f..", "/networks/a?x=%"])
                .unwrap();
            let body = format!(r#"{{"Image":"redis","HostConfig":{}}}"#, random_json(&mut random, 4));
            made += usize::from(check(format!("GET {target}\n{body}").as_bytes()));
        }
        assert!((2000..18_000).contains(&made), "{made}");
    }
}
