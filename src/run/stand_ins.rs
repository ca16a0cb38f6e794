//! The way from a stand-in to its real value.

use memchr::memmem;

use super::record::Record;
use crate::{
    base::fix::Allow,
    decide::Permit,
    facts::Facts,
    policy::outcome::Status,
    redact::{Format, Source, StandIn, names_a_secret},
    sandbox::Boundary,
    scan::Owner,
};

const MOST_NAMED: usize = 5;
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// How likely it is that a command failed for want of a real value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likelihood {
    /// It is the password in the URL of a host that the run may reach.
    ForAGrantedHost,
    /// The output has it or its name.
    InTheOutput,
    /// It is a password, and the run may reach a local service.
    ForAGrantedPort,
    OfTheProject,
    ByItsName,
    Other,
}

/// The flags for the real values that a failed command most likely needed. The text is redacted.
pub(super) fn hint(stand_ins: &[StandIn], facts: &Facts, permit: &Permit, record: &Record<'_>) -> Option<String> {
    let (boundary, Record { result, redactor, .. }) = (&permit.boundary, record);
    if !matches!(result.status, Status::Failed | Status::TimedOut) {
        return None;
    }
    let output = [&*result.stdout, &*result.stderr];
    let has_a_credential = |stand_in: &StandIn| permit.credentials.iter().any(|it| it.stand_in == stand_in.text);
    let mut ranked: Vec<_> = stand_ins
        .iter()
        .filter(|it| !has_a_credential(it))
        .take(1000)
        .map(|it| (likelihood(it, boundary, output), it))
        .collect();
    ranked.sort_by_key(|(likelihood, _)| *likelihood);
    let (best, first) = *ranked.first()?;
    let mut flags = Vec::new();
    for (_, stand_in) in ranked.iter().filter(|(each, _)| *each == best || best >= Likelihood::OfTheProject) {
        let flag = redactor.text(&for_real_value(stand_in, facts).to_string()).into_string();
        if !flags.contains(&flag) {
            flags.push(flag);
        }
    }
    let more = if flags.len() > MOST_NAMED { " (`palisade check` lists the rest)" } else { "" };
    flags.truncate(MOST_NAMED);
    let mut hint = format!(
        "the command had stand-ins for its secrets; if it needs a real value, add {}{more}",
        flags.join(", or ")
    );
    // The masker would take the host after `NAME=` for a secret.
    if let Some(host) = boundary.network.hosts.iter().chain(&boundary.network.fetch).find(|host| host.needs_proxy())
        && first.text == first.context
        && matches!(for_real_value(first, facts), Allow::Secret(_))
    {
        let (name, host) = (redactor.text(&first.name), redactor.text(&host.to_string()));
        hint += &format!("; with --credential {name}={host} it can use a token and never see it");
    }
    Some(hint)
}

/// The option that gives the command the real value.
pub(super) fn for_real_value(StandIn { source, name, .. }: &StandIn, facts: &Facts) -> Allow {
    if let Source::File(path) = source {
        let file = facts.scan.secret_files.iter().find(|file| file.real == *path && file.owner == Owner::Project);
        let format = file.and_then(|file| Some(file.document()?.format));
        if name.is_empty() || !matches!(format, Some(Format::Dotenv | Format::Shell)) {
            return facts.flag_to_show(path);
        }
    }
    Allow::Secret(name.clone())
}

fn likelihood(stand_in: &StandIn, boundary: &Boundary, output: [&str; 2]) -> Likelihood {
    let StandIn { source, name, text, context } = stand_in;
    let is_printed =
        |needle: &[u8]| needle.len() >= 6 && output.iter().any(|it| memmem::find(it.as_bytes(), needle).is_some());
    let is_password = ["PASS", "PWD"].iter().any(|word| name.to_ascii_uppercase().contains(word));
    let is_the_projects = match (source, &boundary.files.workspace) {
        (Source::File(path), Some(workspace)) => path.starts_with(workspace) && !path.iter().any(|name| name == ".git"),
        _ => false,
    };
    if names_a_granted_host(&String::from_utf8_lossy(context), boundary) {
        Likelihood::ForAGrantedHost
    } else if is_printed(text) || (is_printed(name.as_bytes()) && !name.contains(char::is_lowercase)) {
        Likelihood::InTheOutput
    } else if is_password && boundary.network.granted_ports().next().is_some() {
        Likelihood::ForAGrantedPort
    } else if is_the_projects {
        Likelihood::OfTheProject
    } else if *source == Source::Variable && names_a_secret(name) {
        Likelihood::ByItsName
    } else {
        Likelihood::Other
    }
}

fn names_a_granted_host(url: &str, boundary: &Boundary) -> bool {
    let Some((_, rest)) = url.rsplit_once('@') else { return false };
    let authority = rest.split(['/', '?']).next().unwrap_or(rest);
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.parse::<u16>().ok()),
        _ => (authority, None),
    };
    if LOOPBACK_NAMES.contains(&host) {
        return boundary.network.granted_ports().any(|granted| port.is_none_or(|port| port == granted.port()));
    }
    boundary.network.host_rules().any(|rule| rule.to_string().split(':').next() == Some(host))
}
