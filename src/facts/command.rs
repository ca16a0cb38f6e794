//! Which command a request means: the one that it types, or the config's.

use std::{ffi::OsString, path::Path};

use super::project::Project;
use crate::{
    base::error::{Result, bail},
    config::request::{Request, Target},
    policy::{
        Refusal,
        command::{Command, Run},
        denylist,
        syntax::{self, Script, Step},
    },
};

pub(crate) struct Requested {
    /// The configured command that it names or matches.
    pub configured: Option<Command>,
    /// What the caller added to that command.
    pub appended: Vec<OsString>,
    /// Text that does not parse is refused later, so that it is logged.
    pub scripts: Result<Vec<Script>, Refusal>,
    pub text: String,
    /// What a script from a file amounts to, as an argv.
    inlined: Option<Vec<OsString>>,
}

impl Requested {
    pub(super) fn read(request: &Request, project: &Project, cwd: &Path) -> Result<Self> {
        let script = match &request.target {
            Target::Named(name, appended) => {
                return Ok(Self::named(project.config.command(name, request.package.as_deref())?, appended));
            }
            Target::Argv(argv) if argv.iter().all(|word| syntax::assignment(word).is_some()) => {
                bail!("no program was given; put one after `--`")
            }
            Target::Argv(argv) => Ok(Script::from_argv(argv.clone())),
            Target::Text(text) => syntax::parse(text),
        };
        let (mut configured, mut appended) = (None, Vec::new());
        if (project.config.only_configured || !request.stated_source().is_trusted())
            && let Ok(script) = &script
            && let Some((command, added)) = matching(script, project, cwd)
        {
            (configured, appended) = (Some(command.clone()), added);
        }
        let text = match (&request.target, &script) {
            (Target::Argv(_), Ok(script)) if script.steps().any(|step| !step.env.is_empty()) => script.to_string(),
            _ => request.target.text(),
        };
        let inlined =
            request.script.as_ref().map(|script| ["bash", "-c", "--", &script.text].map(OsString::from).into());
        Ok(Self { configured, appended, scripts: script.map(|script| vec![script]), text, inlined })
    }

    fn named(command: &Command, appended: &[OsString]) -> Self {
        let mut scripts = command.runs.iter().map(parse).collect::<Result<Vec<_>, _>>();
        let mut texts: Vec<_> = command.runs.iter().map(text_of).collect();
        if !appended.is_empty()
            && let Ok(scripts) = &mut scripts
            && let Some(last) = scripts.last_mut()
        {
            last.append(appended);
            // Spelled anew, because a comment at the end would swallow what is appended.
            texts = scripts.iter().map(Script::to_string).collect();
        }
        Self {
            configured: Some(command.clone()),
            appended: appended.to_vec(),
            scripts,
            text: texts.join("; "),
            inlined: None,
        }
    }

    /// The words of each command that it is sure to start, behind wrappers too.
    pub(crate) fn started_commands(&self) -> Vec<Vec<String>> {
        self.argvs().flat_map(|argv| denylist::started_commands(&argv)).collect()
    }

    /// All that the denylist judges.
    pub(crate) fn argvs(&self) -> impl Iterator<Item = Vec<OsString>> {
        self.steps().map(Step::argv).chain(self.inlined.clone())
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.scripts.iter().flatten().flat_map(Script::steps)
    }
}

fn text_of(run: &Run) -> String {
    match run {
        Run::Text(text) => text.trim().to_owned(),
        Run::Argv(argv) => crate::base::text::quote(&argv.iter().map(OsString::from).collect::<Vec<_>>()),
    }
}

fn parse(run: &Run) -> Result<Script, Refusal> {
    match run {
        Run::Text(text) => syntax::parse(text),
        Run::Argv(argv) => Ok(Script::from_argv(argv.iter().map(OsString::from).collect())),
    }
}

/// The configured command that `script` is, plus arguments. One that admits them is preferred.
fn matching<'a>(script: &Script, project: &'a Project, cwd: &Path) -> Option<(&'a Command, Vec<OsString>)> {
    let mut candidates = Vec::new();
    for command in &project.config.commands {
        if let Some(appended) = command.runs.iter().find_map(|run| appended_to(run, script)) {
            candidates.push((command, appended));
        }
    }
    candidates.into_iter().min_by_key(|(command, appended)| {
        let admitted = command.args.as_ref().is_some_and(|args| args.admit(appended, project.scope(), cwd).is_ok());
        (!appended.is_empty() && !admitted, appended.len())
    })
}

/// The arguments that turn `run` into `script`, if any do.
fn appended_to(run: &Run, script: &Script) -> Option<Vec<OsString>> {
    let mut configured = parse(run).ok()?;
    let own_words = configured.steps().last()?.words.len();
    let appended = script.steps().last()?.argv().get(own_words..)?.to_vec();
    configured.append(&appended);
    (configured == *script).then_some(appended)
}
