//! `palisade shim`, and the start of a program through its shim.

use std::{env, ffi::OsString, os::unix::process::CommandExt, path::Path, process::Command};

use super::{print, setup::say};
pub(super) use crate::commands::shims::MARK;
use crate::{
    api,
    base::{
        error::{Error, Result, bail},
        programs::SHIMS,
    },
    commands::shims::Shims,
    config::request::{Request, Target},
    facts::Project,
};

pub(super) const NOT_FOUND: u8 = 127;
pub(super) const CURE: &str = "add `eval \"$(palisade shim --init)\"` at the end of ~/.bashrc or ~/.zshrc";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The programs; with none, list the shims and say whether they are in use
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Remove these shims, or else all
    #[arg(long)]
    remove: bool,
    /// Print the lines for bash or zsh that keep the shims first on PATH
    #[arg(long, conflicts_with_all = ["names", "remove"])]
    init: bool,
}

pub(super) fn shim(args: &Args) -> Result<u8> {
    let project = Project::around(&Request::new(Target::Argv(Vec::new())))?;
    let Some(directory) = project.shims() else { bail!("there is no home directory for the shims; set XDG_DATA_HOME") };
    let shims = Shims { directory };
    if args.init {
        return print::ours(&shims.shell_code()).map(|()| 0);
    }
    if args.remove {
        let names = if args.names.is_empty() { shims.names() } else { args.names.clone() };
        api::consent(&project, || shims.remove(&names), |()| format!("removed the shims of {}", names.join(" ")))?;
    } else if !args.names.is_empty() {
        shims.add(&args.names)?;
    }
    let names = shims.names();
    if names.is_empty() {
        return say(&["There are no shims.".into()]);
    }
    say(&[
        format!("Shims in {}: {}", shims.directory.display(), names.join(" ")),
        format!("To run one command outside the sandbox: PALISADE_SHIM=off {} ...", names[0]),
    ])?;
    let faults = shims.faults(&project.variable("PATH").unwrap_or_default());
    for fault in &faults {
        print::warning(&print::fallback_redactor().text(&format!("{fault}; {CURE}")));
    }
    Ok(u8::from(args.names.is_empty() && !args.remove && !faults.is_empty()))
}

/// The command line of the run that a shim stands for. Where no sandbox is wanted, this process becomes the program.
pub(super) fn as_a_run(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let Some(name) = arguments.get(2).and_then(|shim| Path::new(shim).file_name()) else {
        bail!("{MARK} is for the first line of a shim; see `palisade shim --help`");
    };
    let is_off = env::var_os("PALISADE_SHIM").is_some_and(|value| value == "off");
    if !is_off && env::var_os("PALISADE_SANDBOX").is_none() {
        return Ok([&[arguments[0].clone(), "run".into(), "--".into(), name.into()], &arguments[3..]].concat());
    }
    // A version manager's own shim would find ours again.
    let others = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter(|it| !it.ends_with(SHIMS))
        .collect::<Vec<_>>();
    let cause =
        Command::new(name).args(&arguments[3..]).env("PATH", env::join_paths(others).unwrap_or_default()).exec();
    Err(Error::new(format!("cannot run {}: {cause}", name.display())))
}
