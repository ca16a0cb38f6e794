//! What is the run's. The engine knows each thing by the run's prefix and the name that the command gave it, so no name
//! can mean anything else there.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    endpoints::{Kind, is_a_name},
    refusal::{Result, Stop, refuse, unlisted},
};
use crate::policy::images::{Image, ImageRule};

/// On everything that the run makes, with its id.
pub(super) const LABEL: &str = "palisade.run";
/// What a command calls the network that a container joins by itself.
pub(super) const DEFAULT_NETWORK: &str = "bridge";

pub(super) struct Owned {
    pub run: String,
    pub prefix: String,
    pub images: Vec<ImageRule>,
    /// The names of the containers and the networks by their ids.
    pub containers: BTreeMap<String, String>,
    pub networks: BTreeMap<String, String>,
    pub execs: BTreeSet<String>,
    /// The ids of the granted images that a reply has shown.
    pub image_ids: BTreeSet<String>,
}

impl Owned {
    pub(super) fn new(run: String, images: Vec<ImageRule>) -> Self {
        let (containers, networks, execs, image_ids) = Default::default();
        Self { prefix: format!("palisade-{run}-"), run, images, containers, networks, execs, image_ids }
    }

    /// The engine's name for something new.
    pub(super) fn new_name(&self, name: &str) -> Result<String> {
        if !is_a_name(name) {
            return refuse(format!("`{}` is not a name, and no path of the host's can be used", name.escape_debug()));
        }
        Ok(format!("{}{name}", self.prefix))
    }

    pub(super) fn image(&self, text: &str) -> Result<Image> {
        match Image::parse(text) {
            Some(image) if self.images.iter().any(|rule| rule.covers(&image)) => Ok(image),
            Some(image) => Err(unlisted(&image)),
            None => refuse("an image has to be given by its name"),
        }
    }

    /// What the engine calls the thing that the command calls `name`. For a container, that is its id.
    pub(super) fn find(&self, kind: Kind, name: &str) -> Result<String> {
        let by_id = |things: &BTreeMap<String, String>| {
            let named = things.iter().find(|(_, known)| *known == name);
            let (id, _) = named.or(things.iter().find(|(id, _)| !name.is_empty() && id.starts_with(name)))?;
            Some(id.clone())
        };
        let id = name.trim_start_matches("sha256:");
        match kind {
            Kind::Image if self.image_ids.contains(id) => Ok(id.into()),
            // `docker inspect` tries an id as each kind of thing in turn.
            Kind::Image if id.len() >= 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Err(Stop::Absent(format!("No such image: {name}")))
            }
            Kind::Image => Ok(self.image(name)?.to_string()),
            Kind::Container => {
                by_id(&self.containers).ok_or_else(|| Stop::Absent(format!("No such container: {name}")))
            }
            Kind::Exec if self.execs.contains(name) => Ok(name.into()),
            Kind::Network => self.new_name(match name {
                "" | "default" | "podman" => DEFAULT_NETWORK,
                _ => by_id(&self.networks).map_or(name, |id| &self.networks[&id]),
            }),
            Kind::Volume => self.new_name(name),
            Kind::Exec | Kind::Engine => Err(Stop::Absent(format!("No such object: {name}"))),
        }
    }
}
