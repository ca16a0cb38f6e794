//! Whether a request may run: the one decision that `run`, `check` and every other caller share.

use std::ffi::OsString;
use std::path::Path;

use super::request::{Request, Target};
use super::site::Site;
use crate::config::profile::Profile;
use crate::config::{approvals, trust};
use crate::error::{Error, Result};
use crate::policy::capability::{self, Scope};
use crate::policy::command::{Command, Run};
use crate::policy::grants::Grants;
use crate::policy::names::{Capability, Network, SandboxMode, UnknownName};
use crate::policy::syntax::{self, MAX_COMMAND_BYTES, Script};
use crate::policy::{Refusal, denylist};
use crate::workspace::paths;

/// The one rule whose refusal is `skipped`, not `blocked`.
pub(super) const SWITCHED_OFF: &str = "commands-off";

/// A request, read against the config.
pub(super) struct Asked {
    /// The configured command that it names or matches.
    pub command: Option<Command>,
    pub scripts: Result<Vec<Script>, Refusal>,
    /// What the caller added to that command.
    appended: Vec<OsString>,
    /// The config's and the caller's, merged.
    pub grants: Grants,
    pub text: String,
}

impl Asked {
    pub(super) fn read(site: &Site, request: &Request) -> Result<Self> {
        let (command, scripts, appended, text) = match &request.target {
            Target::Named(name, appended) => {
                let command = site.config.command(name, request.package.as_deref())?;
                let text = command
                    .runs
                    .iter()
                    .map(text_of)
                    .chain((!appended.is_empty()).then(|| syntax::quote(appended)));
                let separator = |index| {
                    if index == 0 {
                        ""
                    } else if index < command.runs.len() {
                        "; "
                    } else {
                        " "
                    }
                };
                let text = text
                    .enumerate()
                    .flat_map(|(index, part)| [separator(index).to_owned(), part])
                    .collect();
                let scripts = command.runs.iter().map(parse).collect::<Result<Vec<_>, _>>().map(
                    |mut scripts| {
                        scripts.last_mut().into_iter().for_each(|last| last.append(appended));
                        scripts
                    },
                );
                (Some(command), scripts, appended.clone(), text)
            }
            typed => {
                let script = match typed {
                    Target::Text(text) => syntax::parse(text),
                    _ if typed.words().is_empty() => {
                        return Err(Error::new("no program was given; put one after `--`"));
                    }
                    _ => Ok(Script::from_argv(typed.words())),
                };
                let must_match =
                    site.config.only_configured || !request.stated_source().is_trusted();
                let (command, appended) = script
                    .as_ref()
                    .ok()
                    .filter(|_| must_match)
                    .and_then(|script| matching(script, site))
                    .unzip();
                (
                    command,
                    script.map(|script| vec![script]),
                    appended.unwrap_or_default(),
                    typed.text(),
                )
            }
        };
        let configured = site.config.grants_for(command, &site.workspace);
        let mut grants = configured.clone();
        grants.merge(&anchored(&request.grants, &site.origin));
        if !request.stated_source().is_trusted() {
            grants.timeout = grants.timeout.into_iter().chain(configured.timeout).min();
            grants.max_memory = grants.max_memory.into_iter().chain(configured.max_memory).min();
            grants.max_procs = grants.max_procs.into_iter().chain(configured.max_procs).min();
        }
        let known: Vec<_> = denylist::rule_ids()
            .into_iter()
            .chain(site.config.deny.iter().map(|rule| rule.id.as_str()))
            .collect();
        if let Some(unknown) =
            request.grants.allow_unsafe.iter().find(|id| !known.contains(&id.as_str()))
        {
            return Err(Error::new(format!(
                "--allow-unsafe: {}",
                UnknownName::new("rule", unknown, &known)
            )));
        }
        Ok(Self { command: command.cloned(), scripts, appended, grants, text })
    }

