//! Grants, spelled as the flags that would give them.

use std::ffi::OsString;
use std::fmt::Display;

use super::grants::Grants;
use super::syntax::quote;

#[derive(Default)]
struct Flags(Vec<String>);

impl Flags {
    fn add(&mut self, flag: &str, values: impl IntoIterator<Item = impl Display>) {
        for value in values {
            self.0.push(format!("{flag} {}", quote(&[OsString::from(value.to_string())])));
        }
    }
}

impl Grants {
    /// A variable's value is left out.
    pub(crate) fn as_flags(&self) -> Vec<String> {
        #[rustfmt::skip]
        let Self {
            mode, net, profiles, read, write, hide, unhide, protect, fail_on_change, redact, withhold, hosts, fetch,
            credentials, publish, env, secrets, require, accept_gap, accept_difference, allow_unsafe, capabilities,
            multi_user, timeout, max_memory, max_procs,
        } = self;
        let mut flags = Flags::default();
        flags.add("--sandbox", mode);
        flags.add("--net", net);
        flags.add("--profile", profiles);
        flags.add("--read", read.iter().map(|path| path.display()));
        flags.add("--write", write.iter().map(|path| path.display()));
        flags.add("--hide", hide);
        flags.add("--unhide", unhide);
        flags.add("--protect", protect);
        flags.add("--redact", redact);
        flags.add("--withhold", withhold);
        flags.add("--allow-host", hosts);
        flags.add("--fetch", fetch);
        flags.add("--credential", credentials);
        flags.add("--publish", publish);
        flags.add("--env", env.iter().map(|grant| &grant.name));
        flags.add("--secret", secrets);
        flags.add("--require", require);
        flags.add("--accept-gap", accept_gap);
        flags.add("--accept-difference", accept_difference);
        flags.add("--allow-unsafe", allow_unsafe);
        flags.add("--capability", capabilities);
        flags.add("--timeout", timeout.map(humantime::format_duration));
        flags.add("--max-memory", max_memory);
        flags.add("--max-procs", max_procs);
        for (flag, is_set) in [("--fail-on-change", fail_on_change), ("--multi-user", multi_user)] {
            if *is_set {
                flags.0.push(flag.into());
            }
        }
        flags.0
    }
}
