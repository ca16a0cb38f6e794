//! The names of container images, and the patterns that grant them.

use std::{fmt, str::FromStr};

use crate::base::{
    error::{Error, Result, bail},
    glob,
};

/// An image, in one spelling.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Image {
    /// Without Docker Hub's own prefixes.
    pub name: String,
    /// A tag with its colon, or a digest with its `@`.
    pub version: String,
}

/// One `--container` value. With no tag, it covers every one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ImageRule(Image);

/// The version is empty if there is none.
fn split(text: &str, also: &str) -> Option<Image> {
    let is_allowed =
        |letter: char| letter.is_ascii_alphanumeric() || "._-/:@".contains(letter) || also.contains(letter);
    let (tagged, digest) = text.split_at(text.find('@').unwrap_or(text.len()));
    let (name, tag) =
        tagged.split_at(tagged.rfind(':').filter(|at| !tagged[*at..].contains('/')).unwrap_or(tagged.len()));
    let version = if digest.is_empty() { tag } else { digest };
    let is_a_part = |part: &str| part.starts_with(|first: char| first.is_ascii_alphanumeric() || also.contains(first));
    if text.len() > 512
        || !text.chars().all(is_allowed)
        || !name.split('/').all(is_a_part)
        || version.contains('/')
        || version.len() == 1
    {
        return None;
    }
    let name = name.strip_prefix("docker.io/").or(name.strip_prefix("index.docker.io/")).unwrap_or(name);
    let name = name.strip_prefix("library/").filter(|rest| !rest.contains('/')).unwrap_or(name);
    Some(Image { name: name.into(), version: version.into() })
}

impl Image {
    /// It always has a version, so that no engine takes it for the start of an id.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let image = split(text, "").filter(|image| image.name != "sha256")?;
        // Written out, any other would be read as another image.
        let is_stable = split(&image.name, "").is_some_and(|again| again.name == image.name);
        is_stable.then(|| if image.version.is_empty() { Self { version: ":latest".into(), ..image } } else { image })
    }
}

impl ImageRule {
    /// A `*` never stands for a slash, so `postgres*` covers nothing on another registry. Alone, it covers every image.
    pub(crate) fn covers(&self, image: &Image) -> bool {
        let Image { name, version } = &self.0;
        let (wanted, given): (Vec<_>, Vec<_>) = (name.split('/').collect(), image.name.split('/').collect());
        let is_named =
            wanted.len() == given.len() && wanted.iter().zip(given).all(|(part, given)| glob::matches(part, given));
        (name == "*" || is_named) && (["", ":*"].contains(&&**version) || glob::matches(version, &image.version))
    }

    /// Whether `rules` cover every image that this does.
    pub(crate) fn is_within(&self, rules: &[Self]) -> bool {
        rules.iter().any(|rule| rule.covers(&self.0) && (self.0.name != "*" || rule.0.name == "*"))
    }
}

impl FromStr for ImageRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match split(text, "*") {
            Some(image) if !image.name.rsplit('/').next().unwrap_or_default().contains(char::is_uppercase) => {
                Ok(Self(image))
            }
            _ => bail!("`{}` is not an image; write one such as postgres:16 or 'redis:*'", text.escape_debug()),
        }
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.version)
    }
}

impl fmt::Display for ImageRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_one_repository_however_it_is_spelled() {
        for (rule, covered, others) in [
            (
                "postgres:*",
                "postgres docker.io/library/postgres:16 postgres@sha256:ab",
                "postgres:5000/x a/postgres postgresx",
            ),
            ("redis", "redis:7 library/redis", "evil.example/redis:7 redis/redis library/library/redis"),
            ("redis:7*", "redis:7.2", "redis redis:6 redis:7@sha256:ab"),
            ("ghcr.example/acme/*", "ghcr.example/acme/db:1", "ghcr.example/acme/a/b ghcr.example/acme/../x"),
            ("post*", "postgres", "post.example/x"),
            ("*", "a.example:5000/b/c:d", "sha256:ab a?b docker.io/docker.io/a"),
        ] {
            let rule: ImageRule = rule.parse().unwrap();
            let covers = |text| Image::parse(text).is_some_and(|image| rule.covers(&image));
            assert!(covered.split(' ').all(covers) && !others.split(' ').any(covers), "{rule}");
        }
    }
}
