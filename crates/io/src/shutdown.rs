//! Ends the process early and cleanly: on a signal, or when memory runs out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;

use crate::TempFolder;

static IS_ENDING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Who answers Ctrl-C and SIGTERM.
#[derive(Clone, Copy, PartialEq)]
pub enum Interrupts {
    EndTheProcess,
    /// The command has handlers of its own, and returns when it has finished its work.
    LeftToTheCommand,
}

/// From now on, a signal that ends the process first removes its temporary folders.
#[cfg(unix)]
pub fn clean_up_on_signals(interrupts: Interrupts) -> std::io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    let wanted: &[i32] =
        if interrupts == Interrupts::EndTheProcess { &[SIGHUP, SIGINT, SIGTERM] } else { &[SIGHUP] };
    let wanted: Vec<i32> = wanted.iter().copied().filter(|&signal| !is_ignored(signal)).collect();
    let mut signals = signal_hook::iterator::Signals::new(&wanted)?;
    for signal in wanted {
        signal_hook::flag::register(signal, IS_ENDING.clone())?;
    }
    let listen = move || {
        let Some(signal) = signals.forever().next() else { return };
        TempFolder::remove_all();
        // A shell stops its script only if the child died of the signal. A container's first process cannot.
        if std::process::id() != 1 {
            signal_hook::low_level::emulate_default_handler(signal).ok();
        }
        exit_now(128 + signal)
    };
    thread::Builder::new().spawn(listen).map(drop)
}

#[cfg(not(unix))]
pub fn clean_up_on_signals(_: Interrupts) -> std::io::Result<()> {
    Ok(())
}

/// As SIGHUP is under `nohup`.
#[cfg(unix)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Never returns once the process is ending. Ctrl-C also stops ffmpeg, and the clean-up removes files that are in
/// use, so the errors that follow must be neither reported nor taken for damaged input.
pub fn pause_if_ending() {
    while IS_ENDING.load(Ordering::SeqCst) {
        thread::park();
    }
}

/// Reports the error and exits with 2, whatever other threads are doing.
pub(crate) fn fail(error: &anyhow::Error) -> ! {
    IS_ENDING.store(true, Ordering::SeqCst);
    crate::log::error(error);
    TempFolder::remove_all();
    exit_now(2)
}

/// Skips the exit handlers of libraries that other threads may still be using.
pub(crate) fn exit_now(status: i32) -> ! {
    #[cfg(unix)]
    signal_hook::low_level::exit(status);
    #[cfg(not(unix))]
    std::process::exit(status)
}
