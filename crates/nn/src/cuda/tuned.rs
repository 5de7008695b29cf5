//! The tuned route on a GPU: `kernels.cu`, compiled when it is first needed, cuDNN's convolutions and attention,
//! and cuBLASLt's linear layers.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use candle_core::cuda::CudaStorageSlice as Slice;
use candle_core::{DType, Device, Storage, Tensor};
use cudarc::driver::{CudaFunction, CudaModule, CudaStream, DevicePtr, LaunchConfig, PushKernelArg};
use cudarc::nvrtc;

use super::cublas::Cublas;
use super::cudnn::{Attention, Handle, Operation, Pass, Plan};
use super::launch::{BLOCK, Launch, Queue};
use crate::ops::{Convolution, Convolutions, Layer, Products, stock_attention};
use crate::out_of_memory::is_out_of_memory;

#[derive(Default)]
struct Compiled {
    modules: HashMap<DType, Arc<CudaModule>>,
    functions: HashMap<(DType, &'static str), CudaFunction>,
}

struct Cudnn {
    /// `None` for a fused pass that has no plan to be trusted. They are dropped before their handle.
    plans: HashMap<Operation, Option<Plan>>,
    attention_plans: HashMap<Attention, Option<Plan>>,
    handle: Handle,
}

pub struct Tuned {
    cudnn: Mutex<Cudnn>,
    /// Opened for the first linear layer.
    cublas: Mutex<Option<Cublas>>,
    compiled: Mutex<Compiled>,
    stream: Arc<CudaStream>,
    device: Device,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Needs no GPU.
fn compile(dtype: DType, (major, minor): (i32, i32)) -> Result<nvrtc::Ptx> {
    let options =
        vec![format!("-D{}", dtype.as_str().to_uppercase()), format!("-arch=compute_{major}{minor}")];
    let options = nvrtc::CompileOptions { options, ..Default::default() };
    nvrtc::compile_ptx_with_opts(include_str!("kernels.cu"), options)
        .context("NVRTC cannot compile the kernels")
}

impl Tuned {
    pub fn new(device: &Device) -> Result<Self> {
        let stream = device.as_cuda_device()?.cuda_stream();
        let cudnn = Mutex::new(Cudnn {
            plans: HashMap::new(),
            attention_plans: HashMap::new(),
            handle: Handle::new(&stream)?,
        });
        Ok(Self {
            cudnn,
            cublas: Mutex::default(),
            compiled: Mutex::default(),
            stream,
            device: device.clone(),
        })
    }

    fn function(&self, dtype: DType, name: &'static str) -> Result<CudaFunction> {
        let Compiled { modules, functions } = &mut *lock(&self.compiled);
        if let Some(function) = functions.get(&(dtype, name)) {
            return Ok(function.clone());
        }
        let context = self.stream.context();
        let module = match modules.entry(dtype) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(context.load_module(compile(dtype, context.compute_capability()?)?)?)
            }
        };
        let function = module.load_function(name)?;
        functions.insert((dtype, name), function.clone());
        Ok(function)
    }

