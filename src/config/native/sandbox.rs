//! The `[sandbox]` table, which each command can also have.

use crate::policy::images::ImageRule;
use std::{
    num::{NonZeroU16, NonZeroU64},
    path::Path,
};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    base::{
        error::{Result, bail},
        paths::absolute,
    },
    config::values::{Assignment, Host, List, Size, Text, Timeout, Variable, checked, described},
    policy::{
        capability::ScopedBy,
        grants::Grants,
        hosts::CredentialRule,
        names::{Capability, DifferenceKind, Network, Protection, RedactMode, SandboxMode},
    },
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Sandbox {
    /// What to do when the host cannot enforce a protection. Default: best-effort.
    mode: Option<SandboxMode>,
    /// How much of the network is reachable. Default: loopback.
    net: Option<Network>,
    /// Names of built-in profiles, or paths of profile files. Default: detected.
    profiles: List<Text>,
    /// More paths to read and execute.
    read: List<Text>,
    /// More paths to write.
    write: List<Text>,
    /// Globs of workspace files to make unreadable.
    hide: List<Glob>,
    /// Globs of files to show as they are, secrets included.
    unhide: List<Glob>,
    /// Globs of workspace files to make read-only; `auto-run` stands for those that tools run by themselves.
    protect: List<Glob>,
    /// Block a run that changed a guarded or a tracked file.
    fail_on_change: bool,
    /// What is masked in the command's output. Default: all.
    redact: Option<RedactMode>,
    /// Names or globs of variables to keep from the command.
    withhold: List<Text>,
    /// Hosts to reach, as HOST or HOST:PORT.
    hosts: List<Host>,
    /// Hosts to download from, and to upload nothing to. @registries stands for the package registries.
    fetch: List<Host>,
    /// NAME=HOST or NAME=HOST:PORT: the variable's value goes to that host, and the command gets a stand-in.
    credentials: List<Credential>,
    /// Ports on which this machine's loopback reaches the run's servers.
    publish: Vec<NonZeroU16>,
    /// Images of which the command may start containers, such as postgres:*.
    containers: List<Image>,
    /// Variables to pass (NAME, or a glob such as APP_*) or to set (NAME=value).
    env: List<Assignment>,
    /// Variables whose real values the command gets, from the environment or a .env file. They are masked in the output.
    secrets: List<Variable>,
    /// Names or globs of the variables that the command may set in GITHUB_ENV. PATH stands for GITHUB_PATH too.
    export: List<Text>,
    /// Protections that must be enforced for the command to start.
    require: List<Protection>,
    /// Protections whose gaps need no warning.
    accept_gap: List<Protection>,
    /// Kinds of difference from an unconfined run that do not keep a run from passing.
    accept_difference: List<DifferenceKind>,
    /// Ids of denylist rules to lift.
    allow_unsafe: List<Text>,
    /// Capabilities that need no scope, such as git.mutate.
    capabilities: List<Unscoped>,
    /// Let installers add to this workspace's package caches.
    install: bool,
    /// Let root become another user.
    multi_user: bool,
    /// How long a command may run. A bare number is seconds.
    timeout: Option<Timeout>,
    /// The most memory that a command may use. A bare number is bytes.
    max_memory: Option<Size>,
    /// The most processes that a command may have at once.
    max_procs: Option<NonZeroU64>,
}

checked!(Glob(String) from Text, |Text(text)| {
    crate::base::patterns::check(&text)?;
    Ok(text)
});
described!(Glob, { "type": "string", "minLength": 1 });

checked!(Image(ImageRule) from String, |text| text.parse());
described!(Image, { "type": "string", "examples": ["postgres:*"] });

checked!(Credential(CredentialRule) from String, |text| text.parse());
described!(Credential, { "type": "string", "examples": ["NPM_TOKEN=registry.example.com"] });

checked!(Unscoped(Capability) from Capability, |capability| match ScopedBy::of(capability) {
    _ if capability == Capability::CommandExecute => {
        bail!("commands are on unless `allow-commands` is false; remove {capability}")
    }
    ScopedBy::Commands => Ok(capability),
    scope => bail!("{capability} needs {}; grant it in an [[allow]] table", scope.key()),
});
described!(Unscoped, {
    "enum": Capability::ALL
        .iter()
        .filter(|each| **each != Capability::CommandExecute && ScopedBy::of(**each) == ScopedBy::Commands)
        .collect::<Vec<_>>()
});

impl Sandbox {
    pub(super) fn into_grants(self, workspace: &Path) -> Grants {
        let place = |Text(typed)| absolute(typed.as_ref(), workspace);
        let profile = |name: Text| match name.0.contains('/') || name.0.ends_with(".toml") {
            true => place(name).to_string_lossy().into_owned(),
            false => name.0,
        };
        let mut capabilities = self.capabilities.unwrapped();
        capabilities.extend(self.install.then_some(Capability::PackageInstall));
        Grants {
            mode: self.mode,
            net: self.net,
            profiles: self.profiles.0.into_iter().map(profile).collect(),
            read: self.read.0.into_iter().map(place).collect(),
            write: self.write.0.into_iter().map(place).collect(),
            hide: self.hide.unwrapped(),
            unhide: self.unhide.unwrapped(),
            protect: self.protect.unwrapped(),
            fail_on_change: self.fail_on_change,
            redact: self.redact,
            withhold: self.withhold.unwrapped(),
            hosts: self.hosts.unwrapped(),
            fetch: self.fetch.unwrapped(),
            credentials: self.credentials.unwrapped(),
            publish: self.publish.into_iter().map(u16::from).collect(),
            containers: self.containers.unwrapped(),
            env: self.env.unwrapped(),
            secrets: self.secrets.unwrapped(),
            export: self.export.unwrapped(),
            require: self.require.0,
            accept_gap: self.accept_gap.0,
            accept_difference: self.accept_difference.0,
            allow_unsafe: self.allow_unsafe.unwrapped(),
            capabilities,
            multi_user: self.multi_user,
            timeout: self.timeout.map(Into::into),
            max_memory: self.max_memory.map(Into::into),
            max_procs: self.max_procs.map(Into::into),
        }
    }
}
