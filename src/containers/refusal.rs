//! Why a request did not reach the engine.

use crate::{base::fix::Allow, policy::images::Image};

#[derive(Debug)]
pub(super) enum Stop {
    /// The rules forbid it. This is a denial.
    Refused {
        reason: String,
        cure: Option<Allow>,
    },
    /// The run has no such thing, whether or not the engine has.
    Absent(String),
    Failed(String),
}

pub(super) type Result<T> = std::result::Result<T, Stop>;

pub(super) fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Stop::Refused { reason: reason.into(), cure: None })
}

pub(super) fn unlisted(image: &Image) -> Stop {
    Stop::Refused {
        reason: format!("the image {image} is not granted"),
        cure: Some(Allow::Container(image.to_string())),
    }
}

pub(super) fn failed<E: std::fmt::Display>(attempt: &str) -> impl FnOnce(E) -> Stop {
    move |cause| Stop::Failed(format!("{attempt}: {cause}"))
}
