//! The decision, and what an allowed request may do.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::approval::Approval;
use super::boundary::{self, Copied};
use super::environment::{Environment, Variables};
use super::withheld::{self, HiddenFromGit};
use super::{checks, credentials, required, stand_ins};
use crate::base::error::Result;
use crate::base::programs::SearchPath;
use crate::config::Stdio;
use crate::facts::{Facts, KnownPaths};
use crate::policy::grants::Grants;
use crate::policy::names::{Capability, SandboxMode};
use crate::policy::outcome::{Denial, SandboxReport, Withheld};
use crate::policy::syntax::{Script, Step, quote};
use crate::policy::{Check, Refusal, denylist};
use crate::proxy::Credential;
use crate::redact::{Format, Redactor, Secrets, Source, StandIn, StandIns};
use crate::run::directories;
use crate::sandbox::{Boundary, FileEnforcement, Tier, Unstarted};
use crate::scan::git::Repository;
use crate::scan::{Ended, Hold, Owner, PostRun, Scan};
use crate::toolchain::{Toolchains, shadows};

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
    facts: Facts,
    scripts: Vec<Script>,
    toolchains: Toolchains,
    cache: Option<PathBuf>,
    boundary: Arc<Boundary>,
    credentials: Vec<Arc<Credential>>,
    copied: Copied,
    /// The variables that hold a secret, with their stand-ins.
    replaced: Variables,
}

/// An error is a fault, such as a path that does not exist, and no verdict.
pub(crate) fn decide(facts: Facts) -> Result<Verdict> {
    if let Err(refusal) = checks::caller(&facts, checks::trust(&facts)?) {
        return Ok(Verdict::Refused { refusal, trial: None });
    }
    if let Err(refusal) = checks::command(&facts) {
        let requires = !required::required(&facts.grants).is_empty();
        let trial = if requires { Some(Permit::new(facts, Vec::new())?) } else { None };
        return Ok(Verdict::Refused { refusal, trial });
    }
    let scripts = facts.command.scripts.clone().unwrap_or_default();
    Ok(Verdict::Allowed(Permit::new(facts, scripts)?))
}

