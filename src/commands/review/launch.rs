//! One review, step by step: the preflight, the notice, the model call, and the way back.

use super::{checkout, refresh::refresh};
use crate::{run, scan::git};
use std::{
    ffi::OsString,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::{
    Report, Spec, Status,
    boundary::{self, Inner},
    codex_config::CodexConfig,
    ending::{Stop, conclude},
    findings::{self, MAX_REPLY_BYTES, one_line},
    history,
    home::Home,
    install::Install,
    login::{self, Login},
    prompt::prompt,
    provider::Provider,
    settings::Settings,
};
use crate::{
    api,
    base::{
        error::{Error, Result, bail},
        paths, programs,
    },
    config::{
        Input,
        request::{Request, Target},
    },
    facts::{Client, Project, Reviewer, redactor_for},
    policy::{
        grants::EnvGrant,
        names::{Network, Protection},
        outcome::{self},
        result::RunResult,
    },
    redact::{Redacted, Redactor},
    run::{Controls, Event, EvidenceOptions, Listener},
};

/// Hears what is about to leave the machine, and for whom.
pub(crate) type Notice = fn(&str);

const SCHEMA: &str = "schema.json";
const REPLY: &str = "reply.json";
/// The time limit is meant for the model; the preflight's stays between these.
const PREFLIGHT_TIMEOUT: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
/// What the model's commands need: a shell, and the repository.
const PROBE: &str = r#"ls > /dev/null && exec "$0" --version"#;
const INNER_OFF: &str = "codex's own sandbox cannot start here, or not with the protections that are required, so Palisade's alone confines the review: \
the model's commands can use the provider's key and hosts, and change codex's throwaway home; see `palisade doctor`";

pub(super) struct Launch<'a> {
    project: &'a Project,
    settings: Settings,
    install: Install,
    provider: Provider,
    login: Option<Login>,
    /// What the preflight and the model call share.
    request: Request,
    reviewer: Reviewer,
    redactor: Redactor,
}

impl<'a> Launch<'a> {
    /// Starts nothing. An error is the reason to skip the review.
    pub(super) fn prepare(operator: &Request, project: &'a Project) -> Result<Self> {
        let settings = Settings::read(project)?;
        let writable = boundary::writable(operator, project);
        let install = Install::find(&settings.bin, &writable)?;
        let request = boundary::request(operator, project, &settings)?;
        let mut reviewer = boundary::reviewer(project, &settings, &install);
        let users_home = users_codex_home(project)?;
        Home::clear_abandoned(&project.state.path)?;
        let login = Login::read(&users_home)?;
        let secrets = &mut reviewer.secrets;
        if let Some(login) = &login {
            login::add_secrets(login.text.as_bytes(), secrets);
        }
        let provider = Provider::choose(&CodexConfig::read(&users_home)?, login.as_ref(), secrets)?;
        let login = login.filter(|_| provider.uses_login);
        let (redactor, _) = redactor_for(&request, project, &reviewer.secrets)?;
        Ok(Self { project, settings, install, provider, login, request, reviewer, redactor })
    }

    /// Fills in `report`, and returns the redactor for whatever is said later.
    pub(super) async fn review(
        mut self,
        spec: &Spec,
        notice: Notice,
        listener: Listener<'_>,
        controls: &mut Controls,
        report: &mut Report,
    ) -> Redactor {
        let model = self.settings.model.as_deref().or(self.provider.model());
        report.model = model.map(|model| one_line(model, &self.redactor));
        for warning in &self.provider.warnings {
            report.warn(&Error::new(warning), &self.redactor);
        }
        match self.carry_out(spec, notice, listener, controls, report).await {
            Ok(()) => report.status = Status::Completed,
            Err(Stop(status, reason)) => report.stop(status, &reason, &self.redactor),
        }
        self.redactor
    }

