//! Recognises a failed name lookup in a command's output, for the runs that have no proxy to see the name.

use crate::policy::hosts::{Destination, Flag};

/// What Node, curl, git, cargo, ssh, psql, Java and Python print.
const FAILURES: [&str; 4] =
    ["EAI_AGAIN", "Could not resolve host", "Temporary failure in name resolution", "Couldn't resolve host"];
/// What comes just before the name in such output.
const BEFORE_NAME: [&str; 7] = [
    "getaddrinfo EAI_AGAIN ",
    "Could not resolve host: ",
    "Could not resolve hostname ",
    "could not translate host name \"",
    "UnknownHostException: ",
    "(host='",
    "Failed to resolve '",
];

/// What pip prints when it is told not to retry, and what uv prints when it is told that there is no network.
const NO_INDEX: [&str; 3] = ["(from versions: none)", "the network was disabled", "Network connectivity is disabled"];

/// A hint, if `output` tells of a Python package that was not at hand.
pub(crate) fn missed_index(output: &str) -> Option<String> {
    if !NO_INDEX.iter().any(|failure| output.contains(failure)) {
        return None;
    }
    let flags = match index_of_pip(output).map(|index| index.flag(Flag::Fetch)) {
        Some(flag) if flag != "--fetch pypi.org" => flag,
        _ => "--fetch pypi.org --fetch files.pythonhosted.org".to_owned(),
    };
    Some(format!("the command seems to want a package index, and no host is granted; to let it download, add {flags}"))
}

/// A hint, if `output` tells of a lookup that failed. The output is the command's word, so this is no denial.
pub(crate) fn failed_lookup(output: &str) -> Option<String> {
    if !FAILURES.iter().any(|failure| output.contains(failure)) {
        return None;
    }
    let host = BEFORE_NAME.iter().find_map(|before| name_after(output, before)).unwrap_or("HOST");
    Some(format!(
        "the command says that it could not look up a name, and only granted names resolve; \
         if it should reach that host, add --allow-host {host}"
    ))
}

/// pip names its index unless that is PyPI.
fn index_of_pip(output: &str) -> Option<Destination> {
    let (_, rest) = output.split_once("Looking in indexes: ")?.1.split_once("://")?;
    Destination::parse(rest.split(['/', ',', '\r', '\n']).next()?.rsplit('@').next()?, 443)
}

fn name_after<'a>(output: &'a str, before: &str) -> Option<&'a str> {
    let (_, rest) = output.split_once(before)?;
    let name = rest.split(|letter: char| !letter.is_ascii_alphanumeric() && !".-_".contains(letter)).next()?;
    Destination::parse(name, 443).map(|_| name)
}