impl Permit {
    fn new(facts: Facts, scripts: Vec<Script>) -> Result<Box<Self>> {
        let mut stand_ins = StandIns::new(facts.project.scope());
        let credentials = credentials::read(&facts, &mut stand_ins)?;
        let toolchains = Toolchains::select(&facts)?;
        let cache = directories::private_cache(&facts);
        directories::make_package_caches(&facts, &toolchains, cache.as_deref());
        directories::make_tool_directories(&facts);
        directories::make_hooks(&facts);
        let (mut boundary, mut copied) = boundary::build(&facts, &toolchains, cache.as_deref(), stand_ins)?;
        let replaced = stand_ins::for_variables(&facts, &mut copied.stand_ins);
        directories::close_defaults(&facts, &mut boundary);
        Ok(Box::new(Self {
            facts,
            scripts,
            toolchains,
            cache,
            boundary: Arc::new(boundary),
            credentials,
            copied,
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
            shadows::refresh_shadows(&self.facts, &self.toolchains, &self.boundary, cache);
        }
    }

    pub(crate) fn scripts(&self) -> &[Script] {
        &self.scripts
    }

    pub(crate) fn boundary(&self) -> &Arc<Boundary> {
        &self.boundary
    }

    pub(crate) fn grants(&self) -> &Grants {
        &self.facts.grants
    }

    pub(crate) fn command_text(&self) -> &str {
        &self.facts.command.text
    }

    pub(crate) fn repository(&self) -> Option<&Repository> {
        self.facts.project.repository.as_ref()
    }

    pub(crate) fn scan(&self) -> &Scan {
        &self.facts.scan
    }

    pub(crate) fn stdio(&self) -> &Stdio {
        &self.facts.request.stdio
    }

    pub(crate) fn fails_on_denial(&self) -> bool {
        self.facts.request.fail_on_denial
    }

    pub(crate) fn profile_names(&self) -> impl Iterator<Item = &str> {
        self.toolchains.profiles.iter().map(|profile| profile.name.as_str())
    }

    pub(crate) fn known_paths(&self) -> KnownPaths {
        KnownPaths::new(&self.facts, &self.toolchains)
    }

    pub(crate) fn environment(&self, tier: Tier, moved_home: Option<&Path>, proxy_port: Option<u16>) -> Variables {
        let environment = Environment { moved_home, ..self.environment_for(tier) };
        if self.only_observes() { environment.whole(proxy_port) } else { environment.build(proxy_port) }
    }

    fn environment_for(&self, tier: Tier) -> Environment<'_> {
        let Self { facts, toolchains, boundary, cache, credentials, replaced, .. } = self;
        Environment {
            facts,
            toolchains,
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
        credentials::root_files(&self.facts)
    }

    /// Where else a credential's value was found, for a command that is `passed` these variables.
    pub(crate) fn credential_warnings(&self, passed: &Variables, enforcement: FileEnforcement) -> Vec<String> {
        credentials::warnings(&self.facts, &self.credentials, &self.boundary, passed, enforcement)
    }

    pub(crate) fn only_observes(&self) -> bool {
        self.boundary.mode == SandboxMode::Observe
    }

    /// The variables that a confined run of this tier would go without.
    pub(crate) fn variable_denials(&self, tier: Tier) -> Vec<Denial> {
        self.environment_for(tier).denials()
    }

    /// What a command that is `passed` these variables goes without.
    pub(crate) fn withheld(&self, passed: &Variables, enforcement: FileEnforcement) -> Withheld {
        let variables = withheld::variables(&self.facts, &self.toolchains, passed);
        Withheld { variables, files: withheld::files(&self.boundary, enforcement) }
    }

    /// The stand-ins that a command gets with these variables, in a sandbox that has `cover`.
    pub(crate) fn stand_ins(&self, passed: &Variables, enforcement: FileEnforcement) -> Vec<StandIn> {
        let is_given = |stand_in: &&StandIn| match &stand_in.source {
            Source::Variable => {
                passed.get(OsStr::new(&stand_in.name)) != self.facts.project.variables.get(OsStr::new(&stand_in.name))
                    && passed.contains_key(OsStr::new(&stand_in.name))
            }
            Source::File(path) => {
                self.boundary.hidden.get(path).is_some_and(|it| self.boundary.shows_a_copy(it, enforcement))
            }
        };
        self.copied.stand_ins.given.iter().filter(is_given).cloned().collect()
    }

    /// What the masker has to learn beyond what the request knew: the toolchains' secrets, and the stand-ins.
    pub(crate) fn more_secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        self.copied.tools_files.add_secrets(&mut secrets);
        let given = self.copied.stand_ins.given.iter().map(|stand_in| &stand_in.text);
        for text in given.chain(self.credentials.iter().map(|credential| &credential.stand_in)) {
            secrets.add_stand_in(text);
        }
        secrets
    }

    pub(crate) fn flag_for_real_value(&self, StandIn { source, name, .. }: &StandIn) -> String {
        if let Source::File(path) = source {
            let file = self.facts.scan.secret_files.iter().find(|file| file.real == *path);
            let format =
                file.filter(|file| file.owner == Owner::Project).and_then(|file| Some(file.document()?.format));
            if name.is_empty() || !matches!(format, Some(Format::Dotenv | Format::Shell)) {
                return self.facts.flag_to_show(path);
            }
        }
        quote(&["--secret".into(), name.into()])
    }

    /// The lines of a `.gitignore` for caches, logs and test reports.
    pub(crate) fn disposable_files(&self) -> impl Iterator<Item = &String> {
        self.toolchains.profiles.iter().flat_map(|profile| &profile.disposable)
    }

    pub(crate) fn hidden_from_git(&self, enforcement: FileEnforcement) -> Option<HiddenFromGit> {
        withheld::from_git(&self.facts, &self.boundary, enforcement)
    }

    /// Refuses a sandbox that lacks a protection which the request insists on.
    pub(crate) fn check_required(&self, report: &SandboxReport) -> Check {
        required::check(self.grants(), report)
    }

    /// What to say before a run in the sandbox that `report` describes.
    pub(crate) fn warnings(&self, report: &SandboxReport) -> Vec<String> {
        let mut warnings = self.copied.warnings.clone();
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
        if self.grants().has(Capability::PackageInstall) && !self.toolchains.marked_only.is_empty() {
            warnings.push(format!(
                "files in the workspace make --install open the caches of {} too; choose with --profile",
                self.toolchains.marked_only.join(", ")
            ));
        }
        warnings.extend(required::warning(self.grants(), report));
        warnings
    }

    /// Keeps what is hidden from this run hidden from later ones, whatever it does to git.
    pub(crate) fn hold(&self) -> Result<Option<Hold>> {
        self.facts.scan.hold()
    }

    pub(crate) fn post_run(
        &self,
        hold: Option<Hold>,
        enforcement: FileEnforcement,
        wrote: &dyn Fn(&Path) -> bool,
        redactor: &Redactor,
    ) -> Result<PostRun> {
        let could_write = |path: &Path| {
            !enforcement.protects
                || (self.boundary.holds_writable_file(path) && self.boundary.protecting(path).is_none())
        };
        self.facts.scan.post_run(hold, &Ended { could_write: &could_write, wrote, redactor })
    }

    pub(crate) fn spend_approval(&self) -> Check {
        match Approval::of_command(&self.facts)? {
            Some(approval) => approval.spend(),
            None => Ok(()),
        }
    }

    /// The file that a step will execute. Its words are judged again, now that their globs are expanded.
    pub(crate) fn admit(&self, step: &Step, argv: &[OsString]) -> Result<PathBuf, Unstarted> {
        let Facts { project, cwd, grants, .. } = &self.facts;
        if step.words.iter().any(|word| word.glob.is_some()) {
            checks::denied(&self.facts, argv).map_err(Unstarted::Refused)?;
        }
        let name = argv.first().ok_or(Unstarted::NotOnPath)?;
        if name.as_encoded_bytes().contains(&b'/') {
            return Ok(name.into());
        }
        let assigned = step.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, value)| value);
        let path = match assigned.or(grants.literal("PATH")) {
            Some(value) => SearchPath(env::split_paths(value).map(|directory| cwd.join(directory)).collect()),
            None => self.toolchains.path.clone(),
        };
        let text = name.to_string_lossy();
        let guarded = denylist::has_rules_for(&text) || project.config.deny.iter().any(|rule| rule.program == text);
        let found = path.find(name, project.scope(), guarded).or_else(|| path.find_unusable(name, project.scope()));
        found.ok_or(Unstarted::NotOnPath)
    }
}
