//! What a command in one sandbox goes without, as it is told before the run.

use std::ffi::OsStr;

use super::{credentials, launch::Launched};
use crate::{
    base::{
        fix::{Allow, Message},
        glob::is_listed,
        variables::Variables,
    },
    decide::{Permit, Sandboxed},
    facts::Facts,
    policy::outcome::{Denial, StandIns, Withheld},
    redact::{Redactor, Source, StandIn},
    sandbox::{Permission, Secrecy, Tier},
};

/// Nothing in it is redacted.
pub(super) struct Disclosure {
    withheld: Withheld,
    /// Those that the command really gets.
    pub stand_ins: Vec<StandIn>,
    /// The sandbox's gaps, and what will not work in it.
    pub warnings: Vec<Message>,
}

impl Disclosure {
    pub(super) fn new(facts: &Facts, permit: &Permit, launched: &Launched) -> Self {
        let Launched { environment, enforcement, .. } = launched;
        let files = &permit.boundary.files;
        let mut withheld = Withheld { variables: absent_variables(facts, environment), files: Vec::new() };
        for hidden in files.hidden.values().filter(|hidden| hidden.secrecy != Secrecy::System) {
            if files.permission(&hidden.path, *enforcement) == Permission::Nothing {
                withheld.files.push(hidden.path.to_string_lossy().into_owned());
            }
        }
        let is_given = |stand_in: &&StandIn| match &stand_in.source {
            Source::Variable => {
                let name = OsStr::new(&stand_in.name);
                environment.get(name).is_some_and(|value| Some(value) != facts.project.variables.get(name))
            }
            Source::File(path) => files.permission(path, *enforcement) == Permission::ReadCopy,
        };
        let mut warnings = permit.warnings(&launched.report);
        let more = credentials::warnings(facts, &permit.credentials, &permit.boundary, environment, *enforcement);
        warnings.extend(more.into_iter().chain(launched.sandbox.caveats()).map(Message::from));
        Self { withheld, stand_ins: permit.stand_ins.iter().filter(is_given).cloned().collect(), warnings }
    }

    pub(super) fn withheld(&self, redactor: &Redactor) -> Withheld {
        let redacted = |names: &[String]| names.iter().map(|name| redactor.text(name).into_string()).collect();
        Withheld { variables: redacted(&self.withheld.variables), files: redacted(&self.withheld.files) }
    }

    pub(super) fn stand_in_names(&self, redactor: &Redactor) -> StandIns {
        let mut names = StandIns::default();
        for stand_in in &self.stand_ins {
            match &stand_in.source {
                Source::Variable => names.variables.push(stand_in.name.clone()),
                Source::File(path) => names.files.push(path.to_string_lossy().into_owned()),
            }
        }
        for list in [&mut names.variables, &mut names.files] {
            list.sort();
            list.dedup();
            *list = list.iter().map(|name| redactor.text(name).into_string()).collect();
        }
        names
    }
}

/// Those that lead outside are left out, since every desktop and runner has them.
fn absent_variables(Facts { project, grants, toolchains, .. }: &Facts, passed: &Variables) -> Vec<String> {
    let mut names = Vec::new();
    for name in project.variables.keys().filter(|name| !passed.contains_key(*name)) {
        let name = name.to_string_lossy();
        let leads_outside = toolchains.profiles.iter().any(|profile| is_listed(&profile.withheld, &name));
        if !leads_outside || is_listed(&grants.withhold, &name) {
            names.push(name.into_owned());
        }
    }
    names
}

/// The variables that a confined run of this tier would go without. No flag is proposed for a secret.
pub(super) fn variable_denials(facts: &Facts, permit: &Permit, tier: Tier) -> Vec<Denial> {
    let passed = permit
        .environment
        .confined(&permit.boundary, Sandboxed { tier, moved_home: None, proxy_port: None, redirects: false });
    let (absent, mut denials) = (absent_variables(facts, &passed), Vec::new());
    for name in facts.project.variables.keys() {
        let text = name.to_string_lossy().into_owned();
        if is_listed(&facts.grants.withhold, &text) {
            continue;
        }
        if permit.environment.replaces(name) && (passed.contains_key(name) || absent.contains(&text)) {
            let note = "this looks like a credential, so a confined run gets a stand-in; --secret gives the real value";
            denials.push(Denial::new("env", text, Vec::new(), Some(note.into())));
        } else if absent.contains(&text) {
            denials.push(Denial::new("env", &text, vec![Allow::Env(text.clone())], None));
        }
    }
    denials
}
