//! The decision, and what an allowed request may do.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::approval::Approval;
use super::environment::{Environment, Variables};
use super::withheld::{self, HiddenFromGit};
use super::{checks, credentials, directories, floor, stand_ins, warm};
use crate::boundary::{self, Covering, Landmarks, Toolkit};
use crate::error::Result;
use crate::findings::{Aftermath, Ended, Findings, Hold, Owner};
use crate::git::Repository;
use crate::policy::grants::Grants;
use crate::policy::names::{Capability, SandboxMode};
use crate::policy::outcome::{Denial, SandboxReport, Withheld};
use crate::policy::syntax::{Script, Step, quote};
use crate::policy::{Check, Refusal, denylist};
use crate::process::{Unstarted, Wiring};
use crate::proxy::Credential;
use crate::redact::{Format, Redactor, Secrets, Source, StandIn, StandIns};
use crate::resolve::Context;
use crate::sandbox::{Boundary, Cover, Tier};
use crate::workspace::programs::SearchPath;

const MOST_NAMED_FILES: usize = 10;

#[must_use]
pub(crate) enum Verdict {
    Allowed(Box<Permit>),
    /// A required protection that the host lacks outranks some refusals. To find out, `trial` permits
    /// building the sandbox, and no script.
    Refused {
        refusal: Refusal,
        trial: Option<Box<Permit>>,
    },
}

/// Leave to build one sandbox and run these scripts in it. Its fields are private, so only [`decide`] makes one.
pub(crate) struct Permit {
    context: Context,
    scripts: Vec<Script>,
    toolkit: Toolkit,
    cache: Option<PathBuf>,
    boundary: Arc<Boundary>,
    credentials: Vec<Arc<Credential>>,
    covering: Covering,
    /// The variables that hold a secret, with their stand-ins.
    replaced: Variables,
}

/// An error is a fault, such as a path that does not exist, and no verdict.
pub(crate) fn decide(context: Context) -> Result<Verdict> {
    if let Err(refusal) = checks::standing(&context, checks::trust(&context)?) {
        return Ok(Verdict::Refused { refusal, trial: None });
    }
    if let Err(refusal) = checks::command(&context) {
        let requires = !floor::required(&context.grants).is_empty();
        let trial = if requires { Some(Permit::new(context, Vec::new())?) } else { None };
        return Ok(Verdict::Refused { refusal, trial });
    }
    let scripts = context.command.scripts.clone().unwrap_or_default();
    Ok(Verdict::Allowed(Permit::new(context, scripts)?))
}

impl Permit {
    fn new(context: Context, scripts: Vec<Script>) -> Result<Box<Self>> {
        let mut stand_ins = StandIns::new(context.place.scope());
        let credentials = credentials::read(&context, &mut stand_ins)?;
        let toolkit = Toolkit::select(&context)?;
        let cache = directories::private_cache(&context);
        directories::make_package_caches(&context, &toolkit, cache.as_deref());
        directories::make_tool_directories(&context);
        directories::make_hooks(&context);
        let (mut boundary, mut covering) = boundary::build(&context, &toolkit, cache.as_deref(), stand_ins)?;
        let replaced = stand_ins::for_variables(&context, &mut covering.stand_ins);
        directories::close_defaults(&context, &mut boundary);
        Ok(Box::new(Self {
            context,
            scripts,
            toolkit,
            cache,
            boundary: Arc::new(boundary),
            credentials,
            covering,
            replaced,
        }))
    }

    /// For Palisade's own files, which exist only once the run is logged. A permit can narrow, never widen.
    pub(crate) fn protect(&mut self, path: &Path) {
        boundary::protect(Arc::make_mut(&mut self.boundary), path);
    }

    /// For a run that is about to start: a check has no use for it.
    pub(crate) fn warm_caches(&self) {
        if let Some(cache) = &self.cache {
            warm::refresh_shadows(&self.context, &self.toolkit, &self.boundary, cache);
        }
    }

    pub(crate) fn scripts(&self) -> &[Script] {
        &self.scripts
    }

    pub(crate) fn boundary(&self) -> &Arc<Boundary> {
        &self.boundary
    }

