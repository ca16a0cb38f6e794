//! Who asks for a run, and where, as the audit log has it.

use nix::unistd::{User, gethostname, getuid};

use crate::{audit::Context, facts::Project, scan::git};

/// What names a job in GitHub Actions, GitLab, Jenkins, Buildkite, CircleCI and Azure Pipelines.
#[rustfmt::skip]
const JOB_VARIABLES: [&str; 15] = [
    "GITHUB_REPOSITORY", "GITHUB_WORKFLOW", "GITHUB_JOB", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_ACTOR",
    "CI_PROJECT_PATH", "CI_PIPELINE_ID", "CI_JOB_ID", "CI_JOB_NAME", "GITLAB_USER_LOGIN",
    "BUILD_URL", "BUILDKITE_JOB_ID", "CIRCLE_BUILD_URL", "SYSTEM_JOBID",
];

/// `settings` are those of the repository's config.
pub(crate) fn context(project: &Project, settings: &[crate::base::git_config::Entry]) -> Context {
    let text = |name: &str| Some(project.variable(name)?.to_string_lossy().into_owned());
    let is_a_url = |key: &str| key.starts_with("remote.") && key.ends_with(".url");
    let remotes = settings.iter().filter(|entry| is_a_url(&entry.key));
    let remote = remotes.min_by_key(|entry| entry.key != "remote.origin.url");
    let uid = getuid();
    Context {
        version: env!("CARGO_PKG_VERSION").into(),
        user: User::from_uid(uid).ok().flatten().map(|user| user.name),
        uid: uid.as_raw(),
        sudo_user: text("SUDO_USER"),
        host: gethostname().ok().map(|name| name.to_string_lossy().into_owned()),
        workspace: project.workspace.as_ref().unwrap_or(&project.origin).to_string_lossy().into_owned(),
        repository: remote.map(|entry| without_login(&entry.value.to_string_lossy())),
        commit: project.repository.as_ref().and_then(git::head_commit),
        job: JOB_VARIABLES.into_iter().filter_map(|name| Some((name.to_owned(), text(name)?))).collect(),
    }
}

fn without_login(url: &str) -> String {
    match url.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or(rest)),
        None => url.to_owned(),
    }
}
