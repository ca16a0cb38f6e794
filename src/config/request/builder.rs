//! The public way to make a [`Request`].

use std::{ffi::OsString, fmt, path::PathBuf, sync::Arc, time::Duration};

use super::fields::{Request, Target};
use crate::{
    base::{error::Error, stream::OutputStream},
    config::Input,
    policy::{
        grants::EnvGrant,
        names::{Capability, DifferenceKind, Network, Protection, RedactMode, SandboxMode, Source},
    },
};

/// What to run.
impl Request {
    /// A program and its arguments, taken literally. It needs no config.
    pub fn argv(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::new(Target::Argv(Vec::new())).args(words)
    }

    /// A command that the config names.
    pub fn named(name: impl Into<String>) -> Self {
        Self::new(Target::Named(name.into(), Vec::new()))
    }

    /// A `run` string, such as `make && make test`. Palisade runs it with no shell.
    pub fn line(text: impl Into<String>) -> Self {
        Self::new(Target::Text(text.into()))
    }

    /// Appends arguments to an argv, or to a named command whose allowlist admits them.
    pub fn args(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let words: Vec<OsString> = words.into_iter().map(Into::into).collect();
        if words.iter().any(has_nul) {
            self.fail("an argument cannot hold a NUL character");
        }
        match &mut self.target {
            Target::Argv(argv) | Target::Named(_, argv) => argv.extend(words),
            Target::Text(_) => self.fail("a `run` string takes no arguments; use Request::argv"),
        }
        self
    }

    fn fail(&mut self, cause: impl fmt::Display) {
        self.fault.get_or_insert(Error::new(cause.to_string()));
    }
}

fn has_nul(text: &OsString) -> bool {
    text.as_encoded_bytes().contains(&0)
}

