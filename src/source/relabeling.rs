//! The labels that all of a source's series gain, as those of a Thanos block do, and the replica labels that they lose.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::{Selection, SeriesKeys, Source};
use crate::bits::put_str;
use crate::series::{BUCKET, Field, LabelsRef, Matcher, Selector, escape, spell_pairs, unescape};
use crate::{Error, Result};

const EXPORTED: &[u8] = b"exported_";

/// A name and a value, escaped as in a key.
pub(super) type Pair<'a> = [Cow<'a, [u8]>; 2];

#[derive(Clone, Default)]
pub(super) struct Relabeling {
    /// Applied in turn.
    additions: Vec<Addition>,
    /// Removed after that.
    replica_labels: Arc<[String]>,
}

#[derive(Clone)]
struct Addition {
    /// Escaped as in a key.
    labels: BTreeMap<Box<[u8]>, Box<[u8]>>,
    /// Whether a series' own, different value moves to `exported_NAME`. Otherwise having the label is an error.
    /// Replacing it could join unrelated series.
    exports: bool,
}

impl Source {
    /// Adds a label that no series may have already.
    pub(crate) fn with_source_label(mut self, name: &str, value: &str) -> Self {
        // The label keeps tenants apart, unless the user then names it as a replica label and so joins them.
        self.info.tenant = None;
        self.with_added([(name, value)], false)
    }

    /// Adds labels that outrank a series' own.
    pub(crate) fn with_external_labels<'a>(self, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.with_added(labels, true)
    }

    fn with_added<'a>(mut self, labels: impl IntoIterator<Item = (&'a str, &'a str)>, exports: bool) -> Self {
        let labels: BTreeMap<_, _> = labels.into_iter().collect();
        if labels.is_empty() {
            return self;
        }
        if let Some(fingerprint) = &mut self.info.fingerprint {
            let mut bytes = fingerprint.to_le_bytes().to_vec();
            labels.iter().flat_map(|(name, value)| [name, value]).for_each(|text| put_str(&mut bytes, text.as_bytes()));
            *fingerprint = XxHash3_128::oneshot(&bytes);
        }
        let escaped = |text: &str| Box::from(escape(text.as_bytes()));
        let labels = labels.into_iter().map(|(name, value)| (escaped(name), escaped(value))).collect();
        self.relabeling.additions.push(Addition { labels, exports });
        self
    }

    /// Takes these labels off its series, so that it lists a series once for each replica.
    pub(crate) fn without_replica_labels(mut self, names: &[String]) -> Self {
        // What a scan gives of it depends on the other sources, so it no longer stands for any block.
        (self.info.fingerprint, self.info.stale_markers, self.info.blocks) = (None, None, Vec::new());
        self.relabeling.replica_labels = names.into();
        self
    }
}

impl Addition {
    /// Whether a series may gain this label by giving way to one of ours.
    fn may_export(&self, mut name: &[u8]) -> bool {
        std::iter::from_fn(|| name.strip_prefix(EXPORTED).inspect(|rest| name = rest))
            .any(|name| self.labels.contains_key(name))
    }

    /// `name` with as many prefixes as it takes to be neither ours nor taken.
    fn exported(&self, name: &[u8], is_taken: impl Fn(&[u8]) -> bool) -> Vec<u8> {
        let mut name = name.to_vec();
        while self.labels.contains_key(&*name) || is_taken(&name) {
            name = [EXPORTED, &name].concat();
        }
        name
    }

    /// Changes `pairs`, which are and stay sorted by name.
    fn apply<'a>(&'a self, pairs: &mut Vec<Pair<'a>>) -> Result<()> {
        let find = |pairs: &[Pair<'_>], name: &[u8]| pairs.binary_search_by(|[known, _]| (**known).cmp(name));
        for (name, value) in &self.labels {
            let pair = [name, value].map(|field| Cow::Borrowed(&**field));
            match find(pairs, name) {
                Err(position) => pairs.insert(position, pair),
                Ok(_) if !self.exports => {
                    return Err(Error::RepeatedLabel { name: String::from_utf8_lossy(&unescape(name)).into() });
                }
                Ok(position) if pairs[position] == pair => {}
                Ok(position) => {
                    let [_, own] = std::mem::replace(&mut pairs[position], pair);
                    let name = self.exported(name, |name| find(pairs, name).is_ok());
                    pairs.insert(find(pairs, &name).unwrap_or_else(|position| position), [name.into(), own]);
                }
            }
        }
        Ok(())
    }
}

