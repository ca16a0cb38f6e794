//! The paths and values in a profile, which can refer to variables.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use crate::base::{glob, variables::Variables};

/// Fills in `${NAME}`, `${NAME:-default}` and a leading `~/`. `None` if a variable without a default is unset.
pub(crate) fn expand(template: &str, variable: &dyn Fn(&str) -> Option<OsString>) -> Option<OsString> {
    let mut text = OsString::new();
    let mut rest = template;
    if let Some(below) = template.strip_prefix('~').filter(|below| below.starts_with('/')) {
        text.push(variable("HOME").filter(|home| Path::new(home).is_absolute())?);
        rest = below;
    }
    while let Some((before, after)) = rest.split_once("${") {
        let (inside, after) = after.split_once('}')?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        text.push(before);
        text.push(variable(name).filter(|value| !value.is_empty()).or_else(|| expand(default?, variable))?);
        rest = after;
    }
    text.push(rest);
    Some(text)
}

/// A profile's path, for someone with these `variables`.
pub(crate) fn path(template: &str, variables: &Variables) -> Option<PathBuf> {
    let path = PathBuf::from(expand(template, &|name| variables.get(OsStr::new(name)).cloned())?);
    path.is_absolute().then_some(path)
}

/// The same for a glob. What a variable holds is no wildcard.
pub(super) fn pattern(template: &str, variables: &Variables) -> Option<PathBuf> {
    let literally = |name: &str| {
        let value = variables.get(OsStr::new(name))?;
        Some(value.to_str().map_or_else(|| value.clone(), |text| glob::escape(text).into()))
    };
    let pattern = PathBuf::from(expand(template, &literally)?);
    pattern.is_absolute().then_some(pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_fall_back_to_their_defaults() {
        let variable = |name: &str| (name == "SET").then(|| "/a".into());
        let expanded = |template| expand(template, &variable).map(|text| text.into_string().unwrap());
        assert_eq!(expanded("${SET:-/b}/c ${UNSET:-/b}${UNSET:-}").as_deref(), Some("/a/c /b"));
        assert_eq!(expanded("${UNSET}/c"), None);
    }
}