    async fn carry_out(
        &mut self,
        spec: &Spec,
        notice: Notice,
        listener: Listener<'_>,
        controls: &mut Controls,
        report: &mut Report,
    ) -> Result<(), Stop> {
        let change = self.ask_git(spec, controls, report).await?;
        let home = Home::create(&self.project.state.path)?;
        home.configure(&self.provider.settings, &boundary::project_directories(self.project, &self.settings))?;
        let (inner, proven) = self.preflight(&home, controls, report).await?;
        home.files.create(SCHEMA, findings::schema().to_string().as_bytes())?;
        self.lend_login(&home, report).await?;

        let (directories, change) =
            (boundary::own_directories(self.project, &self.settings), change.map(|it| self.redactor.text(&it)));
        let prompt = prompt(&self.redactor.text(&spec.text), change.as_ref(), &directories);
        let receipt = Arc::new(AtomicBool::new(false));
        self.request.stdio.receipt = change.is_some().then(|| Arc::clone(&receipt));
        let result = self.call_model(inner, &home, prompt, notice, listener, controls).await;
        // In a finding, a stand-in would pass for a key that has leaked.
        for stand_in in &result.credential_stand_ins {
            self.reviewer.secrets.add_value(stand_in);
        }
        self.redactor = redactor_for(&self.request, self.project, &self.reviewer.secrets)?.0;
        report.inner_sandbox = Some(if inner == Inner::Off { "off" } else { "read-only" });
        conclude(&result, report, &self.redactor)?;
        if change.is_some() && !receipt.load(Ordering::SeqCst) {
            return Err(
                Error::new("the reviewer never received the changed files: codex did not read its input").into()
            );
        }
        // Codex answers even when its sandbox fails, and the preflight vouched only for what it ran under.
        let writes = |run: &RunResult| run.sandbox.protections.get(&Protection::FsWrite).cloned();
        if writes(&result) != writes(&proven) {
            let reason =
                "the host's sandbox changed after the preflight, so the reviewer may have read nothing; run it again";
            return Err(Error::new(reason).into());
        }

        let reply = home.read(REPLY, MAX_REPLY_BYTES as u64 + 1).filter(|it| !it.trim_ascii().is_empty());
        let reply = reply.ok_or_else(|| Error::new("empty codex output"))?;
        let (findings, dropped) = findings::parse(&reply, &self.redactor)
            .map_err(|why| Stop(Status::Unparsable, Error::new(format!("unparsable codex output: {why}"))))?;
        (report.findings, report.dropped, report.unjudged) =
            (Some(findings), dropped, findings::count_malformed(&reply));
        Ok(())
    }

    /// Hides what git ignores, and returns the change to review.
    async fn ask_git(&mut self, spec: &Spec, controls: &mut Controls, report: &mut Report) -> Result<Option<String>> {
        let narrowed = boundary::narrowed(self.project, self.request.stated_source());
        let mut grants = narrowed.grants_for(None);
        grants.merge(&self.request.grants.anchored(&narrowed.origin));
        let (scan, base) = (narrowed.scan(&grants)?, spec.base.clone());
        let root = narrowed.repository.map(|repository| repository.root);
        let (asked, signal) = run::interruptibly(None, controls, move |deadline| {
            let mut checkouts: Vec<_> = scan.found.checkouts.iter().cloned().collect();
            checkouts.retain(|checkout| Some(checkout) != root.as_ref() && git::Repository::at(checkout).is_some());
            checkouts.extend(root.clone());
            let change = match (base, &root) {
                (Some(base), Some(root)) => Some(checkout::change(root, &base, &scan, deadline)?),
                (Some(_), None) => bail!("--base needs a git repository"),
                (None, _) => None,
            };
            Ok((checkout::ignored(&checkouts, deadline)?, change))
        })
        .await;
        if let Some(signal) = signal {
            report.cancelled = Some(128 + signal as u8);
            bail!("cancelled");
        }
        let change;
        (self.reviewer.ignored, change) = asked?;
        for name in change.iter().flat_map(|change| &change.withheld) {
            let warning = format!("{} holds secrets, so the patch only names it; have git ignore it", name.display());
            report.warn(&Error::new(warning), &self.redactor);
        }
        Ok(change.map(|change| change.patch))
    }

    /// Codex gets a stand-in for the token, and nothing that it writes comes back.
    async fn lend_login(&mut self, home: &Home, report: &mut Report) -> Result<()> {
        let Some(login) = &mut self.login else { return Ok(()) };
        if let Err(error) = refresh(login, &self.request, self.project).await {
            report.warn(&error, &self.redactor);
        }
        login::add_secrets(login.text.as_bytes(), &mut self.reviewer.secrets);
        let stand_in = self.provider.keys.add_login(&login.access_token(), self.project.scope())?;
        home.files.create(login::FILE, login.to_lend(&stand_in).as_bytes())
    }

    /// Finds, by trying, how the reviewer can run a command. It reaches no provider, and calls no model.
    async fn preflight(
        &self,
        home: &Home,
        controls: &mut Controls,
        report: &mut Report,
    ) -> Result<(Inner, RunResult), Stop> {
        let (mut inner, mut result) = (Inner::ReadOnly, self.probe(Inner::ReadOnly, home, controls).await);
        // A sandbox that lets codex nest its own cannot have every protection that may be required.
        if result.lacked_protection() || result.status == outcome::Status::Failed {
            (inner, result) = (Inner::Off, self.probe(Inner::Off, home, controls).await);
        }
        conclude(&result, report, &self.redactor).map_err(|Stop(status, why)| match status {
            Status::Error => Error::new(format!("preflight: the reviewer cannot run a command: {why}")).into(),
            _ => Stop(status, why),
        })?;
        let version = result.stdout.lines().find_map(|line| line.strip_prefix("codex-cli "));
        report.codex_version = version.map(|version| history::plain(version.trim()));
        Ok((inner, result))
    }

