//! The policy's checks, in the order in which they refuse. None has a side effect.

use std::ffi::OsString;
use std::path::PathBuf;

use super::approval::Approval;
use super::{outward, policies};
use crate::base::error::Result;
use crate::base::{paths, programs};
use crate::config::request::Target;
use crate::config::{Format, trust};
use crate::facts::{Client, Facts, disposable};
use crate::policy::capability::{self, Scope};
use crate::policy::grants::Grants;
use crate::policy::names::{Capability, Network, SandboxMode, Source};
use crate::policy::syntax::{MAX_COMMAND_BYTES, Script, When, quote};
use crate::policy::{Check, Refusal, denylist};
use crate::toolchain::profile::Profile;

const MOST_DIRECTORIES: usize = 64;

/// The checks of who asks. A required sandbox ranks after these, and before [`command`].
pub(crate) fn caller(facts: &Facts, trust: Check) -> Check {
    if let Err(refusal) = &facts.command.scripts {
        return Err(refusal.clone());
    }
    if facts.command.configured.is_some() && facts.command.text.len() > MAX_COMMAND_BYTES {
        return Err(Refusal::too_large("the command is over 128 KiB; move it into a script"));
    }
    switch(facts)?;
    source(facts)?;
    policies::check(facts)?;
    trust
}

/// The checks of what is asked for.
pub(crate) fn command(facts: &Facts) -> Check {
    if let Some(approval) = Approval::of_command(facts)? {
        approval.check()?;
    }
    listed(facts)?;
    for step in facts.command.steps() {
        denied(facts, &step.argv())?;
    }
    crate::facts::pushes::check(facts, &facts.grants.allow_unsafe)?;
    outward::check(facts)
}

/// Another tool's switch is about that tool's commands, so an argv of the operator's passes it.
pub(crate) fn switch(Facts { request, client, project, .. }: &Facts) -> Check {
    let key = match client {
        Client::CodeDecay { safety, .. } if !safety.allow_commands => "safety.allowCommands",
        _ if project.config.commands_enabled => return Ok(()),
        _ if project.config.format == Format::Palisade => "allow-commands",
        Client::CodeDecay { .. } => "safety.allowCommands",
        _ if matches!(request.target, Target::Argv(_)) => return Ok(()),
        _ => "safety.allowCommands",
    };
    Err(Refusal::switched_off(format!("commands are switched off; set {key} to true")))
}

fn source(Facts { request, client, project, command, .. }: &Facts) -> Check {
    let source = request.stated_source();
    // Typing `palisade review` grants it. Anyone else needs a rule, and must be trusted.
    if matches!(client, Client::Reviewer(_)) && source != Source::CliFlag {
        let scope = Scope { command: Some("palisade review".into()), ..Scope::default() };
        return capability::decide(&project.config.rules, source, Capability::ModelCall, &scope, project.scope());
    }
    if source.is_trusted() {
        return Ok(());
    }
    let configured = project.grants_for(command.configured.as_ref());
    let reason = match (&command.configured, widening_option(&request.grants, &configured)) {
        (_, Some(option)) => format!("it cannot use {option}; put that in the config, and trust it"),
        (None, _) => "it gets only a configured command whose `sources` names it".into(),
        (Some(command), _) if command.sources.contains(&source) => return Ok(()),
        (Some(command), _) => format!("it cannot run `{}`; add it to that command's `sources`", command.name),
    };
    Err(Refusal::new("source", format!("the source `{source}` is untrusted, so {reason}")))
}

/// Refuses what the repository asks for that nobody has agreed to. It fails if the stored trust is unreadable.
pub(crate) fn trust(Facts { request, project, command, .. }: &Facts) -> Result<Check> {
    if request.vouches_for_config() {
        return Ok(Ok(()));
    }
    let (config, command) = (&project.config, command.configured.as_ref());
    if !project.state.any_trusts(|state| trust::is_trusted(state, config, command, project.scope()))? {
        let asked: Vec<_> =
            trust::widenings(config, command, project.scope()).iter().map(ToString::to_string).collect();
        return Ok(Err(untrusted(&asked.join("; "), "palisade trust")));
    }
    // An earlier run, without this flag, could have rewritten the file.
    for file in request.grants.anchored(&project.origin).profile_files() {
        if programs::touches(&file, project.scope())
            && Profile::parse(&file.to_string_lossy(), &config.profile_file(&file)?)?.widens()
            && !project.state.any_trusts(|state| trust::is_profile_trusted(state, config, &file, project.scope()))?
        {
            let cure = quote(&["palisade".into(), "trust".into(), "--profile".into(), file.clone().into()]);
            return Ok(Err(untrusted(&format!("the grants of the profile {}", file.display()), &cure)));
        }
    }
    Ok(Ok(()))
}

