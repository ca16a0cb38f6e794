//! The options that shape a request, shared by every subcommand that starts or judges a command.

use crate::policy::images::ImageRule;
use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    time::Duration,
};

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};

use crate::{
    base::error::{Context, Result, bail},
    config::{
        request::{Request, Target},
        units::{parse_duration, parse_size},
    },
    policy::{
        grants::{EnvGrant, Grants},
        hosts::HostRule,
        names::{Capability, DifferenceKind, Network, Protection, RedactMode, SandboxMode, Source},
    },
};

/// Parses a vocabulary, and lists its words in the help and the completions.
macro_rules! one_of {
    ($vocabulary:ty) => {
        PossibleValuesParser::new(<$vocabulary>::NAMES).try_map(|word| word.parse::<$vocabulary>())
    };
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Config")]
pub(super) struct ConfigOptions {
    /// Act as if started in DIR
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Read this config, not the nearest one
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Sandbox")]
pub(super) struct Options {
    /// Use this profile, not the detected ones
    #[arg(long, value_name = "NAME|FILE")]
    profile: Vec<String>,
    /// Let the command read and execute PATH
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let the command write PATH
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Make the matching workspace files unreadable
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Show the matching files as they are, secrets included
    #[arg(long, value_name = "GLOB")]
    unhide: Vec<String>,
    /// Make the matching workspace files read-only; auto-run stands for those that tools run by themselves
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// Exit with 126 if the command changed a guarded file, or one that git tracks
    #[arg(long)]
    fail_on_change: bool,
    /// How much network; with loopback, the default, only the run's own servers can be reached
    #[arg(long, value_name = "MODE", value_parser = one_of!(Network))]
    net: Option<Network>,
    /// Reach a host through the proxy, or a loopback port as plain TCP
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostRule>,
    /// Download from a host, and upload nothing to it; @registries stands for the package registries
    #[arg(long, value_name = "HOST[:PORT]")]
    fetch: Vec<HostRule>,
    /// Reach a host with the value of $NAME, while the command holds only a stand-in
    #[arg(long, value_name = "NAME=HOST[:PORT]")]
    credential: Vec<String>,
    /// Let this machine's loopback reach the run's server on PORT
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    publish: Vec<u16>,
    /// Let the command start containers of this image, such as 'postgres:*'
    #[arg(long, value_name = "IMAGE")]
    container: Vec<ImageRule>,
    /// Let installers add to this workspace's package caches; the network is granted apart
    #[arg(long)]
    install: bool,
    /// Grant a capability; git.mutate makes .git writable, apart from its hooks and config
    #[arg(long, value_name = "NAME", value_parser = one_of!(Capability), hide_possible_values = true)]
    capability: Vec<Capability>,
    /// Let root become another user
    #[arg(long)]
    multi_user: bool,
    /// Pass a variable as it is, or set one; a glob such as 'APP_*' vouches for values that only look random
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = OsStringValueParser::new().try_map(parse_variable))]
    env: Vec<EnvGrant>,
    /// Give the real value of a variable, from the environment or a .env file, and mask it
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Remove a variable, or those that match a glob
    #[arg(long, value_name = "NAME")]
    withhold: Vec<String>,
    /// Pass on what the command sets for this variable in GITHUB_ENV; PATH stands for GITHUB_PATH too
    #[arg(long, value_name = "NAME")]
    export: Vec<String>,
    /// What is masked in the command's output; known leaves what only looks like a secret
    #[arg(long, value_name = "MODE", value_parser = one_of!(RedactMode))]
    redact: Option<RedactMode>,
    /// End the command after this long, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Limit its memory, such as 2G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<u64>,
    /// Limit its processes and threads
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=4_194_304))]
    max_procs: Option<u64>,
    /// What a gap means: a warning (best-effort, the default) or a refusal (required); observe lists what would be refused, and confines nothing
    #[arg(long, value_name = "MODE", value_parser = one_of!(SandboxMode))]
    sandbox: Option<SandboxMode>,
    /// Refuse to run unless these protections are enforced
    #[arg(long, value_name = "P,P", value_delimiter = ',', value_parser = one_of!(Protection))]
    require: Vec<Protection>,
    /// Do not warn of gaps in these protections
    #[arg(long, value_name = "P,P", value_delimiter = ',', value_parser = one_of!(Protection), hide_possible_values = true)]
    accept_gap: Vec<Protection>,
    /// Let a run pass although the sandbox changed what it did in these ways
    #[arg(long, value_name = "KIND,KIND", value_delimiter = ',', value_parser = one_of!(DifferenceKind))]
    accept_difference: Vec<DifferenceKind>,
    /// Lift one denylist rule, by its id
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    allow_unsafe: Vec<String>,

    #[command(flatten)]
    config: ConfigOptions,
    /// Take the config from this git revision, and trust it
    #[arg(long, value_name = "GITREF")]
    config_ref: Option<String>,
    /// Let the config's grants count without `palisade trust`
    #[arg(long)]
    trust_config: bool,
    /// Narrow the run by this policy, and refuse what is over its limits
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// Who asks; all but cli-flag and user-config are untrusted
    #[arg(long, value_name = "SOURCE", value_parser = one_of!(Source))]
    source: Option<Source>,
    /// Use this package's commands, in a monorepo
    #[arg(long, value_name = "NAME")]
    package: Option<String>,
    /// The session whose approvals count
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Append to this audit log, not the default one
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
}

