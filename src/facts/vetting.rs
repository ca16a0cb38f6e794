//! Asks the stored consent and the disk what the policy's checks need to know of a command.

use std::path::PathBuf;

use super::{
    approval::Approval,
    disposable, pushes,
    state::{Facts, Vetting},
};
use crate::{
    base::{error::Result, paths, programs, text::quote},
    config::trust,
    policy::{
        Check, Refusal,
        syntax::{Script, When},
    },
    toolchain::profile::Profile,
};

const MOST_DIRECTORIES: usize = 64;

impl Vetting {
    /// It refuses everything.
    pub(super) fn unchecked() -> Self {
        let refusal = || Err(Refusal::new("error", "the command has not been looked at"));
        let (deletes_only_disposable, pushed_branches) = Default::default();
        Self {
            trust: Ok(refusal()),
            approval: refusal(),
            arguments: refusal(),
            deletes_only_disposable,
            pushed_branches,
        }
    }
}

pub(super) fn vet(facts: &Facts) -> Vetting {
    let approval = match Approval::of_command(facts) {
        Ok(Some(approval)) => approval.check(),
        Ok(None) => Ok(()),
        Err(refusal) => Err(refusal),
    };
    let steps = facts.command.argvs();
    Vetting {
        trust: trust(facts),
        approval,
        arguments: arguments(facts),
        deletes_only_disposable: steps.filter(|argv| disposable::excuses(facts, argv)).collect(),
        pushed_branches: pushes::branches(facts),
    }
}

/// Refuses what the repository asks for that nobody has agreed to. It fails if the stored trust is unreadable.
fn trust(Facts { request, flags, project, command, .. }: &Facts) -> Result<Check> {
    if request.vouches_for_config() {
        return Ok(Ok(()));
    }
    let (config, command) = (&project.config, command.configured.as_ref());
    if !project.state.any_trusts(|state| trust::is_trusted(state, config, command, project.scope()))? {
        let asked: Vec<_> =
            trust::widenings(config, command, project.scope()).iter().map(ToString::to_string).collect();
        return Ok(Err(untrusted(&asked.join("; "), "palisade trust")));
    }
    // An earlier run, without this flag, could have rewritten the file.
    for file in flags.profile_files() {
        if programs::touches(&file, project.scope())
            && Profile::parse(&file.to_string_lossy(), &config.profile_file(&file)?)?.widens()
            && !project.state.any_trusts(|state| trust::is_profile_trusted(state, config, &file, project.scope()))?
        {
            let cure = quote(&["palisade".into(), "trust".into(), "--profile".into(), file.clone().into()]);
            return Ok(Err(untrusted(&format!("the grants of the profile {}", file.display()), &cure)));
        }
    }
    Ok(Ok(()))
}

pub(super) fn untrusted(asked: &str, cure: &str) -> Refusal {
    let cause = format!("the repository asks for more than the default sandbox: {asked}");
    Refusal::new("trust", format!("{cause}. If you agree, run `{cure}`, or pass --trust-config"))
}

fn arguments(Facts { project, cwd, command, .. }: &Facts) -> Check {
    let (Some(configured), Ok(scripts), [_, ..]) = (&command.configured, &command.scripts, &command.appended[..])
    else {
        return Ok(());
    };
    let directories = last_directories(scripts, cwd.clone())?;
    let Some(allowlist) = &configured.args else {
        let name = &configured.name;
        let reason = format!("`{name}` takes no arguments; list the ones it may take in [commands.{name}.args]");
        return Err(Refusal::new("allowlist", reason));
    };
    for directory in directories {
        allowlist.admit(&command.appended, project.scope(), &directory)?;
    }
    Ok(())
}

/// Where the last step may start, and so a path in its arguments. An earlier `cd` may have been skipped.
fn last_directories(scripts: &[Script], cwd: PathBuf) -> Result<Vec<PathBuf>, Refusal> {
    let mut pipelines = scripts.iter().flat_map(|script| &script.pipelines).skip(1);
    let may_skip = pipelines.any(|pipeline| pipeline.when != When::IfPassed);
    let mut directories = vec![cwd];
    for step in scripts.last().into_iter().flat_map(Script::steps) {
        let Some(target) = step.cd_target() else { continue };
        let entered: Vec<_> = directories.iter().map(|directory| paths::normalize(&directory.join(target))).collect();
        if !may_skip {
            directories.clear();
        }
        directories.extend(entered);
        if directories.len() > MOST_DIRECTORIES {
            let reason = "too many `cd` steps to tell where an argument leads; move them into a script";
            return Err(Refusal::new("allowlist", reason));
        }
    }
    Ok(directories)
}