    /// The outer error is a fault; the inner one is the verdict. It spends no approval.
    pub(super) fn decide(&self, site: &Site, request: &Request) -> Result<Result<(), Refusal>> {
        let untrusted = self.untrusted_widenings(site, request)?;
        Ok((|| {
            let scripts = self.scripts.as_ref().map_err(Refusal::clone)?;
            self.check_size()?;
            if !site.config.commands_enabled && !matches!(request.target, Target::Argv(_)) {
                return Err(Refusal::new(
                    SWITCHED_OFF,
                    "commands are switched off; set safety.allowCommands to true",
                ));
            }
            self.check_source(site, request)?;
            if !untrusted.is_empty() {
                let asks = untrusted.join("; ");
                return Err(Refusal::new(
                    "trust",
                    format!(
                        "the repository asks for more than the default sandbox: {asks}. If you agree, run `palisade trust`, or pass --trust-config"
                    ),
                ));
            }
            self.approval(site, request, approvals::check)?;
            self.check_allowlist(site, scripts)?;
            for script in scripts.iter().filter(|_| {
                site.config.rules.iter().any(|rule| rule.capability == Capability::CommandExecute)
            }) {
                // The source was judged above: the rules are the operator's, whoever asks.
                let (scope, operator) = (
                    Scope { command: Some(script.to_string()), ..Scope::default() },
                    crate::policy::names::Source::UserConfig,
                );
                capability::decide(
                    &site.config.rules,
                    operator,
                    Capability::CommandExecute,
                    &scope,
                    &site.workspace,
                )?;
            }
            scripts
                .iter()
                .flat_map(Script::steps)
                .try_for_each(|step| self.check_denylist(site, &step.argv()))
        })())
    }

    pub(super) fn check_denylist(&self, site: &Site, argv: &[OsString]) -> Result<(), Refusal> {
        denylist::check(argv, &site.config.deny, &self.grants.allow_unsafe)
    }

    /// Applies `action`, which checks or spends, to the approval that the command needs, if it needs one.
    pub(super) fn approval(
        &self,
        site: &Site,
        request: &Request,
        action: ApprovalAction,
    ) -> Result<(), Refusal> {
        let Some(command) = self.command.as_ref().filter(|command| command.approval) else {
            return Ok(());
        };
        let Some(session) = &request.session else {
            let name = &command.name;
            return Err(Refusal::new(
                "approval",
                format!(
                    "`{name}` needs an approval; run `palisade approve --session ID {name}`, then pass --session ID"
                ),
            ));
        };
        action(
            &site.state.path,
            session,
            Capability::CommandExecute,
            &Scope { command: Some(self.text.clone()), ..Scope::default() },
            &site.workspace,
            None,
        )
    }

