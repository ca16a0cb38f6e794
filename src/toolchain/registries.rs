//! The package registries that the tools' settings name.

use std::path::{Path, PathBuf};

use super::{profile::Profile, template};
use crate::{
    base::{files::read_start, programs, variables::Variables},
    policy::hosts::HostRule,
};

const LARGEST_FILE: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct Registries {
    /// Where the tools go unless they are told otherwise.
    pub defaults: Vec<HostRule>,
    pub users: Vec<HostRule>,
    /// Those that only the repository names, each with its file.
    pub of_the_repository: Vec<(HostRule, PathBuf)>,
}

impl Registries {
    /// `directories` are those of the `workspace` in which a tool would look for the project's settings.
    pub(crate) fn find(profiles: &[Profile], variables: &Variables, workspace: &Path, directories: &[&Path]) -> Self {
        let mut found = Self::default();
        for registry in profiles.iter().flat_map(|profile| &profile.registries) {
            found.defaults.extend(registry.hosts.iter().filter_map(|host| host.parse().ok()));
            for (_, value) in
                variables.iter().filter(|(name, _)| registry.variables.iter().any(|it| name.eq_ignore_ascii_case(it)))
            {
                found.users.extend(words(&value.to_string_lossy()).filter_map(host_of));
            }
            let users = registry.files.iter().filter_map(|file| template::path(file, variables));
            let projects =
                directories.iter().flat_map(|directory| registry.project_files.iter().map(|name| directory.join(name)));
            for (file, is_the_users) in users.map(|file| (file, true)).chain(projects.map(|file| (file, false))) {
                let Some(bytes) = read_start(&file, LARGEST_FILE) else { continue };
                let hosts = named_in(&encoding_rs::UTF_8.decode(&bytes).0, &registry.keys);
                if is_the_users && !programs::touches(&file, workspace) {
                    found.users.extend(hosts);
                } else {
                    found.of_the_repository.extend(hosts.into_iter().map(|host| (host, file.clone())));
                }
            }
        }
        let mut known = [&found.defaults[..], &found.users].concat();
        found.of_the_repository.retain(|(host, _)| {
            let is_new = !host.is_within(&known);
            known.push(host.clone());
            is_new
        });
        found
    }
}

/// In each of these formats, a registry's URL comes after its key, or after another such URL.
fn named_in(text: &str, keys: &[String]) -> Vec<HostRule> {
    let (mut hosts, mut is_after_a_key) = (Vec::new(), false);
    let lines = text
        .split(['\n', '\r'])
        .filter(|line| !["#", ";", "<!--", "// "].iter().any(|it| line.trim_start().starts_with(it)));
    for word in lines.flat_map(|line| words(line.split(" #").next().unwrap_or(line))) {
        if word.contains("://") {
            hosts.extend(host_of(word).filter(|_| is_after_a_key));
        } else {
            let name = word.trim_end_matches(':').rsplit([':', '.']).next().unwrap_or(word);
            is_after_a_key = keys.iter().any(|key| name.trim_start_matches('-').eq_ignore_ascii_case(key));
        }
    }
    hosts
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| letter.is_whitespace() || "\"'=,|<>[](){}".contains(letter));
    words.filter(|word| !["", "-", ":"].contains(word))
}

fn host_of(url: &str) -> Option<HostRule> {
    let (scheme, rest) = url.split_once("://")?;
    let host = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let is_one_host = (scheme.ends_with("http") || scheme.ends_with("https")) && !host.contains('*');
    host.parse().ok().filter(|host: &HostRule| is_one_host && !host.is_a_range())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_url_after_a_key_is_a_registry() {
        let keys = ["registry", "index-url", "url", "channels", "i"].map(String::from);
        for (text, expected) in [
            (
                "registry=https://me:pw@a.example/x\r\n@acme:registry = \"http://b.example:8080/\"",
                "a.example b.example:8080",
            ),
            ("proxy=http://p.example\n# registry=https://c.example\nhomepage = 'https://h.example'", ""),
            (
                "[global]\nindex-url =\n  https://a.example\n  https://b.example # https://c.example\n",
                "a.example b.example",
            ),
            ("registry = 'sparse+https://a.example/i/'\nregistry = 'file:///x'\nurl='https://*.example'", "a.example"),
            ("<mirror><url>https://a.example</url><site>https://b.example</site>", "a.example"),
            ("channels:\n  - https://a.example/x\n-i https://b.example", "a.example b.example"),
        ] {
            let hosts: Vec<_> = named_in(text, &keys).iter().map(ToString::to_string).collect();
            assert_eq!(hosts.join(" "), expected, "{text}");
        }
    }
}
