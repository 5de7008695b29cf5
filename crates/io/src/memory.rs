//! Turns a lack of memory into an error, where it would be an abort or a kill by the kernel.
//!
//! Readers that know a size in advance call [`ensure_room`], which refuses at once. For everything else the program
//! has two backstops. A limit of `ulimit` makes an allocation fail, which [`Allocator`] sees. A container's limit
//! lets every allocation succeed and kills the process later, so [`watch`] follows the use and stops just short of it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{self, Write};
use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use indicatif::HumanBytes;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate};

use crate::shutdown;

/// Asking the system takes longer than filling this much.
const SMALL_BYTES: u64 = 64 << 20;
/// A few threads that fill fresh pages do not exceed this.
const FASTEST_BYTES_PER_SECOND: f64 = 8e9;
/// How long a thread whose allocation has failed waits for the watcher to end the process.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(10);

/// How long the watcher lets other threads run into the limit too, so that they do not take its reserve.
const TIME_TO_SETTLE: Duration = Duration::from_millis(100);
const RESERVE_BYTES: usize = 4 << 20;

thread_local! {
    static IS_WATCHER: Cell<bool> = const { Cell::new(false) };
}
/// Never touched. The watcher frees it to have room for its message and the clean-up.
static RESERVE: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static WATCHER: OnceLock<Thread> = OnceLock::new();
/// The size of an allocation that has failed, or 0.
static REFUSED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Refuses work that needs at least `bytes` more memory than the process can get.
pub fn ensure_room(bytes: u64) -> Result<()> {
    if bytes < SMALL_BYTES {
        return Ok(());
    }
    let needs = format!("it does not fit into memory: it needs at least {}", HumanBytes(bytes));
    if let Some(Usage { free, limit, holder, .. }) = Usage::now().filter(|usage| usage.free < bytes) {
        bail!("{needs}, and {holder} has {} free of {}", HumanBytes(free), HumanBytes(limit));
    }
    ensure!(can_allocate(bytes), "{needs}, which is more than the system allows this process");
    Ok(())
}

/// For a table of this shape, at eight bytes a cell.
pub fn ensure_room_for_cells(rows: usize, columns: usize) -> Result<()> {
    ensure_room((rows as u64).saturating_mul(columns as u64).saturating_mul(8))
}

/// Goes past [`Allocator`], so that a refusal does not end the process.
fn can_allocate(bytes: u64) -> bool {
    let Some(layout) = usize::try_from(bytes).ok().and_then(|bytes| Layout::array::<u8>(bytes).ok()) else {
        return false;
    };
    // SAFETY: the size is above zero, and the block is freed with the layout that it was allocated with.
    unsafe {
        let block = std::hint::black_box(System.alloc(layout));
        if !block.is_null() {
            System.dealloc(block, layout);
        }
        !block.is_null()
    }
}

/// The memory of the container or of the machine, whichever has less left.
struct Usage {
    holder: &'static str,
    limit: u64,
    free: u64,
    /// By this process.
    used: u64,
}

impl Usage {
    /// Only on Linux, since other systems grow their swap rather than kill.
    fn now() -> Option<Self> {
        let id = sysinfo::get_current_pid().ok().filter(|_| cfg!(target_os = "linux"))?;
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let only_memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, only_memory);
        let process = system.process(id).filter(|_| system.total_memory() > 0)?;
        let used = process.memory();
        let machine = Self {
            holder: "the machine",
            limit: system.total_memory() + system.total_swap(),
            free: system.available_memory() + system.free_swap(),
            used,
        };
        let groups = [process.cgroup_limits(), system.cgroup_limits()].into_iter().flatten();
        // A group's own figure for free memory counts the page cache as used, though the kernel gives that back.
        let containers =
            groups.filter(|group| group.total_memory < system.total_memory()).map(|group| Self {
                holder: "the container",
                limit: group.total_memory,
                free: group.total_memory.saturating_sub(group.rss),
                used,
            });
        containers.chain([machine]).min_by_key(|usage| usage.free)
    }

    /// What is left before the kernel would kill this process. It kills the largest one, which may be another.
    fn bytes_to_spare(&self) -> u64 {
        let margin = (self.limit / 32).min(256 << 20);
        self.free.saturating_sub(margin).max((self.limit / 2).saturating_sub(self.used))
    }
}