impl Relabeling {
    pub(super) fn is_empty(&self) -> bool {
        self.additions.is_empty() && !self.has_replicas()
    }

    pub(super) fn has_replicas(&self) -> bool {
        !self.replica_labels.is_empty()
    }

    fn is_replica_label(&self, name: &[u8]) -> bool {
        self.replica_labels.iter().any(|known| known.as_bytes() == name)
    }

    /// The value that every series has for a label that this sets or removes.
    pub(super) fn value_of(&self, name: &[u8]) -> Option<Cow<'_, [u8]>> {
        if self.is_replica_label(name) {
            return Some(Cow::default());
        }
        self.additions.iter().rev().find_map(|added| added.labels.get(&*escape(name))).map(|value| unescape(value))
    }

    /// Whether a series' own value may have moved to this label.
    pub(super) fn may_export(&self, name: &[u8]) -> bool {
        self.additions.iter().any(|added| added.may_export(&escape(name)))
    }

    /// Whether it adds a label that some series has already, given the `stored` names.
    pub(super) fn clashes_with(&self, stored: &[Box<[u8]>]) -> bool {
        let added = || self.additions.iter().flat_map(|added| added.labels.keys());
        added().any(|name| {
            stored.iter().any(|own| **own == *unescape(name)) || added().filter(|&it| it == name).count() > 1
        })
    }

    /// The names that come out, given the stored ones.
    pub(super) fn names(&self, mut names: Vec<Box<[u8]>>) -> Vec<Box<[u8]>> {
        for added in &self.additions {
            let is_taken = |name: &[u8]| names.iter().any(|known| **known == *unescape(name));
            let clashing = added.labels.keys().filter(|name| added.exports && is_taken(name));
            let exported: Vec<Box<[u8]>> = clashing.map(|name| added.exported(name, is_taken).into()).collect();
            names.extend(exported.iter().chain(added.labels.keys()).map(|name| unescape(name).into()));
        }
        names.retain(|name| !self.is_replica_label(name));
        names
    }

    /// The stored series that may come out selected. Conditions on labels that it sets are settled here, once for all.
    pub(super) fn of_stored(&self, selection: &Selection) -> Selection {
        let settle = |selector: &Selector| {
            let is_met = |matcher: &Matcher| self.value_of(matcher.label()).is_none_or(|value| matcher.accepts(&value));
            let is_stored = |it: &&Matcher| self.value_of(it.label()).is_none() && !self.may_export(it.label());
            let matchers = selector.matchers.iter().filter(is_stored).cloned().collect();
            selector.matchers.iter().all(is_met).then_some(Selector { matchers })
        };
        Selection { selectors: selection.selectors.iter().filter_map(settle).collect(), ..selection.clone() }
    }

    /// Adds the `stored` series to `keys` as they come out.
    pub(super) fn apply(&self, stored: &SeriesKeys, keys: &mut SeriesKeys) -> Result<()> {
        let (mut pairs, mut lost) = (Vec::new(), Vec::new());
        for (labels, &from_prometheus) in stored.labels.iter().zip(&stored.from_prometheus) {
            push_by_name(labels, &mut pairs);
            self.additions.iter().try_for_each(|added| added.apply(&mut pairs))?;
            if self.has_replicas() {
                lost.extend(pairs.extract_if(.., |[name, _]| self.is_replica_label(&unescape(name))));
                spell_pairs(&fields(&lost), from_prometheus, &mut keys.replicas);
                lost.clear();
            }
            spell_pairs(&fields(&pairs), from_prometheus, keys);
            pairs.clear();
        }
        Ok(())
    }
}

/// A key has the metric name first and `le` last, wherever their names belong.
fn push_by_name<'a>(labels: LabelsRef<'a>, pairs: &mut Vec<Pair<'a>>) {
    for (name, value) in labels.fields() {
        let is_in_order = name != BUCKET && pairs.last().is_none_or(|[last, _]| **last < *name);
        let position = if is_in_order { pairs.len() } else { pairs.partition_point(|[known, _]| **known < *name) };
        pairs.insert(position, [name.into(), value.into()]);
    }
}

fn fields<'a>(pairs: &'a [Pair<'_>]) -> Vec<[Field<'a>; 2]> {
    pairs.iter().map(|pair| pair.each_ref().map(|field| Field::of(field))).collect()
}
