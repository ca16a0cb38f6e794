//! A file of settings, and where its secrets lie.
//!
//! A format's reader only finds the values. The judge decides on each, and on the text between them too, so that a
//! secret in a comment or in a key is found whatever the format.

mod format;
mod lines;
mod logins;
mod markup;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

pub(crate) use format::{Format, original_name};

use super::{
    field::{Field, Kind},
    judge::{self, Vouched, json, secret_parts, secret_parts_of_key, secret_parts_of_prose, shifted},
    repeats::Repeats,
};
use crate::base::error::{Result, bail};

/// One stretch of a text that is secret.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Secret {
    /// The variable or key that holds it. Empty if there is none.
    pub name: String,
    pub place: Range<usize>,
    /// The whole value that it is part of.
    pub value: Range<usize>,
}

/// It has no `Debug`, so that it cannot be printed by accident.
pub(crate) struct Document {
    pub format: Format,
    pub text: Vec<u8>,
    fields: Vec<Field>,
    /// In order. None overlaps another.
    pub secrets: Vec<Secret>,
}

impl Document {
    /// Fails if the text cannot be understood. The message never quotes it.
    pub(crate) fn read(format: Format, text: Vec<u8>, vouch: &dyn Fn(&str) -> Vouched) -> Result<Self> {
        if format != Format::Key && text.contains(&0) {
            bail!("it is not UTF-8 text");
        }
        let mut fields = fields(format, &text)?;
        fields.sort_by_key(|field| field.value.start);
        name_pairs(&mut fields, &text);
        let mut document = Self { format, text, fields, secrets: Vec::new() };
        document.mark_referenced_secrets();
        document.find_secrets(vouch);
        Ok(document)
    }

    /// Whether a parser still accepts `copy`, which has stand-ins in it.
    pub(crate) fn is_intact_in(&self, copy: &[u8]) -> bool {
        !matches!(self.format, Format::Json | Format::Toml | Format::Yaml | Format::Xml)
            || fields(self.format, copy).is_ok()
    }