fn parse_variable(text: OsString) -> Result<EnvGrant> {
    let mut parts = text.as_bytes().splitn(2, |byte| *byte == b'=');
    match (parts.next().map(str::from_utf8), parts.next()) {
        (Some(Ok(name)), value) if !name.is_empty() => {
            Ok(EnvGrant { name: name.into(), value: value.map(|value| OsStr::from_bytes(value).into()) })
        }
        _ => bail!("write NAME or NAME=VALUE"),
    }
}

impl ConfigOptions {
    pub(super) fn request(&self, target: Target) -> Request {
        Request { cwd: self.cwd.clone(), config: self.config.clone(), ..Request::new(target) }
    }
}

impl Options {
    pub(super) fn request(&self, target: Target) -> Result<Request> {
        // The value is not repeated: it is the secret.
        if let Some((name, _)) = self.secret.iter().find_map(|name| name.split_once('=')) {
            bail!(
                "--secret takes a name, since other users can see a command line; export {name}, then pass --secret {name}"
            );
        }
        // Read here, since clap would repeat a bad value, and that may be the secret too.
        let credentials: Result<_> = self.credential.iter().map(|text| text.parse()).collect();
        let options = self.clone();
        let grants = Grants {
            mode: options.sandbox,
            net: options.net,
            profiles: options.profile,
            read: options.read,
            write: options.write,
            hide: options.hide,
            unhide: options.unhide,
            protect: options.protect,
            fail_on_change: options.fail_on_change,
            redact: options.redact,
            withhold: options.withhold,
            hosts: options.allow_host,
            fetch: options.fetch,
            credentials: credentials.context(|| "--credential".into())?,
            publish: options.publish,
            containers: options.container,
            env: options.env,
            secrets: options.secret,
            export: options.export,
            require: options.require,
            accept_gap: options.accept_gap,
            accept_difference: options.accept_difference,
            allow_unsafe: options.allow_unsafe,
            capabilities: options
                .capability
                .into_iter()
                .chain(options.install.then_some(Capability::PackageInstall))
                .collect(),
            multi_user: options.multi_user,
            timeout: options.timeout,
            max_memory: options.max_memory,
            max_procs: options.max_procs,
        };
        Ok(Request {
            grants,
            config_ref: options.config_ref,
            trust_config: options.trust_config,
            policies: options.policy,
            source: options.source,
            package: options.package,
            session: options.session,
            audit_log: options.audit_log,
            ..self.config.request(target)
        })
    }
}
