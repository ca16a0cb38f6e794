//! Recognises, in a command's output, that pip or uv went without a package index. They are told that there is none.

use crate::{
    base::fix::{Allow, Fix, Message},
    policy::hosts::{Destination, Flag},
};

/// What pip prints when it is told not to retry, and what uv prints when it is told that there is no network.
const NO_INDEX: [&str; 3] = ["(from versions: none)", "the network was disabled", "Network connectivity is disabled"];

/// The output is the command's word, so this is a hint and no denial.
pub(crate) fn missed_index(output: &str) -> Option<Message> {
    if !NO_INDEX.iter().any(|failure| output.contains(failure)) {
        return None;
    }
    let pypi = ["pypi.org", "files.pythonhosted.org"].map(|host| Allow::Fetch(host.into()));
    let options = match index_of_pip(output).map(|index| index.flag(Flag::Fetch)) {
        Some(option) if option != pypi[0] => vec![option],
        _ => pypi.to_vec(),
    };
    let lead = "the command seems to want a package index, and no host is granted; to let it download, ";
    Some(Message::new(lead, Fix::Add(options)))
}

/// pip names its index unless that is PyPI.
fn index_of_pip(output: &str) -> Option<Destination> {
    let (_, rest) = output.split_once("Looking in indexes: ")?.1.split_once("://")?;
    Destination::parse(rest.split(['/', ',', '\r', '\n']).next()?.rsplit('@').next()?, 443)
}
