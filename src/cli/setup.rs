//! `palisade init` and `palisade trust`.

use super::ask;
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
        let revoke = || trust::revoke(&project.state.path, project.scope());
        let was_trusted = api::consent(&project, revoke, |_| "withdrew the trust in this workspace".into())?;
        if let Some(usual) = &project.state.read_only {
            bail!("the trust that is kept in {} stays; make that directory writable to withdraw it", usual.display());
        }
        return say(&[if was_trusted { "The trust is withdrawn." } else { "Nothing was trusted here." }.to_owned()]);
    }
    if let Some(file) = &args.profile {
        return trust_profile(&paths::normalize(&paths::absolute(file, &project.origin)), project.clone(), args);
    }
    let (asked, registries) =
        (trust::all_widenings(&project.config, project.scope()), facts::registries_to_trust(&project)?);
    let mut lines = Vec::new();
    match &project.config.path {
        Some(path) if !asked.is_empty() => lines.push(format!("{} asks for:", path.display())),
        _ if !registries.is_empty() => lines.push(format!("{} asks for:", project.scope().display())),
        Some(path) => {
            return say(&[format!(
                "{} asks for nothing beyond the default sandbox, so it needs no trust.",
                path.display()
            )]);
        }
        None => bail!("there is no config here to trust; run `palisade init`, or pass --config or --profile"),
    }
    lines.extend(asked.iter().map(|widening| format!("  {widening}")));
    for (host, file) in &registries {
        lines.push(format!("  download from {host}, which {} names (with --fetch @registries)", file.display()));
    }
    let hosts: Vec<_> = registries.iter().map(|(host, _)| host.to_string()).collect();
    agree(&lines, "these grants or the commands that get them change", &project, args, || {
        if !hosts.is_empty() {
            trust::pin_registries(&project.state.path, &hosts, project.scope())?;
        }
        trust::pin(&project.state.path, &project.config, project.scope())
    })
}

fn trust_profile(file: &Path, mut project: Project, args: &TrustArgs) -> Result<u8> {
    let content = project.config.profile_file(file)?;
    let mut lines = vec![format!("{} asks for:", file.display())];
    lines.extend(Profile::parse(&file.to_string_lossy(), &content)?.requests().iter().map(|line| format!("  {line}")));
    project.config.profile_contents.insert(file.into(), Ok(content));
    agree(&lines, "the file changes", &project, args, || {
        trust::pin_profile(&project.state.path, &project.config, file, project.scope())
    })
}

/// Shows `lines`, and has `pin` store the trust unless a person at the terminal declines.
fn agree(
    lines: &[String],
    until: &str,
    project: &Project,
    args: &TrustArgs,
    pin: impl FnOnce() -> Result<()>,
) -> Result<u8> {
    say(lines)?;
    if args.show {
        return Ok(0);
    }
    if ask::has_a_terminal() && !ask::agrees("Trust this?")? {
        return say(&["Nothing was trusted.".into()]).map(|_| ask::DECLINED);
    }
    api::consent(project, pin, |()| trusted(lines))?;
    say(&[format!("Trusted, until {until}. `palisade trust --revoke` undoes it.")])
}

/// What was shown, as one line for the log.
fn trusted(lines: &[String]) -> String {
    format!("trusted what {} {}", lines[0], lines[1..].iter().map(|line| line.trim()).collect::<Vec<_>>().join("; "))
}