/// Defines methods that each change one setting.
macro_rules! setters {
    ($($(#[$doc:meta])+ $name:ident($this:ident $(, $argument:ident: $kind:ty)*) => $change:expr;)+) => {$(
        $(#[$doc])+
        pub fn $name(mut $this $(, $argument: $kind)*) -> Self {
            $change;
            $this
        }
    )+};
}
pub(crate) use setters;

/// Where, for whom, and under which config.
impl Request {
    setters! {
        /// Acts as if started there. The config is found from it, and relative paths start at it.
        directory(self, path: impl Into<PathBuf>) => self.cwd = Some(path.into());
        /// Who asks. An untrusted source gets only a configured command whose `sources` names it.
        source(self, source: Source) => self.source = Some(source);
        /// Reads this config, not the nearest one. That does not trust it.
        config(self, file: impl Into<PathBuf>) => self.config = Some(file.into());
        /// Takes the config from a git revision, and trusts it.
        config_ref(self, revision: impl Into<String>) => self.config_ref = Some(revision.into());
        /// Lets the config's grants count without `palisade trust`.
        trust_config(self, trusted: bool) => self.trust_config = trusted;
        /// Narrows the run by a policy file, and refuses what is over its limits.
        policy(self, file: impl Into<PathBuf>) => self.policies.push(file.into());
        /// Uses this package's commands, in a monorepo.
        package(self, name: impl Into<String>) => self.package = Some(name.into());
        /// The session whose approvals count.
        session(self, id: impl Into<String>) => self.session = Some(id.into());
        /// Appends to this audit log, not the default one.
        audit_log(self, file: impl Into<PathBuf>) => self.audit_log = Some(file.into());
    }
}

/// The sandbox. Calls that name one item add up.
impl Request {
    setters! {
        /// Uses a built-in profile or a profile file, not the detected ones.
        profile(self, name: impl Into<String>) => self.grants.profiles.push(name.into());
        /// Lets the command read and execute a path.
        read(self, path: impl Into<PathBuf>) => self.grants.read.push(path.into());
        /// Lets the command write a path.
        write(self, path: impl Into<PathBuf>) => self.grants.write.push(path.into());
        /// Makes the matching workspace files unreadable.
        hide(self, glob: impl Into<String>) => self.grants.hide.push(glob.into());
        /// Shows files that would be hidden, such as `.env`.
        unhide(self, glob: impl Into<String>) => self.grants.unhide.push(glob.into());
        /// Makes the matching workspace files read-only; `auto-run` stands for those that tools run by themselves.
        protect(self, glob: impl Into<String>) => self.grants.protect.push(glob.into());
        /// Ends as [`Status::Blocked`](crate::Status::Blocked) if the command changed a guarded or a tracked file.
        fail_on_change(self, wanted: bool) => self.grants.fail_on_change = wanted;
        /// What is masked in the command's output.
        redact(self, mode: RedactMode) => self.grants.redact = Some(mode);
        /// Keeps a variable back, or those that match a glob, even if a profile would pass it.
        withhold(self, name: impl Into<String>) => self.grants.withhold.push(name.into());
        /// How much of the network it reaches.
        network(self, network: Network) => self.grants.net = Some(network);
        /// Lets it reach `HOST` or `HOST:PORT`.
        allow_host(self, host: impl AsRef<str>) => match host.as_ref().parse() {
            Ok(rule) => self.grants.hosts.push(rule),
            Err(cause) => self.fail(cause),
        };
        /// Lets it download from `HOST` or `HOST:PORT`, and upload nothing there.
        fetch(self, host: impl AsRef<str>) => match host.as_ref().parse() {
            Ok(rule) => self.grants.fetch.push(rule),
            Err(cause) => self.fail(cause),
        };
        /// Lets it start containers of the images that match, such as `postgres:*`.
        container(self, image: impl AsRef<str>) => match image.as_ref().parse() {
            Ok(rule) => self.grants.containers.push(rule),
            Err(cause) => self.fail(cause),
        };
        /// Lets it reach `HOST` or `HOST:PORT` with a variable's value, while it holds only a stand-in. The value is
        /// this process's, or the one given to [`Self::env`].
        credential(self, name: impl AsRef<str>, host: impl AsRef<str>) => {
            match format!("{}={}", name.as_ref(), host.as_ref()).parse() {
                Ok(rule) => self.grants.credentials.push(rule),
                Err(cause) => self.fail(format!("a credential is NAME=HOST: {cause}")),
            }
        };
        /// Lets this machine's loopback reach the run's server on that port.
        publish(self, port: u16) => match port {
            0 => self.fail("a published port must be a number from 1 to 65535"),
            _ => self.grants.publish.push(port),
        };
        /// Sets a variable.
        env(self, name: impl Into<String>, value: impl Into<OsString>) => self.variable(name.into(), Some(value.into()));
        /// Passes one of this process's variables, or those that match a glob and do not look secret.
        pass_env(self, name: impl Into<String>) => self.variable(name.into(), None);
        /// Passes a variable and masks its value: this process's, or the one given to [`Self::env`].
        secret(self, name: impl Into<String>) => self.grants.secrets.push(name.into());
        /// Grants [`Capability::PackageInstall`], [`Capability::GitMutate`] or another that takes no scope.
        grant(self, capability: Capability) => self.grants.capabilities.push(capability);
        /// Lets root become another user, give files away and use any user's files inside the grants.
        /// Once one of its threads has acted for another user, the kernel makes this process undumpable.
        multi_user(self, wanted: bool) => self.grants.multi_user = wanted;
        /// Lifts one denylist rule, by its id.
        allow_unsafe(self, rule: impl Into<String>) => self.grants.allow_unsafe.push(rule.into());
        /// What to do when the host cannot enforce a protection.
        sandbox(self, mode: SandboxMode) => self.grants.mode = Some(mode);
        /// Refuses to run unless this protection is enforced.
        require(self, protection: Protection) => self.grants.require.push(protection);
        /// Leaves a gap in this protection out of the warnings.
        accept_gap(self, protection: Protection) => self.grants.accept_gap.push(protection);
        /// Lets a run pass although it has a difference of this kind.
        accept_difference(self, kind: DifferenceKind) => self.grants.accept_difference.push(kind);
        /// Ends the command after this long.
        timeout(self, limit: Duration) => self.grants.timeout = Some(limit);
        /// Limits its memory.
        max_memory(self, bytes: u64) => self.grants.max_memory = Some(bytes);
        /// Limits its processes and threads.
        max_procs(self, count: u64) => match count {
            0 => self.fail("max_procs must be at least 1"),
            _ => self.grants.max_procs = Some(count),
        };
        /// Watches the run, to fill [`RunResult::denials`](crate::RunResult::denials). It is slower.
        explain(self, wanted: bool) => self.explain = wanted;
    }

    fn variable(&mut self, name: String, value: Option<OsString>) {
        if name.is_empty() || name.contains(['=', '\0']) {
            self.fail("a variable's name cannot be empty, or hold `=` or NUL");
        }
        if value.iter().any(has_nul) {
            self.fail("a variable's value cannot hold a NUL character");
        }
        self.grants.env.push(EnvGrant { name, value });
    }
}

/// Its streams.
impl Request {
    setters! {
        /// What the command reads. By default, nothing.
        stdin(self, bytes: impl AsRef<[u8]>) => self.stdio.input = Input::Bytes(bytes.as_ref().into());
        /// How many bytes of each stream's end the result keeps. By default, 65,536.
        output_limit(self, bytes: usize) => self.stdio.tail = bytes;
    }

    /// Calls `receive` with all of the output as it comes, already redacted.
    ///
    /// Each stream has a thread of its own. A chunk can end inside a line or a character. A slow callback
    /// slows the command down, but not its timeout.
    ///
    /// ```edition2021
    /// # let state = tempfile::tempdir()?;
    /// # for name in ["XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"] { std::env::set_var(name, state.path()) }
    /// use palisade::{Request, run_configured_command_blocking};
    ///
    /// let (sender, chunks) = std::sync::mpsc::channel();
    /// let request = Request::argv(["printenv", "PHRASE"])
    ///     .env("PHRASE", "correct horse battery")
    ///     .secret("PHRASE")
    ///     .on_output(move |_stream, bytes| _ = sender.send(bytes.to_vec()));
    /// run_configured_command_blocking(request);
    /// assert_eq!(chunks.try_iter().flatten().collect::<Vec<u8>>(), b"[redacted]\n");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn on_output(mut self, receive: impl Fn(OutputStream, &[u8]) + Send + Sync + 'static) -> Self {
        self.stdio.sink = Some(Arc::new(move |stream, clean| {
            receive(stream, clean.as_bytes());
            Ok(())
        }));
        self
    }
}

/// The command and its variables are left out: they may hold secrets.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Request");
        fields.field("directory", &self.cwd).field("source", &self.stated_source());
        fields.finish_non_exhaustive()
    }
}