    fn check_size(&self) -> Result<(), Refusal> {
        match self.command.is_some() && self.text.len() > MAX_COMMAND_BYTES {
            true => {
                Err(Refusal::new("limit", "the command is over 128 KiB; move it into a script"))
            }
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
        let refuse = |reason: String| {
            Err(Refusal::new("source", format!("the source `{source}` is untrusted, so {reason}")))
        };
        let configured = site.config.grants_for(self.command.as_ref(), &site.workspace);
        match (&self.command, widening_option(&request.grants, &configured)) {
            (_, Some(option)) => {
                refuse(format!("it cannot use {option}; put that in the config, and trust it"))
            }
            (None, _) => {
                refuse("it gets only a configured command whose `sources` names it".into())
            }
            (Some(command), _) if !command.sources.contains(&source) => refuse(format!(
                "it cannot run `{}`; add it to that command's `sources`",
                command.name
            )),
            _ => Ok(()),
        }
    }

    fn check_allowlist(&self, site: &Site, scripts: &[Script]) -> Result<(), Refusal> {
        let Some(command) = &self.command else {
            let reason = "only-configured is on, and this matches no configured command; add one to the config";
            return if site.config.only_configured {
                Err(Refusal::new("only-configured", reason))
            } else {
                Ok(())
            };
        };
        // A path in an argument starts wherever the last step does, and an earlier `cd` may have been skipped.
        let mut directories = vec![site.cwd.clone()];
        for target in
            scripts.last().into_iter().flat_map(Script::steps).filter_map(|step| step.cd_target())
        {
            let conditional = scripts
                .iter()
                .flat_map(|script| &script.pipelines)
                .skip(1)
                .any(|pipeline| pipeline.when != syntax::When::IfPassed);
            let entered: Vec<_> = directories
                .iter()
                .map(|directory| paths::normalize(&directory.join(target)))
                .collect();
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
            Some(allowlist) => directories
                .iter()
                .try_for_each(|cwd| allowlist.admit(&self.appended, &site.workspace, cwd)),
            None => Err(Refusal::new(
                "allowlist",
                format!(
                    "`{0}` takes no arguments; list the ones it may take in [commands.{0}.args]",
                    command.name
                ),
            )),
        }
    }

    /// What the repository asks for that nobody has agreed to.
    fn untrusted_widenings(&self, site: &Site, request: &Request) -> Result<Vec<String>> {
        if request.trust_config || request.config_ref.is_some() {
            return Ok(Vec::new());
        }
        let (config, command) = (&site.config, self.command.as_ref());
        let mut asked = Vec::new();
        if !trust::is_trusted(&site.state.path, config, command, &site.workspace)? {
            asked.extend(
                trust::widenings(config, command, &site.workspace).iter().map(ToString::to_string),
            );
        }
        for file in anchored(&request.grants, &site.origin)
            .profiles
            .iter()
            .filter(|name| name.starts_with('/'))
        {
            if crate::workspace::programs::touches(file.as_ref(), &site.workspace)
                && Profile::parse(file, &site.policy_file(file.as_ref())?)?.widens()
            {
                asked.push(format!("the grants of the profile {file} (to trust it, list it in the config's `profiles`)"));
            }
        }
        Ok(asked)
    }
}

type ApprovalAction =
    fn(&Path, &str, Capability, &Scope, &Path, Option<&str>) -> Result<(), Refusal>;

fn text_of(run: &Run) -> String {
    match run {
        Run::Text(text) => text.trim().to_owned(),
        Run::Argv(argv) => syntax::quote(&argv.iter().map(OsString::from).collect::<Vec<_>>()),
    }
}

fn parse(run: &Run) -> Result<Script, Refusal> {
    match run {
        Run::Text(text) => syntax::parse(text),
        Run::Argv(argv) => Ok(Script::from_argv(argv.iter().map(OsString::from).collect())),
    }
}

/// The configured command that `script` is, plus arguments. One that admits them is preferred.
fn matching<'a>(script: &Script, site: &'a Site) -> Option<(&'a Command, Vec<OsString>)> {
    let words = script.steps().last()?.argv();
    let appended_to = |run: &Run| {
        let mut configured = parse(run).ok()?;
        let appended = words.get(configured.steps().last()?.words.len()..)?.to_vec();
        configured.append(&appended);
        (configured == *script).then_some(appended)
    };
    let candidates = site
        .config
        .commands
        .iter()
        .filter_map(|command| Some((command, command.runs.iter().find_map(appended_to)?)));
    candidates.min_by_key(|(command, appended)| {
        let admits = appended.is_empty()
            || command
                .args
                .as_ref()
                .is_some_and(|args| args.admit(appended, &site.workspace, &site.cwd).is_ok());
        (!admits, appended.len())
    })
}

/// The caller's grants, with their paths made absolute.
fn anchored(typed: &Grants, cwd: &Path) -> Grants {
    let mut grants = typed.clone();
    grants
        .read
        .iter_mut()
        .chain(&mut grants.write)
        .for_each(|path| *path = paths::absolute(path, cwd));
    for file in
        grants.profiles.iter_mut().filter(|name| name.contains('/') || name.ends_with(".toml"))
    {
        *file =
            paths::normalize(&paths::absolute(file.as_ref(), cwd)).to_string_lossy().into_owned();
    }
    grants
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
            mode.is_some_and(|mode| {
                mode != SandboxMode::Required && mode != configured.mode.unwrap_or_default()
            }),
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
