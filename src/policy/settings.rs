//! Grants, taken apart into single settings. This is the one place that says which of them widen the sandbox.

use std::{fmt::Display, path::PathBuf};

use super::{
    grants::{EnvGrant, Grants},
    hosts::CredentialRule,
    names::{Network, RedactMode, SandboxMode},
};
use crate::base::text::quote_word;

/// One flag with its value.
pub(crate) struct Setting {
    pub flag: &'static str,
    /// Of a variable, only the name.
    pub value: Option<String>,
    pub effect: Effect,
}

#[derive(PartialEq)]
pub(crate) enum Effect {
    /// It takes something away, or asks for no more than the base has.
    Narrows,
    /// The phrase says what it asks for. Trust pins the phrase and the detail, so rewording one voids stored trust.
    Widens { phrase: String, detail: Vec<u8> },
    /// Whether it widens a config depends on where the path leads.
    Path { path: PathBuf, writes: bool },
    /// A built-in name, or the absolute path of a file.
    Profile(String),
}

impl Grants {
    /// Each setting, with what it does to a run that has `base`. A new field does not compile until it is listed.
    pub(crate) fn settings(&self, base: &Self) -> Vec<Setting> {
        #[rustfmt::skip]
        let Self {
            mode, net, profiles, read, write, hide, unhide, protect, fail_on_change, redact, withhold, hosts, fetch,
            credentials, publish, env, secrets, export, require, accept_gap, accept_difference, allow_unsafe,
            capabilities, containers, multi_user, timeout, max_memory, max_procs,
        } = self;
        let mut all = Settings::default();
        if let Some(mode) = *mode {
            let phrase = match mode {
                SandboxMode::Off => "turn the sandbox off",
                SandboxMode::Observe => "only observe, with the sandbox off",
                SandboxMode::BestEffort | SandboxMode::Required => "run where a protection is lacking",
            };
            all.level("--sandbox", mode, mode.looseness() > base.mode.unwrap_or_default().looseness(), phrase);
        }
        if let Some(net) = *net {
            let phrase = if net == Network::Open { "open the network" } else { "use loopback" };
            all.level("--net", net, net > base.net.unwrap_or_default(), phrase);
        }
        if let Some(redact) = *redact {
            let phrase = match redact {
                RedactMode::Off => "mask nothing in the output",
                RedactMode::Known | RedactMode::All => "mask only known values in the output",
            };
            all.level("--redact", redact, redact > base.redact.unwrap_or_default(), phrase);
        }
        for name in profiles {
            all.add(
                "--profile",
                name,
                if name == "read-only" { Effect::Narrows } else { Effect::Profile(name.clone()) },
            );
        }
        for (flag, paths, writes) in [("--read", read, false), ("--write", write, true)] {
            for path in paths {
                all.add(flag, path.display(), Effect::Path { path: path.clone(), writes });
            }
        }
        all.narrowing("--hide", hide);
        all.widening("--unhide", "unhide", unhide);
        all.narrowing("--protect", protect);
        all.narrowing("--withhold", withhold);
        all.widening("--allow-host", "reach", hosts);
        all.widening("--fetch", "download from", fetch);
        for rule @ CredentialRule { name, host } in credentials {
            // Taking the host out of `fetch` would open it to uploads, so that must change the phrase.
            let only_downloads = fetch.iter().any(|rule| host.is_within(std::slice::from_ref(rule)));
            let verb = if only_downloads { "download from" } else { "reach" };
            all.add("--credential", rule, widens(format!("{verb} {host} with the credential {name}")));
        }
        all.widening("--publish", "publish the port", publish);
        all.widening("--container", "start containers of", containers);
        // A literal too: `PATH` or `LD_PRELOAD` would take over an argv that the operator typed.
        for EnvGrant { name, value } in env {
            let effect = match value {
                None => widens(format!("pass the variable {name}")),
                Some(value) => Effect::Widens {
                    phrase: format!("set {name}={}", value.display()),
                    detail: value.as_encoded_bytes().to_vec(),
                },
            };
            all.add("--env", name, effect);
        }
        all.widening("--secret", "pass the secret", secrets);
        all.widening("--export", "set for later steps the variable", export);
        all.narrowing("--require", require);
        all.widening("--accept-gap", "accept a gap in", accept_gap);
        all.widening("--accept-difference", "accept the difference", accept_difference);
        all.widening("--allow-unsafe", "lift the rule", allow_unsafe);
        all.widening("--capability", "use", capabilities);
        all.narrowing("--timeout", timeout.map(humantime::format_duration));
        all.narrowing("--max-memory", max_memory);
        all.narrowing("--max-procs", max_procs);
        if *fail_on_change {
            all.0.push(Setting { flag: "--fail-on-change", value: None, effect: Effect::Narrows });
        }
        if *multi_user {
            let effect = if base.multi_user { Effect::Narrows } else { widens("let root act as other users".into()) };
            all.0.push(Setting { flag: "--multi-user", value: None, effect });
        }
        all.0
    }

    /// Spelled as the flags that would give them.
    pub(crate) fn as_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for Setting { flag, value, .. } in self.settings(self) {
            flags.push(value.map_or(flag.into(), |value| format!("{flag} {}", quote_word(value))));
        }
        flags
    }
}

#[derive(Default)]
struct Settings(Vec<Setting>);

impl Settings {
    fn add(&mut self, flag: &'static str, value: impl Display, effect: Effect) {
        self.0.push(Setting { flag, value: Some(value.to_string()), effect });
    }

    fn level(&mut self, flag: &'static str, value: impl Display, is_looser: bool, phrase: &str) {
        self.add(flag, value, if is_looser { widens(phrase.into()) } else { Effect::Narrows });
    }

    fn narrowing(&mut self, flag: &'static str, values: impl IntoIterator<Item = impl Display>) {
        for value in values {
            self.add(flag, value, Effect::Narrows);
        }
    }

    fn widening(&mut self, flag: &'static str, verb: &str, values: &[impl Display]) {
        for value in values {
            self.add(flag, value, widens(format!("{verb} {value}")));
        }
    }
}

fn widens(phrase: String) -> Effect {
    Effect::Widens { phrase, detail: Vec::new() }
}
