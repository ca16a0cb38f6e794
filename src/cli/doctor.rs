//! `palisade doctor`: what this host enforces, found by building a real sandbox.

use crate::{
    base::text::printable,
    commands::{hook::installed_hooks, shims::Shims},
    config::request::Request,
    facts::Project,
    redact::Redacted,
};
use std::fs;

use serde_json::json;

use super::print;
use crate::{
    base::error::{Context, Result},
    run::{block_on, probe_host},
    sandbox::Kernel,
};

const APPARMOR_PROFILE: &str = include_str!("../../sandbox-profiles/palisade.apparmor");
const APPARMOR_PROGRAM: &str = "/usr/local/bin/palisade";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Print an AppArmor profile that lets this binary, and no other, use user namespaces
    #[arg(long, conflicts_with = "json")]
    apparmor_profile: bool,
}

pub(super) fn doctor(args: &Args) -> Result<u8> {
    if args.apparmor_profile {
        let program = std::env::current_exe().context(|| "cannot tell where this binary is".into())?;
        return print::ours(&APPARMOR_PROFILE.replace(APPARMOR_PROGRAM, &program.to_string_lossy())).map(|()| 0);
    }
    let (report, host, caveats) = block_on(probe_host())??;
    let (mut caveats, cures) = (caveats, cures(&host));
    if host.namespaces.is_err() {
        caveats.push(Redacted::literals(&["without namespaces, a command can read other processes' command lines"]));
    }
    let project = Project::around(&Request::line(""))?;
    let hooks = installed_hooks(&project, &super::hook::check_options);
    let shims = project.shims().map(|directory| Shims { directory });
    for fault in shims.iter().flat_map(|shims| shims.faults(&project.variable("PATH").unwrap_or_default())) {
        caveats.push(print::fallback_redactor().text(&format!("{fault}; {}", super::shim::CURE)));
    }
    if args.json {
        let offers = json!({ "landlockAbi": host.landlock.as_ref().ok(), "namespaces": host.namespaces.is_ok() });
        return print::json(
            &json!({ "protections": report.protections, "host": offers, "caveats": caveats, "cures": cures, "hooks": hooks }),
        )
        .map(|()| 0);
    }
    let landlock = host.landlock.as_ref().map_or("no Landlock".to_owned(), |abi| format!("Landlock ABI {abi}"));
    let mut lines = vec![format!(
        "This host has {landlock}, and {}namespaces.\n",
        if host.namespaces.is_ok() { "" } else { "no " }
    )];
    for (protection, held) in &report.protections {
        let detail = held.reason.clone().unwrap_or_else(|| held.by.join(", "));
        lines.push(format!("  {protection:<17}{:<10}{detail}", held.state));
    }
    lines.extend(caveats.iter().map(|caveat| format!("\nNote: {caveat}.")));
    lines.extend(cures.iter().map(|cure| format!("\nCure: {cure}")));
    for hook in &hooks {
        let verdict = if hook.problems.is_empty() {
            "is complete".into()
        } else {
            format!("has gaps: {}", hook.problems.join("; "))
        };
        lines.push(format!("\n{}", printable(&format!("The hook in {} {verdict}.", hook.file.display()))));
        if !hook.problems.is_empty() {
            lines.push(format!("Cure: `palisade hook --settings {}` prints the entry.", hook.harness));
        }
    }
    print::ours(&lines.join("\n")).map(|()| 0)
}

fn cures(host: &Kernel) -> Vec<&'static str> {
    let setting_is = |name: &str, value: &str| {
        fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|text| text.trim() == value)
    };
    let namespaces = if setting_is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces. Allow them for Palisade alone \
         (this profile has not been tested on Ubuntu):\n  \
         palisade doctor --apparmor-profile | sudo tee /etc/apparmor.d/palisade && \
         sudo apparmor_parser -r /etc/apparmor.d/palisade"
    } else if setting_is("user/max_user_namespaces", "0") || setting_is("kernel/unprivileged_userns_clone", "0") {
        "user namespaces are switched off; an administrator can raise user.max_user_namespaces \
         or kernel.unprivileged_userns_clone."
    } else {
        "a container or another sandbox refuses namespaces. Run Palisade outside it, or on Linux 6.12 or later. \
         On Ubuntu 24.04, see `palisade doctor --apparmor-profile`."
    };
    let cures = [
        (host.namespaces.is_err(), namespaces),
        (
            host.landlock.is_err(),
            "Landlock needs Linux 5.13 or later, `landlock` in the kernel's lsm= list, \
             and a container filter that allows it.",
        ),
        (
            host.landlock.is_ok() && host.scopes.is_err() && host.namespaces.is_err(),
            "without namespaces, confining signals needs Linux 6.12 or later.",
        ),
        (
            host.seccomp.is_err(),
            "seccomp needs a kernel with CONFIG_SECCOMP_FILTER, and a container filter that allows it.",
        ),
        (
            host.cgroup.is_err(),
            "for --max-memory and --max-procs, start Palisade in a delegated cgroup: \
             systemd-run --user --scope palisade run ...",
        ),
    ];
    cures.into_iter().filter(|(applies, _)| *applies).map(|(_, cure)| cure).collect()
}
