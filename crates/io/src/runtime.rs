//! The one async runtime. Stages are plain functions that wait here for stores and queries.

use std::sync::LazyLock;
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

pub const CONCURRENT_REQUESTS: usize = 16;

/// Query planning recurses deeply, most of all in unoptimised builds.
const STACK_BYTES: usize = 32 << 20;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()
        .expect("the operating system starts threads")
});

/// Waits for a future. Must not be called from inside one.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

/// Runs a future on the runtime's own threads, whose stacks are deep enough to plan a query.
pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    RUNTIME.spawn(future)
}

/// Gives `work` a deep stack and leave to call [`block_on`], even where a future is running.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let finished = thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.expect("the operating system starts threads").join()
    });
    finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs parallel work on more threads than there are cores, if it mostly waits for other machines.
pub fn with_many_requests<T: Send>(is_remote: bool, work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
        let threads = CONCURRENT_REQUESTS.max(rayon::current_num_threads());
        ThreadPoolBuilder::new().num_threads(threads).build().expect("the operating system starts threads")
    });
    if is_remote { POOL.install(work) } else { work() }
}
