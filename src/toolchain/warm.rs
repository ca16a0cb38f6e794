//! A profile's `warm` table: how a private cache shadows a shared one.

use std::{
    collections::BTreeMap,
    path::{Component, Path},
};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor, value},
};

/// A pattern with a slash starts at the cache's top, and its `*` stays within one name. Any other matches a name at any
/// depth.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Warm {
    /// The shared cache is the first of these whose variables are set.
    pub from: Vec<String>,
    /// Programs and marker files that show the cache to be in use. By default, the profile's.
    #[serde(default)]
    pub signs: Vec<String>,
    /// The tool uses the shared cache itself, until an install has made this shadow to add to.
    #[serde(default)]
    pub for_installs: bool,
    /// If any, the names at its top that may be read.
    #[serde(default)]
    pub only: Vec<String>,
    /// Directories that never change, and get one link each.
    #[serde(default)]
    pub whole: Vec<String>,
    /// Names that make the directory which holds them such a one.
    #[serde(default)]
    pub whole_with: Vec<String>,
    /// Directories that never change, but that the tool refuses as links. As many as fit get a link for each file.
    #[serde(default)]
    pub mirror: Vec<String>,
    /// Names that give the directory which holds them the first claim on that room.
    #[serde(default)]
    pub mirror_first: Vec<String>,
    /// Files that the tool writes in place.
    #[serde(default)]
    pub copy: Vec<String>,
    /// What is left out, such as locks.
    #[serde(default)]
    pub skip: Vec<String>,
}

/// Each key is a path in the private cache. A list is short for a table with only `from`.
pub(super) fn read_table<'de, D: Deserializer<'de>>(table: D) -> Result<BTreeMap<String, Warm>, D::Error> {
    let mut caches = BTreeMap::new();
    for (name, ListOrTable(warm)) in BTreeMap::<String, ListOrTable>::deserialize(table)? {
        if name.is_empty() || !Path::new(&name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(D::Error::custom(format!("`{name}` is not in the private cache; use a name such as `ccache`")));
        }
        caches.insert(name, warm);
    }
    Ok(caches)
}

#[derive(Default)]
struct ListOrTable(Warm);

impl<'de> Deserialize<'de> for ListOrTable {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        value.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for ListOrTable {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list of paths, or a table with `from`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Ok(Self(Warm { from: Vec::deserialize(value::SeqAccessDeserializer::new(list))?, ..self.0 }))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self, A::Error> {
        Warm::deserialize(value::MapAccessDeserializer::new(table)).map(Self)
    }
}
