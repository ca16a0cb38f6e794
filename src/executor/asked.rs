//! A request, read against the config: which command it is, and which grants it would get.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use super::request::{Request, Target};
use super::site::Site;
use crate::config::Format;
use crate::error::{Result, bail};
use crate::policy::command::{Command, Run};
use crate::policy::grants::{EnvGrant, Grants};
use crate::policy::names::UnknownName;
use crate::policy::syntax::{self, Script};
use crate::policy::{Refusal, capability, denylist};
use crate::workspace::{paths, programs};

pub(super) struct Asked {
    /// The configured command that it names or matches.
    pub command: Option<Command>,
    pub scripts: Result<Vec<Script>, Refusal>,
    /// What the caller added to that command.
    pub appended: Vec<OsString>,
    /// The config's and the caller's, merged.
    pub grants: Grants,
    pub text: String,
}

impl Asked {
    pub(super) fn read(site: &Site, request: &Request) -> Result<Self> {
        let mut asked = match &request.target {
            Target::Named(name, appended) => {
                Self::named(site.config.command(name, request.package.as_deref())?, appended)
            }
            Target::Argv(argv) if argv.is_empty() => {
                bail!("no program was given; put one after `--`")
            }
            Target::Argv(argv) => Self::typed(Ok(Script::from_argv(argv.clone())), site, request),
            Target::Text(text) => Self::typed(syntax::parse(text), site, request),
        };
        asked.grants = merged_grants(site, request, asked.command.as_ref())?;
        Ok(asked)
    }

    fn named(command: &Command, appended: &[OsString]) -> Self {
        let mut scripts = command.runs.iter().map(parse).collect::<Result<Vec<_>, _>>();
        let texts: Vec<_> = match &mut scripts {
            // Spelled anew, because a comment at the end would swallow what is appended.
            Ok(scripts) if !appended.is_empty() => {
                scripts.last_mut().into_iter().for_each(|last| last.append(appended));
                scripts.iter().map(Script::to_string).collect()
            }
            _ => command.runs.iter().map(text_of).collect(),
        };
        let (command, appended) = (Some(command.clone()), appended.to_vec());
        Self { command, scripts, appended, grants: Grants::default(), text: texts.join("; ") }
    }

    fn typed(script: Result<Script, Refusal>, site: &Site, request: &Request) -> Self {
        let must_match = site.config.only_configured || !request.stated_source().is_trusted();
        let found = script.as_ref().ok().filter(|_| must_match);
        let (command, appended) = found.and_then(|script| matching(script, site)).unzip();
        Self {
            command: command.cloned(),
            scripts: script.map(|script| vec![script]),
            appended: appended.unwrap_or_default(),
            grants: Grants::default(),
            text: request.target.text(),
        }
    }
}

fn merged_grants(site: &Site, request: &Request, command: Option<&Command>) -> Result<Grants> {
    let configured = site.config.grants_for(command, &site.workspace);
    let mut grants = configured.clone();
    // Writing inside the workspace needs no trust, so it must not undo the caller's `read-only`.
    if request.grants.profiles.iter().any(|name| name == "read-only") {
        grants.write.retain(|path| !programs::touches(path, &site.workspace));
    }
    // Test runners that watch for changes would otherwise never end, so CodeDecay sets this.
    if request.safety.is_some() || command.is_some() && site.config.format == Format::CodeDecay {
        let value = Some(env::var_os("CI").unwrap_or("1".into()));
        grants.env.insert(0, EnvGrant { name: "CI".into(), value });
    }
    if let Some(safety) = request.own_policy() {
        let lifted = denylist::rule_ids().into_iter().filter(|_| safety.allow_unsafe_commands);
        grants.merge(&Grants {
            mode: safety.mode,
            allow_unsafe: lifted.map(String::from).collect(),
            ..capability::grants(&safety.rules, &site.origin)
        });
    }
    grants.merge(&anchored(&request.grants, &site.origin));
    if !request.stated_source().is_trusted() {
        grants.timeout = grants.timeout.into_iter().chain(configured.timeout).min();
        grants.max_memory = grants.max_memory.into_iter().chain(configured.max_memory).min();
        grants.max_procs = grants.max_procs.into_iter().chain(configured.max_procs).min();
    }
    for id in &request.grants.allow_unsafe {
        let mut known = denylist::rule_ids();
        known.extend(site.config.deny.iter().map(|rule| rule.id.as_str()));
        if !known.contains(&id.as_str()) {
            bail!("--allow-unsafe: {}", UnknownName::new("rule", id, &known));
        }
    }
    Ok(grants)
}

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
    let candidates =
        site.config.commands.iter().filter_map(|command| Some((command, command.runs.iter().find_map(appended_to)?)));
    candidates.min_by_key(|(command, appended)| {
        let admits = appended.is_empty()
            || command.args.as_ref().is_some_and(|args| args.admit(appended, &site.workspace, &site.cwd).is_ok());
        (!admits, appended.len())
    })
}

/// The caller's grants, with their paths made absolute.
pub(crate) fn anchored(typed: &Grants, cwd: &Path) -> Grants {
    let mut grants = typed.clone();
    grants.read.iter_mut().chain(&mut grants.write).for_each(|path| *path = paths::absolute(path, cwd));
    for file in grants.profiles.iter_mut().filter(|name| name.contains('/') || name.ends_with(".toml")) {
        *file = paths::normalize(&paths::absolute(file.as_ref(), cwd)).to_string_lossy().into_owned();
    }
    grants
}