    pub(crate) fn grants(&self) -> &Grants {
        &self.context.grants
    }

    pub(crate) fn command_text(&self) -> &str {
        &self.context.command.text
    }

    pub(crate) fn repository(&self) -> Option<&Repository> {
        self.context.place.repository.as_ref()
    }

    pub(crate) fn findings(&self) -> &Findings {
        &self.context.findings
    }

    pub(crate) fn wiring(&self) -> &Wiring {
        &self.context.request.wiring
    }

    pub(crate) fn fails_on_denial(&self) -> bool {
        self.context.request.fail_on_denial
    }

    pub(crate) fn profile_names(&self) -> impl Iterator<Item = &str> {
        self.toolkit.profiles.iter().map(|profile| profile.name.as_str())
    }

    pub(crate) fn landmarks(&self) -> Landmarks {
        Landmarks::new(&self.context, &self.toolkit)
    }

    pub(crate) fn environment(&self, tier: Tier, moved_home: Option<&Path>, proxy_port: Option<u16>) -> Variables {
        let environment = Environment { moved_home, ..self.environment_for(tier) };
        if self.only_observes() { environment.whole(proxy_port) } else { environment.build(proxy_port) }
    }

    fn environment_for(&self, tier: Tier) -> Environment<'_> {
        let Self { context, toolkit, boundary, cache, credentials, replaced, .. } = self;
        Environment {
            context,
            toolkit,
            boundary,
            cache: cache.as_deref(),
            credentials,
            replaced,
            tier,
            moved_home: None,
        }
    }

    pub(crate) fn credentials(&self) -> &[Arc<Credential>] {
        &self.credentials
    }

    pub(crate) fn root_files(&self) -> Vec<PathBuf> {
        credentials::root_files(&self.context)
    }

    /// Where else a credential's value was found, for a command that is `passed` these variables.
    pub(crate) fn credential_warnings(&self, passed: &Variables, cover: Cover) -> Vec<String> {
        credentials::warnings(&self.context, &self.credentials, &self.boundary, passed, cover)
    }

    pub(crate) fn only_observes(&self) -> bool {
        self.boundary.mode == SandboxMode::Observe
    }

    /// The variables that a confined run of this tier would go without.
    pub(crate) fn variable_denials(&self, tier: Tier) -> Vec<Denial> {
        self.environment_for(tier).denials()
    }

    /// What a command that is `passed` these variables goes without.
    pub(crate) fn withheld(&self, passed: &Variables, cover: Cover) -> Withheld {
        let variables = withheld::variables(&self.context, &self.toolkit, passed);
        Withheld { variables, files: withheld::files(&self.boundary, cover) }
    }

    /// The stand-ins that a command gets with these variables, in a sandbox that has `cover`.
    pub(crate) fn stand_ins(&self, passed: &Variables, cover: Cover) -> Vec<StandIn> {
        let is_given = |stand_in: &&StandIn| match &stand_in.source {
            Source::Variable => {
                passed.get(OsStr::new(&stand_in.name)) != self.context.place.variables.get(OsStr::new(&stand_in.name))
                    && passed.contains_key(OsStr::new(&stand_in.name))
            }
            Source::File(path) => {
                self.boundary.hidden.get(path).is_some_and(|it| self.boundary.shows_a_copy(it, cover))
            }
        };
        self.covering.stand_ins.given.iter().filter(is_given).cloned().collect()
    }

    /// What the masker has to learn beyond what the request knew: the toolchains' secrets, and the stand-ins.
    pub(crate) fn more_secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        self.covering.tools_files.add_secrets(&mut secrets);
        let given = self.covering.stand_ins.given.iter().map(|stand_in| &stand_in.text);
        for text in given.chain(self.credentials.iter().map(|credential| &credential.stand_in)) {
            secrets.add_stand_in(text);
        }
        secrets
    }

    pub(crate) fn flag_for_real_value(&self, StandIn { source, name, .. }: &StandIn) -> String {
        if let Source::File(path) = source {
            let file = self.context.findings.secret_files.iter().find(|file| file.real == *path);
            let format =
                file.filter(|file| file.owner == Owner::Project).and_then(|file| Some(file.document()?.format));
            if name.is_empty() || !matches!(format, Some(Format::Dotenv | Format::Shell)) {
                return self.context.flag_to_show(path);
            }
        }
        quote(&["--secret".into(), name.into()])
    }

    /// The lines of a `.gitignore` for caches, logs and test reports.
    pub(crate) fn disposable_files(&self) -> impl Iterator<Item = &String> {
        self.toolkit.profiles.iter().flat_map(|profile| &profile.disposable)
    }

    pub(crate) fn hidden_from_git(&self, cover: Cover) -> Option<HiddenFromGit> {
        withheld::from_git(&self.context, &self.boundary, cover)
    }

    /// Refuses a sandbox that lacks a protection which the request insists on.
    pub(crate) fn check_floor(&self, report: &SandboxReport) -> Check {
        floor::check(self.grants(), report)
    }

    /// What to say before a run in the sandbox that `report` describes.
    pub(crate) fn warnings(&self, report: &SandboxReport) -> Vec<String> {
        let mut warnings = self.covering.warnings.clone();
        if let Some(more) = warnings.len().checked_sub(MOST_NAMED_FILES).filter(|more| *more > 0) {
            warnings.truncate(MOST_NAMED_FILES);
            warnings.push(format!("{more} more files are hidden whole; `palisade check` lists them"));
        }
        let Boundary { workspace, cwd, .. } = &*self.boundary;
        if workspace.is_none() && self.boundary.granted(cwd).is_none() {
            warnings.push(format!(
                "{} is never a workspace, so the command cannot use it; change to a project, or pass --read or --write",
                cwd.display()
            ));
        }
        if self.grants().has(Capability::PackageInstall) && !self.toolkit.marked_only.is_empty() {
            warnings.push(format!(
                "files in the workspace make --install open the caches of {} too; choose with --profile",
                self.toolkit.marked_only.join(", ")
            ));
        }
        warnings.extend(floor::warning(self.grants(), report));
        warnings
    }

    /// Keeps what is hidden from this run hidden from later ones, whatever it does to git.
    pub(crate) fn hold(&self) -> Result<Option<Hold>> {
        self.context.findings.hold()
    }

    pub(crate) fn aftermath(
        &self,
        hold: Option<Hold>,
        cover: Cover,
        wrote: &dyn Fn(&Path) -> bool,
        redactor: &Redactor,
    ) -> Result<Aftermath> {
        let could_write = |path: &Path| {
            !cover.protects || (self.boundary.holds_writable_file(path) && self.boundary.protecting(path).is_none())
        };
        self.context.findings.aftermath(hold, &Ended { could_write: &could_write, wrote, redactor })
    }

    pub(crate) fn spend_approval(&self) -> Check {
        match Approval::of_command(&self.context)? {
            Some(approval) => approval.spend(),
            None => Ok(()),
        }
    }

    /// The file that a step will execute. Its words are judged again, now that their globs are expanded.
    pub(crate) fn admit(&self, step: &Step, argv: &[OsString]) -> Result<PathBuf, Unstarted> {
        let Context { place, cwd, grants, .. } = &self.context;
        if step.words.iter().any(|word| word.glob.is_some()) {
            checks::denied(&self.context, argv).map_err(Unstarted::Refused)?;
        }
        let name = argv.first().ok_or(Unstarted::NotOnPath)?;
        if name.as_encoded_bytes().contains(&b'/') {
            return Ok(name.into());
        }
        let assigned = step.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, value)| value);
        let path = match assigned.or(grants.literal("PATH")) {
            Some(value) => SearchPath(env::split_paths(value).map(|directory| cwd.join(directory)).collect()),
            None => self.toolkit.path.clone(),
        };
        let text = name.to_string_lossy();
        let guarded = denylist::has_rules_for(&text) || place.config.deny.iter().any(|rule| rule.program == text);
        let found = path.find(name, place.scope(), guarded).or_else(|| path.find_unusable(name, place.scope()));
        found.ok_or(Unstarted::NotOnPath)
    }
}
