//! Runs one of Palisade's own helpers in a sandbox, and returns its output unmasked: as data, not for a sink.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    sync::atomic::AtomicBool,
};

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::{
    handle::Sandbox,
    script::{Command, End, Ends, Progress},
};
use crate::sandbox::child::protocol::FromMonitor;

/// How it ended, its standard output and its standard error.
pub(crate) async fn capture(
    sandbox: &Sandbox,
    command: &Command<'_>,
    input: &[u8],
) -> io::Result<(End, Vec<u8>, Vec<u8>)> {
    let buffer = || memfd_create(c"stream", MFdFlags::MFD_CLOEXEC).map(File::from);
    let (mut stdin, stdout, stderr) = (buffer()?, buffer()?, buffer()?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    let ends = Ends {
        copies: Vec::new(),
        stdin: Some(stdin.into()),
        stdout: stdout.try_clone()?.into(),
        stderr: stderr.try_clone()?.into(),
    };
    let mut progress = Progress::new(command, sandbox.announced.clone(), Default::default());
    // The step's end says all that an error here could.
    let _ = progress.run(command, &sandbox.launcher, ends, &AtomicBool::new(false)).await;
    sandbox.launcher.hang_up();
    while let Some((message, _)) = sandbox.monitor.channel.receive().await {
        match message {
            FromMonitor::Exited(status) => progress.settle_the_rest(&End::from_wait_status(status)),
            FromMonitor::Leftovers => sandbox.monitor.sweep(),
            FromMonitor::Stopped => {}
        }
    }
    let contents = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
    };
    Ok((progress.steps[progress.deciding_step()].end.clone(), contents(stdout)?, contents(stderr)?))
}
