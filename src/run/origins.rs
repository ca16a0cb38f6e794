//! Which layer each of a run's grants came from, for `check`.

use std::path::Path;

use serde::Serialize;

use crate::{facts::Facts, redact::Redacted};

#[derive(Debug, Serialize)]
pub(crate) struct Origin {
    /// `user`, `allow`, `repository`, `flags` or `policy`.
    pub layer: &'static str,
    pub file: Option<Redacted>,
    /// Spelled as flags.
    pub grants: Vec<Redacted>,
}

/// From the lowest layer up, less those that say nothing.
pub(super) fn origins(Facts { request, project, command, redactor, .. }: &Facts) -> Vec<Origin> {
    let (defaults, mut origins) = (&project.layers.defaults, Vec::new());
    let mut add = |layer, file: Option<&Path>, flags: Vec<String>| {
        if !flags.is_empty() {
            let file = file.map(|file| redactor.text(&file.to_string_lossy()));
            origins.push(Origin { layer, file, grants: flags.iter().map(|flag| redactor.flag(flag)).collect() });
        }
    };
    add("user", defaults.file.as_deref(), defaults.in_the_file.as_flags());
    if let Some((file, grants)) = &defaults.allowed {
        add("allow", Some(file), grants.as_flags());
    }
    let configured = project.config.grants_for(command.configured.as_ref(), project.scope());
    add("repository", project.config.path.as_deref(), configured.as_flags());
    add("flags", None, request.grants.anchored(&project.origin).as_flags());
    for policy in &project.layers.policies {
        let mut words = policy.grants.as_flags();
        if policy.lists_hosts && policy.grants.hosts.is_empty() && policy.grants.fetch.is_empty() {
            words.push("(no hosts)".into());
        }
        words.extend(policy.deny.iter().map(|rule| format!("(denies {})", rule.id)));
        add("policy", Some(&policy.file), words);
    }
    origins
}
