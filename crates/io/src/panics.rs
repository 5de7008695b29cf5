//! Turns a library's panic on a damaged file into an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, bail};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

pub fn catch_panic<T>(parse: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            crate::memory::stop_if_exhausted();
            if !IS_CATCHING.get() {
                report(panic);
            }
        }));
    });
    let was_catching = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(parse));
    IS_CATCHING.set(was_catching);
    result.unwrap_or_else(|_| bail!("it is damaged"))
}
