//! Sends URLs to their stores, and other paths to local files.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use object_store::GetOptions;
use silverpack::storage::{Blob, Entry, MappedFiles, RangeCache, Ranged, Storage, is_url};
use silverpack::{Error, Result};

use crate::failure::{describe, not_found};
use crate::location::{Location, Service};
use crate::object::{self, Object, TAIL_BYTES};
use crate::runtime::wait;
use crate::stores::Stores;

/// How many listed archives have their footers fetched while an earlier one is opened.
const FOOTERS_AHEAD: usize = 16;

/// A [`Storage`] for URLs and local paths alike. Credentials come from the environment, or from settings.
pub struct Remote {
    local: Arc<dyn Storage>,
    pub(crate) stores: Stores,
    cache: Arc<RangeCache>,
    /// What listings have shown and nobody has opened yet. Opening these takes no request.
    known: Mutex<BTreeMap<PathBuf, Known>>,
}

enum Known {
    Prefix,
    Listed { object: Object, is_archive: bool },
    Opened(Arc<dyn Blob>),
}

impl Default for Remote {
    fn default() -> Self {
        Self::new(Arc::new(MappedFiles))
    }
}

impl Remote {
    /// Hands paths that are not URLs to `local`.
    pub fn new(local: Arc<dyn Storage>) -> Self {
        Self { local, stores: Stores::default(), cache: Arc::default(), known: Mutex::default() }
    }

    /// Overrides the environment with `object_store`'s settings, such as `endpoint` or `access_key_id`.
    #[must_use]
    pub fn with_settings(mut self, settings: impl IntoIterator<Item = (String, String)>) -> Self {
        self.stores.settings.extend(settings);
        self
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Known>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ranged(&self, name: &Path, object: Object) -> Ranged {
        Ranged::new(name, object.meta.size, object, self.cache.clone())
    }

    fn find(&self, location: &Location) -> Result<Arc<dyn Blob>> {
        let found = Object::find(self.stores.get(location)?, &location.key);
        let (object, tail) = found.map_err(Error::io(&location.name))?;
        Ok(Arc::new(self.ranged(&location.name, object).with_tail(tail)))
    }

    /// Whether `path` is an object. If so it is opened, since the caller is about to ask for that.
    fn is_object(&self, path: &Path, location: &Location) -> Result<bool> {
        match self.find(location) {
            Ok(blob) => self.known().insert(path.to_owned(), Known::Opened(blob)),
            Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::NotFound => return Ok(false),
            Err(error) => return Err(error),
        };
        Ok(true)
    }

    fn list_prefix(&self, location: &Location) -> Result<Vec<Entry>> {
        let (store, key) = (self.stores.get(location)?, location.key.clone());
        let lister = store.clone();
        let listing = wait(async move { lister.list_with_delimiter(Some(&key)).await.map_err(describe) });
        let listing = listing.flatten().map_err(Error::io(&location.name))?;
        let (mut known, mut entries) = (self.known(), Vec::new());
        // Some tools mark a folder with an empty object of its own name.
        for meta in listing.objects.into_iter().filter(|meta| meta.location != location.key) {
            let child = location.with_key(meta.location.clone());
            let listed =
                Known::Listed { object: Object { store: store.clone(), meta }, is_archive: child.is_archive() };
            known.insert(child.name.clone(), listed);
            entries.push(Entry { path: child.name, is_folder: false });
        }
        for key in listing.common_prefixes.into_iter().filter(|key| *key != location.key) {
            let path = location.with_key(key).name;
            known.entry(path.clone()).or_insert(Known::Prefix);
            entries.push(Entry { path, is_folder: true });
        }
        entries.sort();
        Ok(entries)
    }

    /// Starts fetching the footers of the listed archives that follow `path`, which are opened in turn.
    fn open_ahead(&self, path: &Path) {
        let mut known = self.known();
        for (name, entry) in known.range_mut(path.to_owned()..).take(FOOTERS_AHEAD) {
            if let Known::Listed { object, is_archive: true } = entry {
                let blob = self.ranged(name, object.clone());
                blob.prefetch(std::slice::from_ref(&(blob.size().saturating_sub(TAIL_BYTES)..blob.size())));
                *entry = Known::Opened(Arc::new(blob));
            }
        }
    }
}

impl Storage for Remote {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
        if !is_url(path) {
            return self.local.list(path);
        }
        let location = Location::parse(path)?;
        let is_prefix = location.is_prefix() || matches!(self.known().get(path), Some(Known::Prefix));
        // An archive is fetched before any listing, which would cost a request and need a further permission.
        let is_likely_object = !is_prefix && (location.is_archive() || location.service == Service::Http);
        if is_likely_object && self.is_object(path, &location)? {
            return Ok(None);
        }
        let entries = match location.service {
            Service::Http if location.has_secrets() || !is_prefix => Vec::new(),
            _ => self.list_prefix(&location)?,
        };
        if !entries.is_empty() || is_prefix && self.known().contains_key(path) {
            Ok(Some(entries))
        } else if !is_prefix && !is_likely_object && self.is_object(path, &location)? {
            Ok(None)
        } else {
            Err(Error::io(&location.name)(not_found()))
        }
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>> {
        if !is_url(path) {
            return self.local.open(path);
        }
        self.open_ahead(path);
        let known = self.known().remove(path);
        match known {
            Some(Known::Opened(blob)) => Ok(blob),
            Some(Known::Listed { object, .. }) => Ok(Arc::new(self.ranged(path, object))),
            _ => self.find(&Location::parse(path)?),
        }
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        if !is_url(path) {
            return self.local.read(path);
        }
        let location = Location::parse(path)?;
        let reply = object::get(&self.stores.get(&location)?, &location.key, GetOptions::default());
        Ok(reply.map_err(Error::io(&location.name))?.1)
    }
}
