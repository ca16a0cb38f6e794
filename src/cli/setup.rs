//! `palisade init` and `palisade trust`.

use std::path::{Path, PathBuf};

use super::{options::ConfigOptions, print};
use crate::{
    api,
    base::{
        error::{Result, bail},
        files::CONFIG_FILES,
        paths,
        text::printable,
    },
    commands::init,
    config::{
        request::{Request, Target},
        trust,
    },
    facts,
    facts::{Project, bare_redactor},
    toolchain::profile::Profile,
};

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
    #[command(flatten)]
    project: ConfigOptions,
}

pub(super) fn say(lines: &[String]) -> Result<u8> {
    // What a person is asked to agree to is not for the repository to mask.
    let redactor = bare_redactor(&print::typed_request());
    print::ours(&lines.iter().map(|line| printable(redactor.text(line).as_str()) + "\n").collect::<String>())
        .map(|()| 0)
}

pub(super) fn init() -> Result<u8> {
    let project = Project::around(&Request::new(Target::Argv(Vec::new())))?;
    let Some(workspace) = &project.workspace else {
        bail!("{} is never a workspace; change to a project's directory", project.origin.display());
    };
    if let Some(found) = facts::locate(&project.origin, project.git_root(), None)? {
        let effect =
            if found.path.ends_with(CONFIG_FILES[0]) { "" } else { ", and a palisade.toml would take its place" };
        bail!("{} already exists{effect}; edit it, or move it away first", found.path.display());
    }
    let test = init::write(&init::Surroundings { origin: &project.origin, workspace })?;
    let next = match test {
        Some(test) => format!("Try `palisade run test`, which runs: {test}"),
        None => "No test suite was recognised: name yours there, or put `palisade run --` before it.".to_owned(),
    };
    say(&[format!("Wrote {}. {next}", workspace.join(CONFIG_FILES[0]).display())])
}

pub(super) fn trust(args: &TrustArgs) -> Result<u8> {
    let project = api::project(&args.project.request(Target::Argv(Vec::new())))?;
    if args.revoke {
        let mut was_trusted = false;
        api::consent(&project, || {
            was_trusted = trust::revoke(&project.state.path, project.scope())?;
            Ok("withdrew the trust in this workspace".into())
        })?;
        if let Some(usual) = &project.state.read_only {
            bail!("the trust that is kept in {} stays; make that directory writable to withdraw it", usual.display());
        }
        return say(&[if was_trusted { "The trust is withdrawn." } else { "Nothing was trusted here." }.to_owned()]);
    }
    if let Some(file) = &args.profile {
        return trust_profile(&paths::normalize(&paths::absolute(file, &project.origin)), project.clone(), args);
    }
    let Some(path) = &project.config.path else {
        bail!("there is no config here to trust; run `palisade init`, or pass --config or --profile")
    };
    let asked = trust::all_widenings(&project.config, project.scope());
    if asked.is_empty() {
        return say(&[format!(
            "{} asks for nothing beyond the default sandbox, so it needs no trust.",
            path.display()
        )]);
    }
    let mut lines = vec![format!("{} asks for:", path.display())];
    lines.extend(asked.iter().map(|widening| format!("  {widening}")));
    if !args.show {
        api::consent(&project, || {
            trust::pin(&project.state.path, &project.config, project.scope()).map(|()| trusted(&lines))
        })?;
        lines.push(
            "Trusted, until these grants or the commands that get them change. `palisade trust --revoke` undoes it."
                .into(),
        );
    }
    say(&lines)
}

fn trust_profile(file: &Path, mut project: Project, args: &TrustArgs) -> Result<u8> {
    let content = project.config.profile_file(file)?;
    let mut lines = vec![format!("{} asks for:", file.display())];
    lines.extend(Profile::parse(&file.to_string_lossy(), &content)?.requests().iter().map(|line| format!("  {line}")));
    if !args.show {
        project.config.profile_contents.insert(file.into(), Ok(content));
        api::consent(&project, || {
            trust::pin_profile(&project.state.path, &project.config, file, project.scope()).map(|()| trusted(&lines))
        })?;
        lines.push("Trusted, until the file changes. `palisade trust --revoke` undoes it.".into());
    }
    say(&lines)
}

/// What was shown, as one line for the log.
fn trusted(lines: &[String]) -> String {
    format!("trusted what {} {}", lines[0], lines[1..].iter().map(|line| line.trim()).collect::<Vec<_>>().join("; "))
}