    /// Queues an operation on the tensors that [`Plan::run`] lists. False if it is a fused pass with no plan.
    fn execute(&self, operation: Operation, tensors: &[&Tensor]) -> Result<bool> {
        let Cudnn { plans, handle, .. } = &mut *lock(&self.cudnn);
        let plan = match plans.entry(operation) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.plan(handle, operation)?),
        };
        let Some(plan) = plan else { return Ok(false) };
        self.run_plan(handle, plan, tensors).with_context(|| format!("cuDNN failed on {operation:?}"))?;
        Ok(true)
    }

    fn plan(&self, handle: &Handle, operation: Operation) -> Result<Option<Plan>> {
        if !matches!(operation.pass, Pass::Fused { .. }) {
            return handle
                .plan(operation)
                .map(Some)
                .context("the tuned route cannot go on; try the route `plain`");
        }
        let probed = |plan| Ok(self.handles_nan(handle, &plan, operation)?.then_some(plan));
        // The unfused operations can stand in, unless it is a smaller batch that is needed.
        handle
            .plan(operation)
            .and_then(probed)
            .or_else(|error| if is_out_of_memory(&error) { Err(error) } else { Ok(None) })
    }

    /// Whether a fused plan passes a NaN through its ReLU, and takes none from its unwritten output.
    /// cuDNN promises neither, and a lost NaN would make an overflow in f16 look like a result.
    fn handles_nan(&self, handle: &Handle, plan: &Plan, operation: Operation) -> Result<bool> {
        let Operation { pass, dtype, shapes } = operation;
        let filled = |sides: &[usize], value: f64| Tensor::zeros(sides, dtype, &self.device)? + value;
        let first_pixel = |input: f64| {
            let (x, kernel) = (filled(&shapes.input, input)?, filled(&shapes.kernel, 1.0)?);
            let (y, bias) = (filled(&shapes.output(), f64::NAN)?, filled(&shapes.kernel[..1], 1.0)?);
            let residual = if pass == (Pass::Fused { residual: true }) { y.zeros_like()? } else { y.clone() };
            self.run_plan(handle, plan, &[&x, &kernel, &y, &bias, &residual])?;
            anyhow::Ok(y.flatten_to(2)?.get(0)?.force_contiguous()?.to_dtype(DType::F32)?.to_vec1::<f32>()?)
        };
        Ok(first_pixel(0.0)?.iter().all(|&value| value == 1.0)
            && first_pixel(f64::NAN)?.iter().all(|value| value.is_nan()))
    }

    fn run_plan(&self, handle: &Handle, plan: &Plan, tensors: &[&Tensor]) -> Result<()> {
        let addresses: Vec<_> = tensors.iter().map(|tensor| self.address(tensor)).collect::<Result<_>>()?;
        self.run_plan_at(handle, plan, &addresses)
    }

    fn run_plan_at(&self, handle: &Handle, plan: &Plan, addresses: &[u64]) -> Result<()> {
        let workspace = self.output(&[plan.workspace_bytes / size_of::<f32>() + 1], DType::F32)?;
        // SAFETY: the plan was made from these tensors' shapes. Freeing the workspace is queued behind it.
        unsafe { plan.run(handle, addresses, self.address(&workspace)?) }
    }
}

impl Convolutions for Tuned {
    fn convolve(&self, shapes: Convolution, x: &Tensor, kernel: &Tensor) -> Result<Tensor> {
        let y = self.output(&shapes.output(), x.dtype())?;
        self.execute(Operation { pass: Pass::Forward, dtype: x.dtype(), shapes }, &[x, kernel, &y])?;
        Ok(y)
    }

    fn input_gradient(&self, shapes: Convolution, kernel: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let dx = self.output(&shapes.input, dy.dtype())?;
        self.execute(Operation { pass: Pass::InputGradient, dtype: dy.dtype(), shapes }, &[&dx, kernel, dy])?;
        Ok(dx)
    }

    fn kernel_gradient(&self, shapes: Convolution, x: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let gradient = self.output(&shapes.kernel, x.dtype())?;
        self.execute(
            Operation { pass: Pass::KernelGradient, dtype: x.dtype(), shapes },
            &[x, &gradient, dy],
        )?;
        Ok(gradient)
    }

    fn convolve_bias_relu(
        &self,
        shapes: Convolution,
        [x, kernel, bias]: [&Tensor; 3],
        residual: Option<&Tensor>,
    ) -> Result<Option<Tensor>> {
        let y = self.output(&shapes.output(), x.dtype())?;
        let operation =
            Operation { pass: Pass::Fused { residual: residual.is_some() }, dtype: x.dtype(), shapes };
        Ok(self.execute(operation, &[x, kernel, &y, bias, residual.unwrap_or(&y)])?.then_some(y))
    }
}

