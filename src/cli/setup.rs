//! `palisade init` and `palisade trust`.

use std::path::{Path, PathBuf};

use super::options::ConfigOptions;
use super::print;
use crate::api;
use crate::config::profile::Profile;
use crate::config::{self, init, trust};
use crate::error::{Result, bail};
use crate::policy::grants::Grants;
use crate::request::{Request, Target};
use crate::resolve::{Place, bare_redactor};
use crate::text::printable;
use crate::workspace::{CONFIG_FILES, paths};

#[derive(clap::Args)]
pub(super) struct TrustArgs {
    /// Only show what the config asks for
    #[arg(long)]
    show: bool,
    /// Withdraw the trust in this workspace's configs
    #[arg(long, conflicts_with = "show")]
    revoke: bool,
    /// Trust this profile file of the workspace, for `palisade run --profile FILE`
    #[arg(long, value_name = "FILE", conflicts_with = "revoke")]
    profile: Option<PathBuf>,
    /// Accepted for scripts: `trust` never asks
    #[arg(short, long, hide = true)]
    yes: bool,
    #[command(flatten)]
    place: ConfigOptions,
}

pub(super) fn say(lines: &[String]) -> Result<u8> {
    // What a person is asked to agree to is not for the repository to mask.
    let redactor = bare_redactor(&print::typed_request());
    print::ours(&lines.iter().map(|line| printable(redactor.text(line).as_str()) + "\n").collect::<String>())
        .map(|()| 0)
}

pub(super) fn init() -> Result<u8> {
    let place = Place::around(&Request::new(Target::Argv(Vec::new())))?;
    let Some(workspace) = &place.workspace else {
        bail!("{} is never a workspace; change to a project's directory", place.origin.display());
    };
    if let Some(found) = config::locate(&place.origin, place.git_root(), None)? {
        let effect =
            if found.path.ends_with(CONFIG_FILES[0]) { "" } else { ", and a palisade.toml would take its place" };
        bail!("{} already exists{effect}; edit it, or move it away first", found.path.display());
    }
    let findings = place.findings(&Grants::default())?;
    let test = init::write(&init::Surroundings {
        origin: &place.origin,
        workspace,
        auto_run: &Vec::from_iter(findings.found.auto_run.matches),
    })?;
    let next = match test {
        Some(test) => format!("Try `palisade run test`, which runs: {test}"),
        None => "No test suite was recognised: name yours there, or put `palisade run --` before it.".to_owned(),
    };
    say(&[format!("Wrote {}. {next}", workspace.join(CONFIG_FILES[0]).display())])
}

pub(super) fn trust(args: &TrustArgs) -> Result<u8> {
    let place = api::place(&args.place.request(Target::Argv(Vec::new())))?;
    if args.revoke {
        let was_trusted = trust::revoke(&place.state.path, place.scope())?;
        if let Some(usual) = &place.state.read_only {
            bail!("the trust that is kept in {} stays; make that directory writable to withdraw it", usual.display());
        }
        return say(&[if was_trusted { "The trust is withdrawn." } else { "Nothing was trusted here." }.to_owned()]);
    }
    if let Some(file) = &args.profile {
        return trust_profile(&paths::normalize(&paths::absolute(file, &place.origin)), place.clone(), args);
    }
    let Some(path) = &place.config.path else {
        bail!("there is no config here to trust; run `palisade init`, or pass --config or --profile")
    };
    let asked = trust::all_widenings(&place.config, place.scope());
    if asked.is_empty() {
        return say(&[format!(
            "{} asks for nothing beyond the default sandbox, so it needs no trust.",
            path.display()
        )]);
    }
    let mut lines = vec![format!("{} asks for:", path.display())];
    lines.extend(asked.iter().map(|widening| format!("  {widening}")));
    if !args.show {
        trust::pin(&place.state.path, &place.config, place.scope())?;
        lines.push(
            "Trusted, until these grants or the commands that get them change. `palisade trust --revoke` undoes it."
                .into(),
        );
    }
    say(&lines)
}

fn trust_profile(file: &Path, mut place: Place, args: &TrustArgs) -> Result<u8> {
    let content = place.config.profile_file(file)?;
    let mut lines = vec![format!("{} asks for:", file.display())];
    lines.extend(Profile::parse(&file.to_string_lossy(), &content)?.requests().iter().map(|line| format!("  {line}")));
    if !args.show {
        place.config.profile_contents.insert(file.into(), Ok(content));
        trust::pin_profile(&place.state.path, &place.config, file, place.scope())?;
        lines.push("Trusted, until the file changes. `palisade trust --revoke` undoes it.".into());
    }
    say(&lines)
}
