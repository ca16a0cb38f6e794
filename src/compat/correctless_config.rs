//! Correctless's `workflow-config.json`. An empty string or null means that a key is unset.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::error::{Result, bail},
    config::{
        Config, Format, Gates, Located, Package, Review,
        fault::{Fault, from_value},
        units::LONGEST,
        values::{Table, checked},
    },
    policy::command::{Command, Run},
    redact,
};

pub(crate) const PATTERN_FILES: [&str; 2] =
    [".correctless/config/gitleaks.toml", ".correctless/config/secret-patterns.txt"];

/// The top level, or one package.
#[derive(Deserialize)]
struct Section {
    commands: Option<BTreeMap<String, Option<String>>>,
    patterns: Option<Table<Patterns>>,
}

#[derive(Default, Deserialize)]
struct Patterns {
    test_fail_pattern: Option<String>,
    build_error_pattern: Option<String>,
}

#[derive(Deserialize)]
struct Monorepo {
    packages: Option<BTreeMap<String, Table<Section>>>,
}

#[derive(Default, Deserialize)]
struct Workflow {
    require_external_review: Option<bool>,
    intensity: Option<String>,
    external_models: Option<Table<Models>>,
}

#[derive(Default, Deserialize)]
struct Models {
    codex: Option<Table<Codex>>,
}

#[derive(Default, Deserialize)]
struct Codex {
    bin: Option<String>,
    base_args: Option<Vec<String>>,
    model: Option<String>,
    timeout_seconds: Option<Seconds>,
}

checked!(Seconds(Duration) from Value, |value| {
    let digits = value.as_str().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    match value.as_f64().or_else(|| digits?.parse().ok()) {
        Some(seconds @ 1.0..) => Ok(Duration::from_secs(seconds as u64).min(LONGEST)),
        _ => bail!("must be a number of seconds, at least 1, not {value}"),
    }
});

pub(super) fn config(tree: &Value, located: &Located) -> Result<Config, Fault> {
    let Table::<Section>(top) = from_value(tree)?;
    let Package { commands, gates } = top.into_package();
    // Correctless reads the flag as text, so the string counts too.
    let is_monorepo = tree["is_monorepo"] == true || tree["is_monorepo"] == "true";
    let packages = if is_monorepo { from_value::<Monorepo>(tree)?.packages } else { None };
    let packages = packages.into_iter().flatten();
    let pattern_files = PATTERN_FILES.iter().map(|file| located.workspace.join(file));
    Ok(Config {
        format: Format::Correctless,
        commands,
        packages: packages.map(|(name, Table(own))| (name, own.into_package())).collect(),
        gates,
        redact: redact::Settings {
            marker: Some("<REDACTED>".to_owned()),
            pattern_files: pattern_files.filter(|file| file.symlink_metadata().is_ok()).collect(),
            ..redact::Settings::default()
        },
        review: review(&tree["workflow"]).map_err(|fault| fault.under("workflow").in_file(&located.path)),
        ..Config::default()
    })
}

impl Section {
    fn into_package(self) -> Package {
        let command = |(name, text)| Some(Command { name, runs: vec![Run::Text(set(text)?)], ..Command::default() });
        let Table(own) = self.patterns.unwrap_or_default();
        Package {
            commands: self.commands.into_iter().flatten().filter_map(command).collect(),
            gates: Gates {
                test_fail_pattern: set(own.test_fail_pattern),
                build_error_pattern: set(own.build_error_pattern),
            },
        }
    }
}

fn review(workflow: &Value) -> Result<Review, Fault> {
    let Table(workflow) = from_value::<Option<Table<Workflow>>>(workflow)?.unwrap_or_default();
    let Table(codex) = workflow.external_models.and_then(|models| models.0.codex).unwrap_or_default();
    let is_high = |level: String| matches!(&*level.to_lowercase(), "high" | "critical");
    Ok(Review {
        enabled: workflow.require_external_review.or(set(workflow.intensity).map(is_high)),
        bin: set(codex.bin),
        args: codex.base_args,
        model: set(codex.model),
        timeout: codex.timeout_seconds.map(Into::into),
    })
}

fn set(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}
