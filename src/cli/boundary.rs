//! A boundary as lines of text.

use crate::{
    policy::outcome::{ProtectionState, SandboxReport},
    redact::Redacted,
    run::Description,
};

pub(super) fn row(label: &str, text: impl std::fmt::Display) -> String {
    format!("{:<11}{text}", format!("{label}:"))
}

pub(super) fn boundary_lines(boundary: &Description) -> Vec<String> {
    let list = |label, items: &[Redacted]| {
        (!items.is_empty()).then(|| row(label, items.iter().map(Redacted::as_str).collect::<Vec<_>>().join(" ")))
    };
    let limits = [
        boundary
            .timeout_ms
            .map(|millis| format!("time {}", humantime::format_duration(std::time::Duration::from_millis(millis)))),
        boundary.max_memory.map(|bytes| format!("memory {} MiB", bytes >> 20)),
        boundary.max_procs.map(|count| format!("{count} processes")),
    ];
    let limits = limits.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let published: Vec<_> = boundary.publish.iter().map(u16::to_string).collect();
    let stand_ins = [&boundary.stand_ins.variables[..], &boundary.stand_ins.files[..]].concat();
    let lines = [
        list("workspace", boundary.workspace.as_slice()),
        list("profiles", &boundary.profiles),
        list("read", &boundary.read),
        list("write", &boundary.write),
        list("hidden", &boundary.hidden),
        list("protected", &boundary.protected),
        list("secrets", &boundary.credential_files),
        Some(row("network", boundary.net)),
        list("hosts", &boundary.hosts),
        list("fetch", &boundary.fetch),
        list("logins", &boundary.credentials),
        (!stand_ins.is_empty()).then(|| row("stand-ins", stand_ins.join(" "))),
        (!published.is_empty()).then(|| row("published", published.join(" "))),
        list("variables", &boundary.env),
        (!limits.is_empty()).then(|| row("limits", limits)),
    ];
    lines.into_iter().flatten().chain(protection_lines(&boundary.sandbox)).collect()
}

fn protection_lines(report: &SandboxReport) -> impl Iterator<Item = String> {
    [ProtectionState::Enforced, ProtectionState::Partial, ProtectionState::Missing].into_iter().filter_map(|state| {
        let names: Vec<_> =
            report.protections.iter().filter(|(_, held)| held.state == state).map(|(name, _)| name.as_str()).collect();
        (!names.is_empty()).then(|| row(state.as_str(), names.join(" ")))
    })
}
