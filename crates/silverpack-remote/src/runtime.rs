//! The threads that do the networking.

use std::io;
use std::sync::{Mutex, PoisonError, mpsc};

use tokio::runtime::{Builder, Runtime};

/// The runtime and the process that it belongs to: a forked child has none of its threads. It is never
/// dropped, because that would panic on a thread of the caller's own runtime.
static RUNTIME: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);

pub(crate) fn runtime() -> io::Result<&'static Runtime> {
    let mut slot = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, runtime)) = slot.filter(|(process, _)| *process == std::process::id()) {
        return Ok(runtime);
    }
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("network").enable_all().build()?;
    Ok(slot.insert((std::process::id(), Box::leak(Box::new(runtime)))).1)
}

/// Runs `work` and waits for it. Unlike `block_on`, this may be called inside another runtime.
pub(crate) fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> io::Result<T> {
    let (sender, receiver) = mpsc::sync_channel(1);
    runtime()?.spawn(async move { drop(sender.send(work.await)) });
    receiver.recv().map_err(|_| io::Error::other("the request was abandoned"))
}
