//! Renews a ChatGPT login before a review, outside the sandbox.

use std::{path::PathBuf, time::Duration};

use super::{
    boundary,
    login::{Login, REFRESH_URL},
};
use crate::{
    base::error::{Context, Result},
    config::request::Request,
    facts::Project,
    proxy::{self, Upstream},
};

/// Codex's own name for another issuer.
const OTHER_URL: &str = "CODEX_REFRESH_TOKEN_URL_OVERRIDE";
const MARGIN: Duration = Duration::from_secs(600);
const TIMEOUT: Duration = Duration::from_secs(30);

/// Does nothing if the login outlasts the review.
pub(super) async fn refresh(login: &mut Login, request: &Request, project: &Project) -> Result<()> {
    let Some(body) = login.refresh_request(request.grants.timeout.unwrap_or_default() + MARGIN) else { return Ok(()) };
    let url = request.grants.literal(OTHER_URL).cloned().or(project.variable(OTHER_URL)).unwrap_or(REFRESH_URL.into());
    let mut roots = Vec::from_iter(boundary::codex_certificates(project));
    roots.extend(
        ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().filter_map(|name| project.variable(name)).map(PathBuf::from),
    );
    let (url, upstream) = (url.to_string_lossy(), Upstream::from_variables(&project.variables));
    let reply = tokio::time::timeout(TIMEOUT, proxy::post_json(&url, body, upstream, &roots)).await;
    let taken = reply.context(|| "no answer".into()).flatten().and_then(|reply| login.take_refresh(&reply));
    taken.context(|| "your ChatGPT login is about to expire, and was not refreshed; run `codex login`".into())
}
