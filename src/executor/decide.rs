//! Whether a request may run: the one decision that `run`, `check` and every other caller share.

use std::ffi::OsString;
use std::path::Path;

use super::asked::{Asked, anchored};
use super::request::{Claim, Request, Target};
use super::site::Site;
use crate::config::profile::Profile;
use crate::config::{Format, approvals, trust};
use crate::error::Result;
use crate::policy::capability::{self, Scope};
use crate::policy::grants::Grants;
use crate::policy::names::{Capability, Network, SandboxMode};
use crate::policy::syntax::{self, MAX_COMMAND_BYTES, Script};
use crate::policy::{Refusal, denylist};
use crate::workspace::{paths, programs};

/// The one rule whose refusal is `skipped`, not `blocked`.
pub(super) const SWITCHED_OFF: &str = "commands-off";

impl Asked {
    /// The checks of who asks. A required sandbox ranks after these, and before [`Self::check_command`].
    ///
    /// The outer error is a fault; the inner one is the verdict.
    pub(super) fn check_standing(&self, site: &Site, request: &Request) -> Result<Result<(), Refusal>> {
        let trust = self.check_trust(site, request)?;
        let parsed = self.scripts.as_ref().map(drop).map_err(Refusal::clone);
        Ok(parsed
            .and_then(|()| self.check_size())
            .and_then(|()| check_switch(site, request))
            .and_then(|()| self.check_source(site, request))
            .and(trust))
    }

    /// The checks of what is asked for. They spend no approval.
    pub(super) fn check_command(&self, site: &Site, request: &Request) -> Result<(), Refusal> {
        self.approval(site, request, approvals::check)?;
        self.check_listed(site, request)?;
        let mut steps = self.scripts.iter().flatten().flat_map(Script::steps);
        steps.try_for_each(|step| self.check_denylist(site, &step.argv()))
    }

    /// `only-configured`, the allowlist and the `command.execute` rules.
    pub(super) fn check_listed(&self, site: &Site, request: &Request) -> Result<(), Refusal> {
        let scripts = self.scripts.as_ref().map_err(Refusal::clone)?;
        self.check_allowlist(site, scripts)?;
        let own = request.own_policy().map(|safety| &safety.rules);
        for rules in own.into_iter().chain([&site.config.rules]) {
            scripts.iter().try_for_each(|script| capability::check_steps(rules, script))?;
        }
        Ok(())
    }

    pub(super) fn check_denylist(&self, site: &Site, argv: &[OsString]) -> Result<(), Refusal> {
        denylist::check(argv, &site.config.deny, &self.grants.allow_unsafe)
    }

    /// Applies `action`, which checks or spends, to the approval that the command needs, if it needs one.
    pub(super) fn approval(&self, site: &Site, request: &Request, action: ApprovalAction) -> Result<(), Refusal> {
        let marked = self.command.as_ref().filter(|command| command.approval);
        if let (Some(command), None) = (marked, &request.session) {
            let name = &command.name;
            let words = [name.into()].into_iter().chain((!self.appended.is_empty()).then(|| "--".into()));
            let words = syntax::quote(&words.chain(self.appended.clone()).collect::<Vec<_>>());
            let fix = format!("run `palisade approve --session ID {words}`, then pass --session ID");
            return Err(Refusal::new("approval", format!("`{name}` needs an approval; {fix}")));
        }
        if marked.is_none() && request.claim.is_none() {
            return Ok(());
        }
        let scope = Scope { command: Some(self.text.clone()), ..Scope::default() };
        apply_approval(site, request, Capability::CommandExecute, scope, action)
    }

    fn check_size(&self) -> Result<(), Refusal> {
        match self.command.is_some() && self.text.len() > MAX_COMMAND_BYTES {
            true => Err(Refusal::new("limit", "the command is over 128 KiB; move it into a script")),
            false => Ok(()),
        }
    }

    fn check_source(&self, site: &Site, request: &Request) -> Result<(), Refusal> {
        let source = request.stated_source();
        // Typing `palisade review` grants it. Anyone else needs a rule, and must be trusted.
        if request.capability == Capability::ModelCall && source != crate::Source::CliFlag {
            let scope = Scope { command: Some("palisade review".into()), ..Scope::default() };
            let (rules, workspace) = (&site.config.rules, &site.workspace);
            return capability::decide(rules, source, request.capability, &scope, workspace);
        }
        if source.is_trusted() {
            return Ok(());
        }
        let refuse =
            |reason: String| Err(Refusal::new("source", format!("the source `{source}` is untrusted, so {reason}")));
        let configured = site.config.grants_for(self.command.as_ref(), &site.workspace);
        match (&self.command, widening_option(&request.grants, &configured)) {
            (_, Some(option)) => refuse(format!("it cannot use {option}; put that in the config, and trust it")),
            (None, _) => refuse("it gets only a configured command whose `sources` names it".into()),
            (Some(command), _) if !command.sources.contains(&source) => {
                refuse(format!("it cannot run `{}`; add it to that command's `sources`", command.name))
            }
            _ => Ok(()),
        }
    }

