//! Linear layers through cuBLASLt, with the bias added in the same kernel and sums kept in f32.

use std::ffi::c_void;
use std::sync::Arc;

use anyhow::Result;
use candle_core::DType;
use cudarc::cublaslt::result as lt;
use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::*;
use cudarc::cublaslt::sys::cudaDataType_t::*;
use cudarc::cublaslt::sys::{self};
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr};

const WORKSPACE_BYTES: usize = 32 << 20;
/// `CUBLAS_OP_T`.
const TRANSPOSE: i32 = 1;

pub struct Cublas {
    handle: sys::cublasLtHandle_t,
    workspace: CudaSlice<u8>,
}

// SAFETY: any one thread at a time may use a handle, once its context is bound there.
unsafe impl Send for Cublas {}

/// One of cuBLASLt's objects, and what destroys it.
struct Owned<T: Copy>(T, unsafe fn(T) -> Result<(), lt::CublasError>);

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the object after this.
        unsafe { self.1(self.0) }.ok();
    }
}

impl Cublas {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        stream.context().bind_to_thread()?;
        Ok(Self { handle: lt::create_handle()?, workspace: stream.alloc_zeros(WORKSPACE_BYTES)? })
    }

    /// Queues y = x weightᵀ + bias. cuBLAS counts by columns, so it is asked for the transpose.
    ///
    /// # Safety
    /// The addresses must be device memory of those sizes and that type.
    pub unsafe fn linear(
        &self,
        dtype: DType,
        sizes: [usize; 3],
        [x, weight, bias, y]: [u64; 4],
    ) -> Result<()> {
        let [rows, inputs, outputs] = sizes.map(|size| size as u64);
        let dtype = match dtype {
            DType::F16 => CUDA_R_16F,
            DType::BF16 => CUDA_R_16BF,
            _ => CUDA_R_32F,
        };
        let layout = |height, width| {
            lt::create_matrix_layout(dtype, height, width, height as i64)
                .map(|layout| Owned(layout, lt::destroy_matrix_layout))
        };
        let (a, b, c) = (layout(inputs, outputs)?, layout(inputs, rows)?, layout(outputs, rows)?);
        let product = Owned(
            lt::create_matmul_desc(sys::cublasComputeType_t::CUBLAS_COMPUTE_32F, CUDA_R_32F)?,
            lt::destroy_matmul_desc,
        );
        let preference = Owned(lt::create_matmul_pref()?, lt::destroy_matmul_pref);
        let (stream, epilogue) = (self.workspace.stream(), sys::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_BIAS);
        stream.context().bind_to_thread()?;
        // SAFETY: each attribute is given with its size. The rest is the caller's.
        unsafe {
            lt::set_matmul_desc_attribute(product.0, CUBLASLT_MATMUL_DESC_TRANSA, pointer(&TRANSPOSE), 4)?;
            lt::set_matmul_desc_attribute(product.0, CUBLASLT_MATMUL_DESC_EPILOGUE, pointer(&epilogue), 4)?;
            lt::set_matmul_desc_attribute(product.0, CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer(&bias), 8)?;
            lt::set_matmul_pref_attribute(
                preference.0,
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                pointer(&WORKSPACE_BYTES),
                8,
            )?;
            let choice =
                lt::get_matmul_algo_heuristic(self.handle, product.0, a.0, b.0, c.0, c.0, preference.0)?;
            lt::matmul(
                self.handle,
                product.0,
                pointer(&1f32),
                pointer(&0f32),
                weight as _,
                a.0,
                x as _,
                b.0,
                y as _,
                c.0,
                y as _,
                c.0,
                &choice.algo,
                self.workspace.device_ptr(stream).0 as _,
                WORKSPACE_BYTES,
                stream.cu_stream().cast(),
            )?;
        }
        Ok(())
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: nothing uses the handle after this.
        unsafe { lt::destroy_handle(self.handle) }.ok();
    }
}

fn pointer<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}
