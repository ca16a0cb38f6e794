//! The names that an unconfined command has looked up, so that a connection can be listed under its host's name.

use std::{
    collections::{HashMap, HashSet},
    net::{IpAddr, ToSocketAddrs},
};

use crate::base::dns::{Kind, Question};

#[derive(Default)]
pub(super) struct Asked {
    /// The inodes of the sockets that were aimed at a name server.
    pub sockets: HashSet<u64>,
    /// Not yet looked up by Palisade. The latest is last.
    names: Vec<String>,
    found: HashMap<IpAddr, String>,
}

impl Asked {
    pub(super) fn add(&mut self, query: &[u8]) {
        if let Some(question) = Question::parse(query).filter(|question| question.kind != Kind::Other)
            && self.names.last() != Some(&question.name)
        {
            self.names.push(question.name);
        }
    }

    /// The replies are not seen, so this repeats the command's lookups. Of names that share an address, the latest counts.
    pub(super) fn name_of(&mut self, address: IpAddr) -> Option<&str> {
        for name in self.names.drain(..) {
            for found in (format!("{name}."), 0).to_socket_addrs().into_iter().flatten() {
                self.found.insert(found.ip().to_canonical(), name.clone());
            }
        }
        self.found.get(&address).map(String::as_str)
    }
}