    async fn probe(&self, inner: Inner, home: &Home, controls: &mut Controls) -> RunResult {
        let (mut request, mut reviewer) = (self.request.clone(), self.reviewer.clone());
        boundary::move_in(&mut request, home.path());
        inner.apply(&mut request, &mut reviewer);
        let codex = self.install.program.as_os_str();
        let wrapper = [codex, "sandbox".as_ref(), "--".as_ref()].into_iter().filter(|_| inner == Inner::ReadOnly);
        let shell = ["/bin/sh".as_ref(), "-c".as_ref(), PROBE.as_ref(), codex];
        request.target = Target::Argv(wrapper.chain(shell).map(OsString::from).collect());
        let (least, most) = PREFLIGHT_TIMEOUT;
        request.grants.timeout = request.grants.timeout.map(|limit| limit.clamp(least, most));
        self.run(&request, reviewer, &|_| {}, controls).await
    }

    async fn run(
        &self,
        request: &Request,
        reviewer: Reviewer,
        listener: Listener<'_>,
        controls: &mut Controls,
    ) -> RunResult {
        let project = boundary::narrowed(self.project, request.stated_source());
        match api::facts(request, &project, Client::Reviewer(reviewer)) {
            Ok(context) => crate::run::run(context, &EvidenceOptions::default(), listener, controls).await,
            Err(result) => *result,
        }
    }

    async fn call_model(
        &self,
        inner: Inner,
        home: &Home,
        prompt: String,
        notice: Notice,
        listener: Listener<'_>,
        controls: &mut Controls,
    ) -> RunResult {
        let (mut request, mut reviewer) = (self.request.clone(), self.reviewer.clone());
        boundary::move_in(&mut request, home.path());
        request.grants.hosts.extend_from_slice(&self.provider.hosts);
        self.provider.keys.grant(&self.provider.hosts, &mut request.grants);
        request.grants.env.extend_from_slice(&self.provider.variables);
        if let Some(file) = boundary::codex_certificates(self.project) {
            request.grants.env.push(EnvGrant { name: boundary::CODEX_CERTIFICATES.into(), value: Some(file.into()) });
        }
        let mut argv = vec![self.install.program.clone().into_os_string()];
        let flags = ["exec", "--ephemeral", "--json", "--skip-git-repo-check", "--sandbox"];
        argv.extend(flags.into_iter().chain([inner.apply(&mut request, &mut reviewer)]).map(OsString::from));
        for (flag, file) in [("--output-schema", SCHEMA), ("--output-last-message", REPLY)] {
            argv.extend([flag.into(), home.path().join(file).into()]);
        }
        argv.extend(self.settings.model.iter().flat_map(|model| ["--model".into(), model.into()]));
        argv.push("-".into());
        request.target = Target::Argv(argv);
        request.stdio.input = Input::Bytes(prompt.into_bytes().into());

        let text = self.notice(&request);
        let with_notice = |event: Event<'_>| {
            let is_starting = matches!(event, Event::Starting(_));
            listener(event);
            if is_starting && inner == Inner::Off {
                listener(Event::Warning(&INNER_OFF.into()));
                if let Some(obstacle) = self.provider.keys.exposure() {
                    listener(Event::Warning(&Redacted::literals(&["they can read that key too, since ", obstacle])));
                }
            }
            if is_starting {
                notice(&text);
            }
        };
        self.run(&request, reviewer, &with_notice, controls).await
    }

    fn notice(&self, request: &Request) -> String {
        let mut hosts: Vec<_> = request.grants.hosts.iter().map(ToString::to_string).collect();
        if request.grants.net == Some(Network::Open) || !request.grants.mode.unwrap_or_default().confines() {
            hosts.push("and any other host that codex chooses".into());
        }
        let lines = [
            format!("Sending full repo context to codex ({})...", self.provider.name),
            format!(
                "The spec, and whatever the reviewer reads in {}, leave this machine for {}.",
                self.project.scope().display(),
                hosts.join(", ")
            ),
        ];
        lines.map(|line| one_line(&line, &self.redactor) + "\n").concat()
    }
}

fn users_codex_home(project: &Project) -> Result<PathBuf> {
    let named = project.variable("CODEX_HOME").filter(|path| !path.is_empty());
    let home = paths::absolute(named.unwrap_or("~/.codex".into()).as_ref(), &project.origin);
    let top = project.repository.as_ref().map_or(project.scope(), |repository| &*repository.root);
    if home.exists() && programs::touches(&home, top) {
        bail!(
            "codex's home {} lies in the repository, which may not choose the provider; set CODEX_HOME to another",
            home.display()
        );
    }
    Ok(home)
}
