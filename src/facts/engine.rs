//! Finds the container engine's socket, as Docker's client does.

use std::{
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::project::Project;
use crate::base::{
    error::{Result, bail},
    files::read_start,
    paths,
    store::digest,
};

const USUAL_SOCKETS: [&str; 4] = [
    "/var/run/docker.sock",
    "${XDG_RUNTIME_DIR}/docker.sock",
    "${XDG_RUNTIME_DIR}/podman/podman.sock",
    "/run/podman/podman.sock",
];

#[derive(Debug, Clone)]
pub(crate) struct Engine {
    pub socket: PathBuf,
    /// It runs as an ordinary user, so its networks lie in a namespace of that user's.
    pub is_rootless: bool,
}

impl Engine {
    pub(super) fn find(project: &Project) -> Result<Self> {
        let candidates = match address(project) {
            Some(address) => match address.strip_prefix("unix://") {
                Some(path) => vec![PathBuf::from(path)],
                None => bail!(
                    "--container needs an engine on this machine, and {address} is no Unix socket; set DOCKER_HOST to one"
                ),
            },
            None => USUAL_SOCKETS.iter().filter_map(|template| project.expand(template)).collect(),
        };
        for socket in &candidates {
            if let Some(found) = socket.metadata().ok().filter(|found| found.file_type().is_socket()) {
                return Ok(Self { socket: paths::real(socket), is_rootless: found.uid() != 0 });
            }
        }
        let first = candidates.first().map_or(Path::new(""), PathBuf::as_path);
        bail!(
            "--container needs Docker or Podman, and there is no socket at {}; start one, or set DOCKER_HOST",
            first.display()
        )
    }
}

/// The real paths at which an engine may listen.
pub(super) fn sockets(project: &Project) -> Vec<PathBuf> {
    let named = address(project).and_then(|address| Some(PathBuf::from(address.strip_prefix("unix://")?)));
    let usual = USUAL_SOCKETS.iter().filter_map(|template| project.expand(template));
    usual.chain(named).filter(|path| path.is_absolute()).map(|path| paths::real(&path)).collect()
}

/// What the environment or the chosen context names.
fn address(project: &Project) -> Option<String> {
    let variable =
        |name| project.variable(name).filter(|value| !value.is_empty()).map(|it| it.to_string_lossy().into_owned());
    let read = |file: PathBuf| serde_json::from_slice::<Value>(&read_start(&file, 1 << 20)?).ok();
    if let Some(host) = variable("DOCKER_HOST") {
        return Some(host);
    }
    let settings = project.expand("${DOCKER_CONFIG:-~/.docker}")?;
    let in_use = || Some(read(settings.join("config.json"))?["currentContext"].as_str()?.to_owned());
    let context = variable("DOCKER_CONTEXT").or_else(in_use)?;
    let described = read(settings.join("contexts/meta").join(digest(context.as_bytes())).join("meta.json"))?;
    Some(described["Endpoints"]["docker"]["Host"].as_str()?.into())
}
