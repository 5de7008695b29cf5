//! The one async runtime. Stages are plain functions that wait here for stores and queries.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .enable_all()
        // Query planning recurses deeply, most of all in unoptimised builds.
        .thread_stack_size(16 << 20)
        .build()
        .expect("the operating system starts threads")
});

/// Waits for a future. Must not be called from inside one.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}
