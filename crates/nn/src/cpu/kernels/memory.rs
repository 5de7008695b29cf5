//! Fresh memory for the kernels.

/// Zeros, on huge pages where Linux will grant them: each saves 511 page faults, and as many address translations.
pub fn allocate(length: usize) -> Vec<f32> {
    let values = vec![0.0; length];
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = values.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let bytes = size_of_val(&values[..]).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range is inside the allocation, and the advice changes no contents. A refusal is harmless.
            unsafe {
                libc::madvise(values.as_ptr().byte_add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE)
            };
        }
    }
    values
}