impl Products for Tuned {
    fn linear(&self, x: &Tensor, [weight, bias]: &Layer) -> Result<Tensor> {
        let ((images, tokens, inputs), outputs, dtype) = (x.dims3()?, weight.dim(0)?, x.dtype());
        ensure!(
            weight.dims() == [outputs, inputs]
                && bias.dims() == [outputs]
                && [weight.dtype(), bias.dtype()] == [dtype; 2],
            "{weight:?} is no linear layer of {x:?}"
        );
        let y = self.output(&[images, tokens, outputs], dtype)?;
        let addresses = [self.address(x)?, self.address(weight)?, self.address(bias)?, self.address(&y)?];
        let mut opened = lock(&self.cublas);
        let cublas = match &mut *opened {
            Some(cublas) => cublas,
            closed => closed.insert(Cublas::new(&self.stream)?),
        };
        // SAFETY: the shapes and types were checked above.
        unsafe { cublas.linear(dtype, [images * tokens, inputs, outputs], addresses) }?;
        Ok(y)
    }

    fn attention(&self, packed: &Tensor, heads: usize) -> Result<Tensor> {
        let (dtype, (images, tokens, row)) = (packed.dtype(), packed.dims3()?);
        let attention = Attention { dtype, images, tokens, heads, width: row / 3 / heads };
        let Cudnn { attention_plans, handle, .. } = &mut *lock(&self.cudnn);
        // cuDNN has none in f32, on older GPUs, or for some widths.
        let plan = || (dtype != DType::F32).then(|| handle.plan_attention(attention).ok()).flatten();
        let Some(plan) = attention_plans.entry(attention).or_insert_with(plan) else {
            return stock_attention(packed, heads);
        };
        let y = self.output(&[images, tokens, row / 3], dtype)?;
        let (start, part) = (self.address(packed)?, (row / 3 * dtype.size_in_bytes()) as u64);
        let scale = (attention.width as f32).sqrt().recip();
        let addresses = [start, start + part, start + 2 * part, self.address(&y)?, &raw const scale as u64];
        self.run_plan_at(handle, plan, &addresses)
            .with_context(|| format!("cuDNN failed on {attention:?}"))?;
        Ok(y)
    }
}

impl Queue for Tuned {
    fn queue_device(&self) -> &Device {
        &self.device
    }

    fn storage_address(&self, tensor: &Tensor) -> Result<u64> {
        let (storage, _) = tensor.storage_and_layout();
        let Storage::Cuda(storage) = &*storage else { bail!("{tensor:?} is not on the GPU") };
        Ok(match &storage.slice {
            Slice::U8(slice) => slice.device_ptr(&self.stream).0,
            Slice::F16(slice) => slice.device_ptr(&self.stream).0,
            Slice::BF16(slice) => slice.device_ptr(&self.stream).0,
            Slice::F32(slice) => slice.device_ptr(&self.stream).0,
            _ => bail!("no kernel takes {tensor:?}"),
        })
    }

    unsafe fn submit(&self, Launch { dtype, name, blocks, words, floats }: Launch) -> Result<()> {
        let function = self.function(dtype, name)?;
        let mut call = self.stream.launch_builder(&function);
        for word in words {
            call.arg(word);
        }
        for float in floats {
            call.arg(float);
        }
        let grid = LaunchConfig {
            grid_dim: (blocks.try_into()?, 1, 1),
            block_dim: (BLOCK as u32, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the caller's.
        unsafe { call.launch(grid) }.map(drop).with_context(|| format!("the kernel `{name}` failed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Precision;

    #[test]
    fn nvrtc_compiles_the_kernels_for_every_type() -> Result<()> {
        for precision in Precision::ALL {
            for capability in [(8, 0), (9, 0), (12, 0)] {
                assert!(compile(precision.dtype(), capability)?.to_src().contains(".entry norm_apply"));
            }
        }
        compile(DType::F16, (7, 5))?;
        Ok(())
    }
}
