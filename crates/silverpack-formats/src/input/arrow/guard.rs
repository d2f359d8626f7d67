//! The Arrow and Parquet decoders panic on some damaged files. Here that becomes an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use crate::input::{Error, Problem, Result};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn guarded<T, E: Into<Problem>>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_GUARDED.set(was_guarded);
    outcome.map_err(|_| Problem::Undecodable)?.map_err(Error::of)
}

/// Keeps the panic hook from printing what will be reported as a damaged input. A program calls it once.
pub fn hide_decoder_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_GUARDED.get() {
            report(info);
        }
    }));
}
