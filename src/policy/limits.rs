//! A policy: what it lays on every run, and the most that a run may ask for.

use std::path::PathBuf;

use super::{
    denylist::UserRule,
    grants::Grants,
    hosts::HostRule,
    names::{Network, Protection, SandboxMode},
};

#[derive(Debug, Clone)]
pub(crate) struct PolicyLimits {
    pub file: PathBuf,
    /// Its `mode`, `net`, `redact`, `hosts`, `fetch`, `read` and `write` are the limits, and grant nothing.
    pub grants: Grants,
    /// An empty list allows no host; no list allows any.
    pub lists_hosts: bool,
    /// The same for the paths beyond the default.
    pub lists_reads: bool,
    pub lists_writes: bool,
    pub lists_containers: bool,
    pub deny: Vec<UserRule>,
}

impl Grants {
    /// Only what takes something away from a run.
    pub(crate) fn narrowing(&self) -> Self {
        Self {
            mode: self.mode.filter(|mode| *mode == SandboxMode::Required),
            net: self.net.filter(|net| *net == Network::None),
            profiles: self.profiles.iter().filter(|name| *name == "read-only").cloned().collect(),
            hide: self.hide.clone(),
            protect: self.protect.clone(),
            fail_on_change: self.fail_on_change,
            withhold: self.withhold.clone(),
            require: self.require.clone(),
            timeout: self.timeout,
            max_memory: self.max_memory,
            max_procs: self.max_procs,
            ..Self::default()
        }
    }
}

impl PolicyLimits {
    /// What a run has asked for stays, for [`Self::excess`] to find.
    pub(crate) fn narrow(&self, asked: &mut Grants, warnings: &mut Vec<String>) {
        // The first pattern that matches a file is the one that hides it, so the policy's go first.
        let mut grants = self.grants.narrowing();
        grants.merge(asked);
        grants.timeout = lower(asked.timeout, self.grants.timeout);
        grants.max_memory = lower(asked.max_memory, self.grants.max_memory);
        grants.max_procs = lower(asked.max_procs, self.grants.max_procs);
        for (key, is_lowered) in [
            ("timeout", asked.timeout > grants.timeout),
            ("max-memory", asked.max_memory > grants.max_memory),
            ("max-procs", asked.max_procs > grants.max_procs),
        ] {
            if is_lowered {
                warnings.push(format!("the policy {} has a lower {key}, which holds", self.file.display()));
            }
        }
        // Accepting one of these gaps gives the guard up.
        grants.accept_gap.retain(|protection| match protection {
            Protection::HiddenFiles => self.grants.hide.is_empty(),
            Protection::ProtectedFiles => self.grants.protect.is_empty(),
            _ => true,
        });
        *asked = grants;
    }

    /// The first option that is beyond the policy, and what the policy allows.
    pub(crate) fn excess(&self, asked: &Grants) -> Option<(String, String)> {
        let (mode, net) = (asked.mode.unwrap_or_default(), asked.net.unwrap_or_default());
        if let Some(most) = self.most_mode().filter(|most| mode.looseness() > most.looseness()) {
            return Some((format!("--sandbox {mode}"), format!("allows at most `{most}`")));
        }
        let most_net = self.grants.net.or(self.lists_hosts.then_some(Network::Loopback));
        if let Some(most) = most_net.filter(|most| net > *most) {
            return Some((format!("--net {net}"), format!("allows at most `{most}`")));
        }
        if let (Some(redact), Some(most)) = (asked.redact, self.grants.redact)
            && redact > most
        {
            return Some((format!("--redact {redact}"), format!("allows at most `{most}`")));
        }
        // An engine pulls from the network, so a policy that limits that has to name the images.
        let limits_images = self.lists_containers || most_net.is_some_and(|net| net != Network::Open);
        if let Some(image) = asked.containers.iter().find(|it| limits_images && !it.is_within(&self.grants.containers))
        {
            return Some((format!("--container {image}"), "does not list that under `containers`".into()));
        }
        let (any, read_only) = (&self.grants.hosts, [&self.grants.hosts[..], &self.grants.fetch[..]].concat());
        let mut with_login: Vec<_> = asked.credentials.iter().map(|rule| rule.host.clone()).collect();
        // A host that is named by both takes only downloads.
        with_login.retain(|host| !host.is_within(&asked.fetch));
        for (flag, hosts, allowed) in [
            ("--allow-host", &asked.hosts, any),
            ("--credential for", &with_login, any),
            ("--fetch", &asked.fetch, &read_only),
        ] {
            if let Some(host) = hosts.iter().find(|host| !self.allows(host, allowed)) {
                let listed: Vec<_> = allowed.iter().map(ToString::to_string).collect();
                let rule = match listed.is_empty() || most_net == Some(Network::None) {
                    true => "allows no such host".into(),
                    false => format!("allows only {}", listed.join(", ")),
                };
                return Some((format!("{flag} {host}"), rule));
            }
        }
        None
    }

    fn allows(&self, host: &HostRule, allowed: &[HostRule]) -> bool {
        self.grants.net != Some(Network::None) && (!self.lists_hosts || host.is_within(allowed))
    }

    /// Without a sandbox, none of what the policy keeps from a run would hold.
    fn most_mode(&self) -> Option<SandboxMode> {
        let Grants { mode, net, profiles, hide, protect, withhold, .. } = &self.grants;
        let confines = self.lists_hosts
            || self.lists_containers
            || self.lists_reads
            || self.lists_writes
            || net.is_some_and(|net| net != Network::Open)
            || [profiles, hide, protect, withhold].iter().any(|list| !list.is_empty());
        mode.or(confines.then_some(SandboxMode::BestEffort))
    }
}

/// The stricter of two limits, either of which may be unset.
pub(crate) fn lower<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}