fn untrusted(asked: &str, cure: &str) -> Refusal {
    let cause = format!("the repository asks for more than the default sandbox: {asked}");
    Refusal::new("trust", format!("{cause}. If you agree, run `{cure}`, or pass --trust-config"))
}

/// `only-configured`, the allowlist and the `command.execute` rules.
pub(crate) fn listed(facts: &Facts) -> Check {
    let scripts = facts.command.scripts.as_ref().map_err(Refusal::clone)?;
    allowlist(facts, scripts)?;
    let own = facts.own_policy().map(|safety| &safety.rules);
    for rules in own.into_iter().chain([&facts.project.config.rules]) {
        for script in scripts {
            capability::check_steps(rules, script)?;
        }
    }
    Ok(())
}

pub(super) fn denied(facts: &Facts, argv: &[OsString]) -> Check {
    let grants = &facts.grants;
    let mut lifted = grants.allow_unsafe.clone();
    // Running a command as another user is what the option is for, and the sandbox holds that user too.
    if grants.multi_user && grants.mode.unwrap_or_default().confines() {
        lifted.push("sudo".into());
    }
    match denylist::check(argv, &facts.project.config.deny, &lifted) {
        Err(refusal) if refusal.rule.starts_with("rm-") && disposable::excuses(facts, argv, &lifted) => Ok(()),
        verdict => verdict,
    }
}

fn allowlist(Facts { project, cwd, command, .. }: &Facts, scripts: &[Script]) -> Check {
    let Some(configured) = &command.configured else {
        if project.config.only_configured {
            let reason = "only-configured is on, and this matches no configured command; add one to the config";
            return Err(Refusal::new("only-configured", reason));
        }
        return Ok(());
    };
    if command.appended.is_empty() {
        return Ok(());
    }
    let directories = last_directories(scripts, cwd.clone())?;
    let Some(allowlist) = &configured.args else {
        let name = &configured.name;
        let reason = format!("`{name}` takes no arguments; list the ones it may take in [commands.{name}.args]");
        return Err(Refusal::new("allowlist", reason));
    };
    for directory in directories {
        allowlist.admit(&command.appended, project.scope(), &directory)?;
    }
    Ok(())
}

/// Where the last step may start, and so a path in its arguments. An earlier `cd` may have been skipped.
fn last_directories(scripts: &[Script], cwd: PathBuf) -> Result<Vec<PathBuf>, Refusal> {
    let mut pipelines = scripts.iter().flat_map(|script| &script.pipelines).skip(1);
    let may_skip = pipelines.any(|pipeline| pipeline.when != When::IfPassed);
    let mut directories = vec![cwd];
    for step in scripts.last().into_iter().flat_map(Script::steps) {
        let Some(target) = step.cd_target() else { continue };
        let entered: Vec<_> = directories.iter().map(|directory| paths::normalize(&directory.join(target))).collect();
        if !may_skip {
            directories.clear();
        }
        directories.extend(entered);
        if directories.len() > MOST_DIRECTORIES {
            let reason = "too many `cd` steps to tell where an argument leads; move them into a script";
            return Err(Refusal::new("allowlist", reason));
        }
    }
    Ok(directories)
}

/// The first of the caller's options that gives more than `configured` does.
fn widening_option(options: &Grants, configured: &Grants) -> Option<&'static str> {
    let Grants {
        mode,
        net,
        profiles,
        read,
        write,
        unhide,
        hosts,
        fetch,
        credentials,
        publish,
        env,
        secrets,
        accept_gap,
        accept_difference,
        allow_unsafe,
        capabilities,
        multi_user,
        redact,
        hide: _,
        protect: _,
        fail_on_change: _,
        withhold: _,
        require: _,
        timeout: _,
        max_memory: _,
        max_procs: _,
    } = options;
    let widening = [
        (
            "--sandbox",
            mode.is_some_and(|mode| mode != SandboxMode::Required && mode != configured.mode.unwrap_or_default()),
        ),
        ("--net", *net > Some(configured.net.unwrap_or(Network::Loopback))),
        ("--redact", *redact > Some(configured.redact.unwrap_or_default())),
        ("--profile", profiles.iter().any(|name| name != "read-only")),
        ("--read", !read.is_empty()),
        ("--write", !write.is_empty()),
        ("--unhide", !unhide.is_empty()),
        ("--allow-host", !hosts.is_empty()),
        ("--fetch", !fetch.is_empty()),
        ("--credential", !credentials.is_empty()),
        ("--publish", !publish.is_empty()),
        ("--env", !env.is_empty()),
        ("--secret", !secrets.is_empty()),
        ("--accept-gap", !accept_gap.is_empty()),
        ("--accept-difference", !accept_difference.is_empty()),
        ("--allow-unsafe", !allow_unsafe.is_empty()),
        ("--install or --capability", !capabilities.is_empty()),
        ("--multi-user", *multi_user && !configured.multi_user),
    ];
    widening.into_iter().find(|(_, widens)| *widens).map(|(option, _)| option)
}
