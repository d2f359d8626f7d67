//! An output at a URL or a local path, which appears whole or not at all.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use object_store::{GetOptions, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutPayloadMut};
use silverpack::storage::{Cleanup, OutputFile, is_url};
use silverpack::{Error, Result};
use tokio::task::JoinHandle;

use crate::Remote;
use crate::failure::describe;
use crate::location::{Location, Service};
use crate::object;
use crate::runtime::{runtime, wait};

const PART_BYTES: usize = 32 << 20;
/// S3's limit, which makes the largest output 312 GiB.
const MAX_PARTS: usize = 10_000;
const PARTS_IN_FLIGHT: usize = 4;

/// A file or object being written. Dropping it without [`commit`](Self::commit) leaves nothing behind.
pub struct Output {
    target: Target,
    size: u64,
}

enum Target {
    File(OutputFile),
    Object(Box<Upload>),
}

impl Remote {
    /// Starts writing `path`. Unless `replace` is set, anything already there is an error, now and at commit.
    pub fn create(&self, path: &Path, replace: bool) -> Result<Output> {
        if !is_url(path) {
            return Ok(Output { target: Target::File(OutputFile::create(path, replace)?), size: 0 });
        }
        let location = Location::parse(path)?;
        if location.service == Service::Http || location.is_prefix() {
            let why = "cannot write here; name an object in s3://, gs:// or az://";
            return Err(Error::io(&location.name)(io::Error::new(io::ErrorKind::InvalidInput, why)));
        }
        let store = if replace { self.stores.get(&location)? } else { self.stores.never_overwriting(&location)? };
        let (buffer, multipart, parts) = (PutPayloadMut::new(), Multipart::default(), Vec::new());
        let abandoned = multipart.clone();
        let _cleanup = Cleanup::new(move || abandoned.abort());
        let upload = Upload { store, location, replace, buffer, multipart, parts, finished: 0, _cleanup };
        upload.check_vacant().map_err(|error| upload.failure(error))?;
        Ok(Output { target: Target::Object(Box::new(upload)), size: 0 })
    }
}

impl Output {
    /// Gives the output its name, and returns its size.
    pub fn commit(self) -> Result<u64> {
        match self.target {
            Target::File(file) => file.commit()?,
            Target::Object(mut upload) => upload.finish().map_err(|error| upload.failure(error))?,
        }
        Ok(self.size)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match &mut self.target {
            Target::File(file) => file.write(bytes)?,
            Target::Object(upload) => upload.write(bytes).map_err(|error| io::Error::other(upload.failure(error)))?,
        };
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Upload {
    store: Arc<dyn ObjectStore>,
    location: Location,
    replace: bool,
    buffer: PutPayloadMut,
    multipart: Multipart,
    /// The parts started, of which the first `finished` have been waited for.
    parts: Vec<Option<JoinHandle<object_store::Result<()>>>>,
    finished: usize,
    _cleanup: Cleanup,
}

/// Started once the output outgrows one part.
#[derive(Clone, Default)]
struct Multipart(Arc<Mutex<Option<Box<dyn MultipartUpload>>>>);

impl Multipart {
    fn lock(&self) -> MutexGuard<'_, Option<Box<dyn MultipartUpload>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stores charge for abandoned parts. If this fails too, the first failure is the one to report.
    fn abort(&self) {
        if let Some(mut multipart) = self.lock().take() {
            drop(wait(async move { multipart.abort().await }));
        }
    }
}

impl Upload {
    fn failure(&self, source: io::Error) -> Error {
        let path = self.location.name.clone();
        if source.kind() == io::ErrorKind::AlreadyExists { Error::Exists { path } } else { Error::Io { path, source } }
    }

    fn check_vacant(&self) -> io::Result<()> {
        if self.replace {
            return Ok(());
        }
        match object::get(&self.store, &self.location.key, GetOptions { head: true, ..GetOptions::default() }) {
            Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.content_length() == PART_BYTES {
            self.send_part()?;
        }
        let len = bytes.len().min(PART_BYTES - self.buffer.content_length());
        self.buffer.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn send_part(&mut self) -> io::Result<()> {
        if self.parts.len() == MAX_PARTS {
            return Err(io::Error::other("the object would exceed 312 GiB; pack less time into each archive"));
        }
        self.wait_for_parts(PARTS_IN_FLIGHT - 1)?;
        let mut multipart = self.multipart.lock();
        let multipart = match &mut *multipart {
            Some(multipart) => multipart,
            unstarted => {
                let (store, key) = (self.store.clone(), self.location.key.clone());
                unstarted.insert(wait(async move { store.put_multipart(&key).await })?.map_err(describe)?)
            }
        };
        self.parts.push(Some(runtime()?.spawn(multipart.put_part(std::mem::take(&mut self.buffer).freeze()))));
        Ok(())
    }

    /// Waits until at most `in_flight` parts are unfinished. After a failure it always fails.
    fn wait_for_parts(&mut self, in_flight: usize) -> io::Result<()> {
        while self.parts.len() - self.finished > in_flight {
            let part = self.parts[self.finished].take().ok_or_else(|| io::Error::other("an earlier part failed"))?;
            wait(part)??.map_err(describe)?;
            self.finished += 1;
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        if !self.parts.is_empty() {
            self.send_part()?;
            self.wait_for_parts(0)?;
            // Only S3 also checks this as it completes the upload.
            self.check_vacant()?;
        }
        let (store, key) = (self.store.clone(), self.location.key.clone());
        let (multipart, whole) = (self.multipart.lock().take(), std::mem::take(&mut self.buffer).freeze());
        if multipart.is_none() && !self.parts.is_empty() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let mode = if self.replace { PutMode::Overwrite } else { PutMode::Create };
        let request = async move {
            let Some(mut multipart) = multipart else { return store.put_opts(&key, whole, mode.into()).await };
            let outcome = multipart.complete().await;
            if outcome.is_err() {
                drop(multipart.abort().await);
            }
            outcome
        };
        match wait(request)? {
            Err(object_store::Error::Precondition { .. }) => Err(io::ErrorKind::AlreadyExists.into()),
            outcome => outcome.map(drop).map_err(describe),
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.parts.iter().flatten().for_each(JoinHandle::abort);
        self.multipart.abort();
    }
}