    fn check_allowlist(&self, site: &Site, scripts: &[Script]) -> Result<(), Refusal> {
        let Some(command) = &self.command else {
            let reason = "only-configured is on, and this matches no configured command; add one to the config";
            return if site.config.only_configured { Err(Refusal::new("only-configured", reason)) } else { Ok(()) };
        };
        // A path in an argument starts wherever the last step does, and an earlier `cd` may have been skipped.
        let mut directories = vec![site.cwd.clone()];
        for target in scripts.last().into_iter().flat_map(Script::steps).filter_map(|step| step.cd_target()) {
            let conditional = scripts
                .iter()
                .flat_map(|script| &script.pipelines)
                .skip(1)
                .any(|pipeline| pipeline.when != syntax::When::IfPassed);
            let entered: Vec<_> =
                directories.iter().map(|directory| paths::normalize(&directory.join(target))).collect();
            directories.retain(|_| conditional);
            directories.extend(entered);
            if directories.len() > 64 && !self.appended.is_empty() {
                return Err(Refusal::new(
                    "allowlist",
                    "too many `cd` steps to tell where an argument leads; move them into a script",
                ));
            }
            directories.truncate(65);
        }
        match &command.args {
            _ if self.appended.is_empty() => Ok(()),
            Some(allowlist) => {
                directories.iter().try_for_each(|cwd| allowlist.admit(&self.appended, &site.workspace, cwd))
            }
            None => Err(Refusal::new(
                "allowlist",
                format!("`{0}` takes no arguments; list the ones it may take in [commands.{0}.args]", command.name),
            )),
        }
    }

    /// Refuses what the repository asks for that nobody has agreed to.
    pub(super) fn check_trust(&self, site: &Site, request: &Request) -> Result<Result<(), Refusal>> {
        if request.vouches_for_config() {
            return Ok(Ok(()));
        }
        let (config, command) = (&site.config, self.command.as_ref());
        let mut asked = Vec::new();
        if !trust::is_trusted(&site.state.path, config, command, &site.workspace)? {
            asked.extend(trust::widenings(config, command, &site.workspace).iter().map(ToString::to_string));
        }
        for file in anchored(&request.grants, &site.origin).profiles.iter().filter(|name| name.starts_with('/')) {
            if programs::touches(file.as_ref(), &site.workspace)
                && Profile::parse(file, &site.policy_file(file.as_ref())?)?.widens()
            {
                asked.push(format!(
                    "the grants of the profile {file} (to trust it, list it in the config's `profiles`)"
                ));
            }
        }
        let reason = format!(
            "the repository asks for more than the default sandbox: {}. \
             If you agree, run `palisade trust`, or pass --trust-config",
            asked.join("; ")
        );
        Ok(if asked.is_empty() { Ok(()) } else { Err(Refusal::new("trust", reason)) })
    }
}

/// Another tool's switch is about that tool's commands, so an argv of the operator's passes it.
pub(super) fn check_switch(site: &Site, request: &Request) -> Result<(), Refusal> {
    let is_native = site.config.format == Format::Palisade;
    let key = match &request.safety {
        Some(safety) if !safety.allow_commands => "safety.allowCommands",
        _ if site.config.commands_enabled => return Ok(()),
        _ if is_native => "allow-commands",
        _ if matches!(request.target, Target::Argv(_)) => return Ok(()),
        _ => "safety.allowCommands",
    };
    Err(Refusal::new(SWITCHED_OFF, format!("commands are switched off; set {key} to true")))
}

/// Checks or spends the approval that the request's session holds for `scope`.
pub(super) fn apply_approval(
    site: &Site,
    request: &Request,
    capability: Capability,
    scope: Scope,
    action: ApprovalAction,
) -> Result<(), Refusal> {
    let Claim { id, tool } = request.claim.clone().unwrap_or_default();
    let (session, scope) = (request.session.as_deref().unwrap_or_default(), Scope { tool, ..scope });
    action(&site.state.path, session, capability, &scope, &site.workspace, id.as_deref())
}

type ApprovalAction = fn(&Path, &str, Capability, &Scope, &Path, Option<&str>) -> Result<(), Refusal>;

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
        env,
        secrets,
        accept_gap,
        allow_unsafe,
        capabilities,
        hide: _,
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
        ("--profile", profiles.iter().any(|name| name != "read-only")),
        ("--read", !read.is_empty()),
        ("--write", !write.is_empty()),
        ("--unhide", !unhide.is_empty()),
        ("--allow-host", !hosts.is_empty()),
        ("--env", !env.is_empty()),
        ("--secret", !secrets.is_empty()),
        ("--accept-gap", !accept_gap.is_empty()),
        ("--allow-unsafe", !allow_unsafe.is_empty()),
        ("--install or --capability", !capabilities.is_empty()),
    ];
    widening.into_iter().find(|(_, widens)| *widens).map(|(option, _)| option)
}