    /// Each value of `name`, as it is written.
    pub(crate) fn values_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let fields = self.fields.iter().filter(move |field| field.name == name && !self.is_commented_out(field));
        fields.map(|field| &self.text[field.value.clone()])
    }

    /// The secrets that are left if the command may have the values of `names`, and of those that they refer to.
    pub(crate) fn secrets_apart_from(&self, names: &[String]) -> Vec<Secret> {
        let shown = self.with_references(names.iter().map(String::as_str).collect(), |_, _| true);
        let is_shown = |secret: &&Secret| shown.contains(secret.name.as_str());
        self.secrets.iter().filter(|secret| !is_shown(secret)).cloned().collect()
    }

    fn is_commented_out(&self, field: &Field) -> bool {
        let line = self.text[..field.value.start].rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        line.trim_ascii_start().starts_with(b"#")
    }

    /// `names`, and each name that their values refer to at a place that `counts`, and so on.
    fn with_references<'a>(
        &'a self,
        mut names: Vec<&'a str>,
        counts: impl Fn(&[u8], Range<usize>) -> bool,
    ) -> BTreeSet<&'a str> {
        let mut values: BTreeMap<&str, Vec<&[u8]>> = BTreeMap::new();
        for field in self.fields.iter().filter(|field| !names.is_empty() && !field.name.is_empty()) {
            values.entry(&field.name).or_default().push(&self.text[field.value.clone()]);
        }
        let mut reached = BTreeSet::new();
        while let Some(name) = names.pop() {
            if !reached.insert(name) {
                continue;
            }
            for value in values.get(name).into_iter().flatten() {
                for (other, place) in judge::references(value) {
                    if counts(value, place) {
                        names.extend(str::from_utf8(other));
                    }
                }
            }
        }
        reached
    }

    /// A loader fills in `PASSWORD=${OTHER}`, so `OTHER` is a password too.
    fn mark_referenced_secrets(&mut self) {
        let mut names = Vec::new();
        for field in &self.fields {
            let value = &self.text[field.value.clone()];
            for (name, place) in judge::references(value) {
                let is_in_a_login = value[..place.start].ends_with(b":") && value[place.end..].starts_with(b"@");
                if is_in_a_login || (place.len() == value.len() && judge::names_a_secret(&field.name)) {
                    names.extend(str::from_utf8(name));
                }
            }
        }
        let names = self.with_references(names, |value, place| place.len() == value.len());
        let names: BTreeSet<String> = names.into_iter().map(String::from).collect();
        for field in &mut self.fields {
            let is_judged_already = judge::names_a_secret(&field.name) || judge::is_published(&field.name);
            if names.contains(&field.name) && !is_judged_already && judge::is_password(&self.text[field.value.clone()])
            {
                field.kind = Kind::Secret;
            }
        }
    }

    fn find_secrets(&mut self, vouch: &dyn Fn(&str) -> Vouched) {
        let (mut secrets, mut prose) = (Vec::new(), 0);
        let end = Field::new("", self.text.len()..self.text.len());
        for Field { name, value, kind } in self.fields.iter().chain([&end]) {
            let between = &self.text[prose..value.start.max(prose)];
            let is_last = value.start == self.text.len() && name.is_empty();
            let key = if is_last { between.len() } else { memchr::memrchr(b'\n', between).map_or(0, |end| end + 1) };
            let in_key = shifted(secret_parts_of_key(&between[key..]), prose + key);
            for place in shifted(secret_parts_of_prose(&between[..key]), prose).chain(in_key) {
                secrets.push(Secret { name: String::new(), value: place.clone(), place });
            }
            prose = prose.max(value.end);
            let text = &self.text[value.clone()];
            let parts = match kind {
                Kind::Ordinary => secret_parts(name, text, vouch(name)),
                Kind::Vouched => secret_parts(name, text, Vouched::Yes),
                Kind::Secret => Vec::from([judge::trimmed(text, 0..text.len())]),
            };
            for place in shifted(parts, value.start).filter(|place| !place.is_empty()) {
                secrets.push(Secret { name: name.clone(), place, value: value.clone() });
            }
        }
        let repeats = Repeats::of(secrets.iter().map(|secret| &self.text[secret.place.clone()]));
        for place in repeats.find(&self.text) {
            let next = self.fields.partition_point(|field| field.value.start <= place.start);
            match self.fields[..next].last().filter(|field| place.end <= field.value.end) {
                Some(field) if judge::is_published(&field.name) => {}
                Some(field) => secrets.push(Secret { name: field.name.clone(), place, value: field.value.clone() }),
                None => secrets.push(Secret { name: String::new(), value: place.clone(), place }),
            }
        }
        self.secrets = merged(secrets);
    }
}

fn fields(format: Format, text: &[u8]) -> Result<Vec<Field>> {
    Ok(match format {
        Format::Dotenv | Format::Shell | Format::Ini | Format::GitConfig => lines::fields(text, format),
        Format::Json => json::fields(text)?,
        Format::Toml => markup::toml_fields(text)?,
        Format::Yaml => markup::yaml_fields(text)?,
        Format::Xml => markup::xml_fields(text)?,
        Format::Netrc => logins::netrc_fields(text),
        Format::Pgpass => logins::pgpass_fields(text),
        Format::Key => logins::key_fields(text),
    })
}

/// In order, with those that overlap joined.
pub(crate) fn merged(mut secrets: Vec<Secret>) -> Vec<Secret> {
    secrets.sort_by_key(|secret| (secret.place.start, usize::MAX - secret.place.end));
    secrets.dedup_by(|next, last| {
        let overlaps = next.place.start < last.place.end;
        if overlaps {
            last.place.end = last.place.end.max(next.place.end);
        }
        overlaps
    });
    secrets
}

/// In `{name: PASSWORD, value: S}`, the first field names the second.
fn name_pairs(fields: &mut [Field], text: &[u8]) {
    for index in 1..fields.len() {
        let before = &fields[index - 1];
        if fields[index].name == "value" && ["name", "key"].contains(&before.name.as_str()) {
            fields[index].name = String::from_utf8_lossy(&text[before.value.clone()]).into_owned();
        }
    }
}
