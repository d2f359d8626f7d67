//! Keeps the process alive when a mapped file is truncated, or its disk or network fails.
//!
//! Reading such a page raises SIGBUS. The handler here puts zeros in place of that whole mapping and notes it, so
//! the read goes on and its result can be thrown away. Any other SIGBUS goes to the handler that was there before.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};

use memmap2::Mmap;

/// The addresses of one mapping. A handler can take no lock, so slots are chained, reused and never freed.
#[derive(Default)]
struct Slot {
    start: AtomicUsize,
    /// 0 while the slot is free.
    end: AtomicUsize,
    was_hit: AtomicBool,
    next: OnceLock<&'static Slot>,
}

static FIRST: OnceLock<&'static Slot> = OnceLock::new();
static SLOTS: Mutex<Slots> = Mutex::new(Slots { free: Vec::new(), tail: &FIRST });
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

struct Slots {
    free: Vec<&'static Slot>,
    /// The empty link at the end of the chain.
    tail: &'static OnceLock<&'static Slot>,
}

/// Covers a mapping until it is dropped, which must be before the mapping is.
pub(super) struct Shield(&'static Slot);

impl Shield {
    pub(super) fn over(map: &Mmap) -> io::Result<Self> {
        let mut slots = SLOTS.lock().unwrap_or_else(PoisonError::into_inner);
        if PREVIOUS.get().is_none() {
            install()?;
        }
        let slot = slots.free.pop().unwrap_or_else(|| {
            let slot = *slots.tail.get_or_init(|| Box::leak(Box::default()));
            slots.tail = &slot.next;
            slot
        });
        slot.was_hit.store(false, SeqCst);
        slot.start.store(map.as_ptr().addr(), SeqCst);
        slot.end.store(map.as_ptr().addr() + map.len(), SeqCst);
        Ok(Self(slot))
    }

    /// Whether the mapping has been replaced by zeros.
    pub(super) fn was_hit(&self) -> bool {
        self.0.was_hit.load(SeqCst)
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        self.0.end.store(0, SeqCst);
        SLOTS.lock().unwrap_or_else(PoisonError::into_inner).free.push(self.0);
    }
}

fn install() -> io::Result<()> {
    // SAFETY: all zeros is a valid `sigaction`, both pointers are to live values, and the handler has the
    // signature that `SA_SIGINFO` asks for.
    let (status, previous) = unsafe {
        let (mut ours, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        ours.sa_sigaction = on_bus_error as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        (libc::sigaction(libc::SIGBUS, &ours, &mut previous), previous)
    };
    if status != 0 {
        return Err(io::Error::last_os_error());
    }
    PREVIOUS.get_or_init(|| previous);
    Ok(())
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid `info`. These fields overlap, and `si_code` says below which one is set.
    let (code, address, is_own) =
        unsafe { ((*info).si_code, (*info).si_addr().addr(), (*info).si_pid() == libc::getpid()) };
    let is_fault = matches!(code, libc::BUS_ADRALN | libc::BUS_ADRERR | libc::BUS_OBJERR);
    // A crash reporter that came later, such as Python's faulthandler, steps aside and raises the signal again.
    // Returning repeats the read, which then arrives here with its address.
    let is_raised_again = code < 0 && is_own;
    if !(is_raised_again || is_fault && replace_with_zeros(address)) {
        pass_on(signal, info, context, is_fault);
    }
}

/// Returns false if `address` is in no shielded mapping.
fn replace_with_zeros(address: usize) -> bool {
    std::iter::successors(FIRST.get(), |slot| slot.next.get()).any(|slot| {
        let (start, end) = (slot.start.load(SeqCst), slot.end.load(SeqCst));
        // The second look rules out a slot that another thread reused between those two loads.
        (start..end).contains(&address) && slot.start.load(SeqCst) == start && {
            slot.was_hit.store(true, SeqCst);
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: the interrupted thread is reading this mapping, so it is alive and the range is still its own.
            // The range stays readable, and the mapping's owner unmaps it as before.
            unsafe { libc::mmap(start as *mut c_void, end - start, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
        }
    })
}

fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void, is_fault: bool) {
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let (handler, flags) = PREVIOUS.get().map_or((libc::SIG_DFL, 0), |it| (it.sa_sigaction, it.sa_flags));
    // SAFETY: `handler` was installed with these flags, which give its signature. Handlers may call `signal` and `raise`.
    unsafe {
        match handler {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            _ if flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, WithInfo>(handler)(signal, info, context)
            }
            _ => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
