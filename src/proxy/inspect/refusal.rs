//! Why a request to an inspected host is not sent.

use hyper::StatusCode;

use crate::policy::hosts::Destination;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Refusal {
    Malformed,
    TooLong,
    OtherHost,
    /// What keeps it from being a download.
    Upload(&'static str),
    Upgrade,
    /// A credential's name, or the place where another was found.
    OtherCredential(String),
    Exposed(String),
}

impl Refusal {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::TooLong => StatusCode::URI_TOO_LONG,
            // On this, a client that can do without a WebSocket, such as codex, falls back at once.
            Self::Upgrade => StatusCode::UPGRADE_REQUIRED,
            _ => StatusCode::FORBIDDEN,
        }
    }

    pub(super) fn reason(&self, to: &Destination) -> String {
        match self {
            Self::Malformed => "a request here is for a path that starts with `/`, and no CONNECT or TRACE".into(),
            Self::TooLong => "the path and query are over 8 KiB".into(),
            Self::OtherHost => format!("the connection is to {to}, and the request names another host or path"),
            Self::Upload(what) => format!("--fetch allows only downloads from {to}, and {what}"),
            Self::Upgrade => format!("{to} gets a credential, so a connection to it cannot leave HTTP"),
            Self::OtherCredential(place) => {
                format!("{place} holds a credential other than the one that --credential gives for {to}")
            }
            Self::Exposed(name) => format!("the credential {name} is sent only over TLS; use https://"),
        }
    }
}
