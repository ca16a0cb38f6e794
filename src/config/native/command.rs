//! A `[commands.NAME]` table, with its allowlist.

use std::{collections::BTreeMap, path::Path};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::sandbox::Sandbox;
use crate::{
    base::error::{Error, Result, bail},
    config::{
        fault::unknown_key,
        values::{List, Table, Text, Timeout, checked, described},
    },
    policy::{
        allowlist::{Allowlist, Shape},
        command::{Command, Run},
        names::{Source, UnknownName},
    },
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Command", extend("oneOf" = [{ "required": ["run"] }, { "required": ["argv"] }]))]
pub(super) struct CommandTable {
    /// What it is for.
    description: Option<String>,
    /// A command line. Palisade runs it itself, with no shell.
    run: Option<RunText>,
    /// A program and its arguments, taken literally.
    argv: Option<Vec<String>>,
    /// How long it may run. A bare number is seconds.
    timeout: Option<Timeout>,
    /// The untrusted callers that may ask for it.
    sources: List<Source>,
    /// Each run needs a `palisade approve` first.
    approval: bool,
    /// Record fingerprints of the workspace, as `--evidence` does.
    evidence: bool,
    /// It publishes text: refuse it if its appended arguments or its input hold a secret.
    outward: bool,
    /// What a caller may append. Without this table: nothing.
    args: Option<Table<Args>>,
    /// Settings on top of the top-level sandbox table.
    sandbox: Table<Sandbox>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Args {
    /// Whole arguments that take no value.
    flags: List<Text>,
    /// Options that take a value, each with the shape of that value.
    options: BTreeMap<OptionName, ValueShape>,
    /// The shape of the arguments that are not flags.
    positional: Option<ValueShape>,
}

checked!(
    #[derive(JsonSchema)]
    #[schemars(with = "CommandTable", inline)]
    CheckedCommand(CommandTable) from Table<CommandTable>,
    |Table(table)| match (&table.run, table.argv.as_deref()) {
        (Some(_), Some(_)) => bail!("has both `run` and `argv`; keep one"),
        (None, None) => bail!("needs `run` or `argv`"),
        (_, Some(argv)) if argv.first().is_none_or(String::is_empty) => {
            bail!("`argv` must start with a program")
        }
        (_, Some(argv)) if argv.iter().any(|word| word.contains('\0')) => {
            bail!("`argv` must not hold a NUL character")
        }
        _ => Ok(table),
    }
);

checked!(RunText(String) from Value, |value| match value {
    Value::String(text) if !text.trim().is_empty() => Ok(text),
    Value::Array(_) => bail!("must be a string; a list of words goes in `argv`"),
    _ => bail!("must be a string that is not empty"),
});
described!(RunText, { "type": "string", "minLength": 1 });

checked!(
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    OptionName(String) from Text,
    |Text(name)| match name.contains(|c: char| c == '=' || c.is_whitespace()) {
        true => bail!("write the option's name alone, like `--jobs`"),
        false => Ok(name),
    }
);
described!(OptionName, { "type": "string" });

const SHAPES: [&str; 4] = ["int", "name", "path", "text"];

checked!(ValueShape(Shape) from Value, |value| {
    let wrong = || Error::new("a shape is int, name, path, text, a list of strings or { regex = \"...\" }");
    let text = |value: &Value| value.as_str().map(str::to_owned).ok_or_else(wrong);
    let shape = match &value {
        Value::String(name) => match name.as_str() {
            "int" => Shape::Int,
            "name" => Shape::Name,
            "path" => Shape::Path,
            "text" => Shape::Text,
            _ => bail!("{}", UnknownName::new("shape", name, &SHAPES)),
        },
        Value::Array(choices) => Shape::OneOf(choices.iter().map(text).collect::<Result<_>>()?),
        Value::Object(table) => match table.keys().find(|key| *key != "regex") {
            Some(key) => bail!("{}", unknown_key(key, &["regex"])),
            None => Shape::Regex(text(&value["regex"])?),
        },
        _ => return Err(wrong()),
    };
    shape.validate().map(|()| shape).map_err(Error::new)
});
described!(ValueShape, {
    "anyOf": [
        { "enum": SHAPES },
        { "type": "array", "items": { "type": "string" }, "minItems": 1 },
        {
            "type": "object",
            "properties": { "regex": { "type": "string" } },
            "required": ["regex"],
            "additionalProperties": false
        }
    ]
});

impl CheckedCommand {
    pub(super) fn into_command(self, name: String, workspace: &Path) -> Command {
        let Self(table) = self;
        let mut grants = table.sandbox.0.into_grants(workspace);
        grants.timeout = table.timeout.map(Into::into).or(grants.timeout);
        let text = table.run.map(|text| Run::Text(text.0));
        Command {
            name,
            description: table.description,
            runs: text.into_iter().chain(table.argv.map(Run::Argv)).collect(),
            args: table.args.map(|Table(args)| Allowlist {
                flags: args.flags.unwrapped(),
                options: args.options.into_iter().map(|(name, shape)| (name.0, shape.0)).collect(),
                positional: args.positional.map(Into::into),
            }),
            sources: table.sources.0,
            approval: table.approval,
            evidence: table.evidence,
            outward: table.outward,
            grants,
        }
    }
}
