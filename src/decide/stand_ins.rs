//! The operator's variables, with a stand-in for each secret.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
};

use crate::{
    base::variables::Variables,
    facts::Facts,
    redact::{Repeats, Secret, Source, StandIns, merged, secret_parts},
};

/// The new values of the variables that hold a secret. One that the operator names is passed as it is.
pub(super) fn for_variables(facts: &Facts, stand_ins: &mut StandIns) -> Variables {
    let Facts { project, grants, .. } = facts;
    let mut judged = Vec::new();
    for (name, value) in &project.variables {
        let (text, value) = (name.to_string_lossy(), value.as_bytes());
        let is_named = grants.secrets.iter().chain(grants.env.iter().map(|grant| &grant.name)).any(|it| *it == text);
        let has_credential = grants.credentials.iter().any(|rule| rule.name == text);
        if !is_named || has_credential {
            judged.push((name, value, secret_parts(&text, value, facts.vouch(&text))));
        }
    }
    let secrets = judged.iter().flat_map(|(_, value, parts)| parts.iter().map(|part| &value[part.clone()]));
    let repeats = Repeats::of(secrets);
    let mut replaced = Variables::new();
    for (name, value, mut parts) in judged {
        let text = name.to_string_lossy();
        // A command finds nothing without its paths.
        if !value.starts_with(b"/") && !crate::redact::is_published(&text) {
            parts.extend(repeats.find(value));
        }
        let secrets = parts.into_iter().map(|place| Secret { name: text.to_string(), place, value: 0..value.len() });
        if let Some(copy) = stand_ins.replace(&Source::Variable, &text, value, &merged(secrets.collect())) {
            replaced.insert(name.clone(), OsString::from_vec(copy));
        }
    }
    replaced
}