/// From now on, running out of memory ends the process with an error.
pub fn watch() -> io::Result<()> {
    keep_freed_blocks();
    *RESERVE.lock().expect("the reserve does not panic") = Vec::with_capacity(RESERVE_BYTES);
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        stop_if_exhausted();
        report(panic);
    }));
    let watcher = thread::Builder::new().spawn(|| {
        IS_WATCHER.set(true);
        let mut pause = 0.05;
        loop {
            thread::park_timeout(Duration::from_secs_f64(pause));
            if let bytes @ 1.. = REFUSED_BYTES.load(Ordering::SeqCst) {
                free_reserve();
                let more = HumanBytes(bytes as u64);
                let used =
                    Usage::now().map(|usage| format!(", beside the {} in use", HumanBytes(usage.used)));
                shutdown::fail(&anyhow!(
                    "the work does not fit into memory: the system refuses a block of {more}{}",
                    used.unwrap_or_default()
                ));
            }
            let usage = Usage::now();
            if let Some(Usage { holder, limit, used, .. }) =
                usage.as_ref().filter(|usage| usage.bytes_to_spare() == 0)
            {
                shutdown::fail(&anyhow!(
                    "the work does not fit into memory: it needs more than {}, and {holder} has {}",
                    HumanBytes(*used),
                    HumanBytes(*limit)
                ));
            }
            let to_spare = usage.map_or(u64::MAX, |usage| usage.bytes_to_spare());
            pause = (to_spare as f64 / FASTEST_BYTES_PER_SECOND).clamp(0.005, 1.0);
        }
    })?;
    WATCHER.get_or_init(|| watcher.thread().clone());
    Ok(())
}

/// For a panic hook. Libraries panic when they cannot start a thread, which happens when there is no room for its stack.
pub(crate) fn stop_if_exhausted() {
    if !can_allocate(SMALL_BYTES) {
        hand_over_to_watcher(SMALL_BYTES as usize);
    }
}

/// Each part of an evaluation needs the blocks that the last one freed. glibc would give them back to the system
/// and fault them in again, which takes a fifth of the time. The two bounds are those that it would otherwise grow to.
fn keep_freed_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: each call only sets a number of the allocator's.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}

/// Gives freed memory back to the system. What one thread has freed is otherwise of no use to another.
pub fn give_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only blocks that are free.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn free_reserve() {
    thread::sleep(TIME_TO_SETTLE);
    RESERVE.lock().into_iter().for_each(|mut reserve| *reserve = Vec::new());
}

/// The system's allocator, except that a failure ends the process with an error once [`watch`] has been called.
pub struct Allocator;

// SAFETY: every call goes to the system's allocator with its own arguments, and `checked` does not unwind.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(|| unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(|| unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(|| unsafe { System.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn checked(allocate: impl Fn() -> *mut u8, size: usize) -> *mut u8 {
    let block = allocate();
    if block.is_null() { after_failure(&allocate, size) } else { block }
}

#[cold]
fn after_failure(allocate: &dyn Fn() -> *mut u8, size: usize) -> *mut u8 {
    if IS_WATCHER.get() {
        REFUSED_BYTES.fetch_max(size, Ordering::SeqCst);
        free_reserve();
        if let Some(block) = std::ptr::NonNull::new(allocate()) {
            return block.as_ptr();
        }
    }
    hand_over_to_watcher(size);
    std::ptr::null_mut()
}

/// This thread may hold any lock and must not allocate, so the watcher reports and cleans up. Returns if there is none.
fn hand_over_to_watcher(size: usize) {
    let Some(watcher) = WATCHER.get() else { return };
    REFUSED_BYTES.fetch_max(size, Ordering::SeqCst);
    watcher.unpark();
    thread::sleep(TIME_TO_CLEAN_UP);
    writeln!(io::stderr(), "error: the work does not fit into memory: the system refuses {size} more bytes")
        .ok();
    shutdown::exit_now(2)
}
