//! `palisade approve`.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use serde_json::json;

use super::{options::ConfigOptions, print, setup};
use crate::{
    api::{self, CapabilityRequest},
    base::error::Result,
    config::{
        approvals::DEFAULT_TTL,
        request::{Claim, Request, Target},
        units::parse_duration,
    },
    policy::{capability::Scope, names::Capability},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A command from the config
    name: Option<String>,
    /// A program and its arguments; after a NAME, the arguments that will be appended to it
    #[arg(last = true, value_name = "ARG")]
    words: Vec<OsString>,
    /// The session that may use the approval
    #[arg(long, value_name = "ID")]
    session: String,
    /// A command as a `run` string, as `palisade exec` takes it
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["name", "words"])]
    command: Option<String>,
    /// What is approved
    #[arg(long, value_name = "NAME", default_value = "command.execute")]
    capability: Capability,
    /// A path that it is approved for
    #[arg(long)]
    path: Vec<PathBuf>,
    /// A host or URL that it is approved for
    #[arg(long)]
    host: Vec<String>,
    /// A variable that it is approved for
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// The tool that must ask for it
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// How long it lasts [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// Let it be used any number of times until it expires
    #[arg(long)]
    reusable: bool,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigOptions,
    /// Use this package's commands, in a monorepo
    #[arg(long, value_name = "NAME")]
    package: Option<String>,
}

pub(super) fn approve(args: &Args) -> Result<u8> {
    let target = match &args.name {
        Some(name) => Target::Named(name.clone(), args.words.clone()),
        None if args.words.is_empty() => Target::Text(args.command.clone().unwrap_or_default()),
        None => Target::Argv(args.words.clone()),
    };
    let request = Request {
        session: Some(args.session.clone()),
        claim: Some(Claim { id: None, tool: args.tool.clone() }),
        package: args.package.clone(),
        ..args.config.request(target)
    };
    let (paths, hosts, secrets) = (args.path.clone(), args.host.clone(), args.secret.clone());
    let question = CapabilityRequest {
        request,
        capability: args.capability,
        scope: Scope { paths, hosts, secrets, ..Scope::default() },
    };
    let (approval, scope) = api::approve(&question, args.ttl.unwrap_or(DEFAULT_TTL), !args.reusable)?;

    let expires = humantime::format_rfc3339_millis(approval.expires).to_string();
    if args.json {
        let single_use = !args.reusable;
        print::json(&json!({ "approvalId": approval.id, "expiresAt": expires, "singleUse": single_use }))?;
        return Ok(0);
    }
    let uses = if args.reusable { "any number of uses" } else { "one use" };
    let paths = scope.paths.iter().map(|path| path.display().to_string());
    let items = scope.command.into_iter().chain(paths).chain(scope.hosts).chain(scope.secrets).chain(scope.tool);
    let mut lines = vec![format!("Approved {} for {uses}, until {expires}, as {}", args.capability, approval.id)];
    lines.extend(items.map(|item| format!("  {item}")));
    setup::say(&lines)
}
