//! Removes unfinished output when the command is told to stop.

use std::ffi::c_int;
use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use silverpack::storage::Cleanup;

/// Cleans up at any signal that asks a program to end, and then dies of it. A prompt keeps Ctrl-C for itself.
pub fn clean_up_on_stop(has_prompt: bool) -> io::Result<()> {
    let stops = [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter();
    let mut signals = Signals::new(stops.filter(|&signal| !(is_ignored(signal) || has_prompt && signal == SIGINT)))?;
    let wait = move || {
        if let Some(signal) = signals.forever().next() {
            Cleanup::run_all(|| drop(signal_hook::low_level::emulate_default_handler(signal)));
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(wait).map(drop)
}

/// As SIGHUP is under `nohup`.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills in that one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
