//! The kinds of value that configs share. Each checks itself as it is read, so a fault has a place.

use std::{borrow::Cow, fmt, marker::PhantomData, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{
    Deserialize, Deserializer, MapAccess, SeqAccess, Visitor,
    value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer},
};
use serde_json::Value;

use super::units::{parse_duration, parse_size};
use crate::{
    base::error::{Result, bail},
    policy::{
        grants::EnvGrant,
        hosts::HostRule,
        names::{Capability, DifferenceKind, Network, Protection, RedactMode, SandboxMode, Source},
    },
};

/// Gives a type its JSON Schema.
macro_rules! described {
    ($name:ty, $($schema:tt)+) => {
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($($schema)+)
            }
        }
    };
}
pub(crate) use described;

/// Defines a wrapper that is read as `$raw` and then has to pass `$check`.
macro_rules! checked {
    ($(#[$meta:meta])* $name:ident($inner:ty) from $raw:ty, $check:expr) => {
        $(#[$meta])*
        pub(crate) struct $name(pub $inner);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let check: fn($raw) -> $crate::base::error::Result<$inner> = $check;
                let raw = serde::Deserialize::deserialize(input)?;
                check(raw).map(Self).map_err(serde::de::Error::custom)
            }
        }

        impl From<$name> for $inner {
            fn from(checked: $name) -> Self {
                checked.0
            }
        }
    };
}
pub(crate) use checked;

described!(RedactMode, { "enum": RedactMode::NAMES });
described!(SandboxMode, { "enum": SandboxMode::NAMES });
described!(Network, { "enum": Network::NAMES });
described!(DifferenceKind, { "enum": DifferenceKind::NAMES });
described!(Protection, { "enum": Protection::NAMES });
described!(Source, { "enum": Source::NAMES });
described!(Capability, { "enum": Capability::NAMES });

checked!(Version(()) from Value, |number| match number.as_f64() {
    Some(1.0) => Ok(()),
    Some(2.0..) => bail!("this Palisade reads version 1, not {number}; upgrade Palisade"),
    _ => bail!("must be the number 1"),
});
described!(Version, { "const": 1 });

checked!(MinVersion(()) from String, |text| {
    let numbers = |text: &str| text.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>();
    let own = env!("CARGO_PKG_VERSION");
    match numbers(&text) {
        Ok(wanted) if wanted.len() <= 3 && wanted <= numbers(own).unwrap_or_default() => Ok(()),
        Ok(wanted) if wanted.len() <= 3 => bail!("this file needs Palisade {text} or later, and this is {own}; upgrade Palisade"),
        _ => bail!("must be a version such as \"0.2\" or \"0.2.1\""),
    }
});
described!(MinVersion, { "type": "string", "pattern": "^[0-9]+(\\.[0-9]+){0,2}$" });

checked!(Text(String) from String, |text| match text {
    _ if text.trim().is_empty() => bail!("must not be empty"),
    _ if text.contains('\0') => bail!("must not hold a NUL character"),
    _ => Ok(text),
});
described!(Text, { "type": "string", "minLength": 1 });

checked!(Timeout(Duration) from Value, |value| parse_duration(&spelled(value)));
described!(Timeout, { "type": ["number", "string"], "examples": [90, "90s", "1m30s"] });

checked!(Size(u64) from Value, |value| parse_size(&spelled(value)));
described!(Size, { "type": ["integer", "string"], "examples": ["512M", "2G"] });

checked!(Host(HostRule) from String, |text| text.parse());
described!(Host, { "type": "string", "examples": ["api.example.com", "localhost:5432"] });

// The text is not quoted back: it may be a secret's value, written where its name belongs.
checked!(Variable(String) from String, |name| match is_variable(&name) {
    true => Ok(name),
    false => bail!("must be a variable's name: letters, digits and `_`"),
});
described!(Variable, { "type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_.-]*$" });

checked!(Assignment(EnvGrant) from Text, |Text(text)| {
    let (name, value) = text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value)));
    if !is_variable(&if value.is_none() { name.replace(['*', '?'], "_") } else { name.into() }) {
        bail!("must be NAME, a glob such as APP_*, or NAME=value, with a name of letters, digits and `_`");
    }
    Ok(EnvGrant { name: name.to_owned(), value: value.map(Into::into) })
});
described!(Assignment, { "type": "string", "pattern": "^([A-Za-z_][A-Za-z0-9_.-]*=|[A-Za-z_*?][A-Za-z0-9_.*?-]*$)" });

pub(crate) fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn spelled(value: Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A list, or a string that stands for a list of one.
pub(crate) struct List<T>(pub Vec<T>);

impl<T> List<T> {
    pub(crate) fn unwrapped<U: From<T>>(self) -> Vec<U> {
        self.0.into_iter().map(U::from).collect()
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![T::deserialize(StrDeserializer::new(text))?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}List", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [{ "type": "array", "items": item }, item] })
    }
}

/// A struct that has to be written as a table. Serde alone would fill it from a list too, by position.
#[derive(Default, JsonSchema)]
#[schemars(transparent, inline, description = "")]
pub(crate) struct Table<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Keys<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Keys<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table of keys and values")
            }

            fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(entries))
            }
        }

        input.deserialize_map(Keys(PhantomData)).map(Self)
    }
}
