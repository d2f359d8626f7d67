//! An output at a URL or a local path, which appears whole or not at all.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use object_store::{GetOptions, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutPayloadMut};
use silverpack::storage::{OutputFile, is_url};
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
        let (store, buffer, parts) = (self.stores.get(&location)?, PutPayloadMut::new(), Vec::new());
        let upload = Upload { store, location, replace, buffer, multipart: None, parts, finished: 0 };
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
    /// Started once the output outgrows one part.
    multipart: Option<Box<dyn MultipartUpload>>,
    /// The parts started, of which the first `finished` have been waited for.
    parts: Vec<Option<JoinHandle<object_store::Result<()>>>>,
    finished: usize,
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
        let multipart = match &mut self.multipart {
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
        if self.multipart.is_some() {
            self.send_part()?;
            self.wait_for_parts(0)?;
            // The library cannot make the completion of parts conditional, so this is as late as the check can come.
            self.check_vacant()?;
        }
        let (store, key) = (self.store.clone(), self.location.key.clone());
        let (multipart, whole) = (self.multipart.take(), std::mem::take(&mut self.buffer).freeze());
        let mode = if self.replace { PutMode::Overwrite } else { PutMode::Create };
        let request = async move {
            let Some(mut multipart) = multipart else { return store.put_opts(&key, whole, mode.into()).await };
            let outcome = multipart.complete().await;
            if outcome.is_err() {
                drop(multipart.abort().await);
            }
            outcome
        };
        wait(request)?.map(drop).map_err(describe)
    }
}

impl Drop for Upload {
    /// Stores charge for abandoned parts. If this fails too, the first failure is the one to report.
    fn drop(&mut self) {
        self.parts.iter().flatten().for_each(JoinHandle::abort);
        if let Some(mut multipart) = self.multipart.take() {
            drop(wait(async move { multipart.abort().await }));
        }
    }
}
