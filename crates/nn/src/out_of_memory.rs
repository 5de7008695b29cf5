//! Tells a full device from other faults.

use anyhow::Error;

/// The errors of the CUDA driver, cuBLAS, cuDNN and ONNX Runtime come boxed, so only their text tells them apart.
pub(crate) fn is_out_of_memory(error: &Error) -> bool {
    let text = format!("{error:#}");
    ["OUT_OF_MEMORY", "ALLOC_FAILED", "ALLOCATION_FAILED", "Failed to allocate memory"]
        .iter()
        .any(|code| text.contains(code))
}
