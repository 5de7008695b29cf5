//! Convolutions and attention through cuDNN's graph API. A plan is cuDNN's first suggestion that is exact and repeats; none is
//! timed, so that the same GPU and library always give the same result.

mod descriptor;
mod graph;
mod operation;

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use candle_core::DType;
use cudarc::cudnn::result;
use cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use cudarc::cudnn::sys::cudnnBackendAttributeType_t::*;
use cudarc::cudnn::sys::cudnnBackendBehaviorNote_t::*;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::cudnnBackendHeurMode_t::*;
use cudarc::cudnn::sys::cudnnBackendNumericalNote_t::*;
use cudarc::cudnn::sys::{self};
use cudarc::driver::CudaStream;

use self::descriptor::Descriptor;
use self::operation::LEAST_WORKSPACE;
pub use self::operation::{Attention, Operation, Pass};

/// How many of cuDNN's suggestions are looked at.
const SUGGESTIONS: usize = 64;

pub struct Handle {
    raw: sys::cudnnHandle_t,
    stream: Arc<CudaStream>,
}

// SAFETY: any one thread at a time may use a handle, once its context is bound there.
unsafe impl Send for Handle {}

impl Handle {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        stream.context().bind_to_thread()?;
        let handle =
            Self { raw: result::create_handle().context("cuDNN does not start")?, stream: stream.clone() };
        // SAFETY: the handle keeps the stream alive.
        unsafe { result::set_stream(handle.raw, stream.cu_stream().cast()) }?;
        Ok(handle)
    }

    fn on_this_thread(&self) -> Result<sys::cudnnHandle_t> {
        self.stream.context().bind_to_thread()?;
        Ok(self.raw)
    }

    pub fn plan(&self, operation: Operation) -> Result<Plan> {
        // A fallback plan is slower than the fused pass's parts, each with a good plan.
        let may_fall_back = !matches!(operation.pass, Pass::Fused { .. });
        let check = |notes: &Notes| check_convolution(notes, operation);
        self.first_plan(&graph::operations(operation)?, may_fall_back, operation.workspace_limit(), check)
            .with_context(|| format!("cuDNN has no plan for {operation:?}"))
    }

    pub fn plan_attention(&self, attention: Attention) -> Result<Plan> {
        self.first_plan(&[graph::attention(attention)?], false, LEAST_WORKSPACE, |_| Ok(()))
    }

    fn first_plan(
        &self,
        operations: &[Descriptor],
        may_fall_back: bool,
        workspace_limit: usize,
        check: impl Fn(&Notes) -> Result<()>,
    ) -> Result<Plan> {
        let graph = Descriptor::new(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)?
            .link_all(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)?
            .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &[self.on_this_thread()?])?
            .finish()?;
        let plan = |config: &Descriptor| {
            let notes = Notes::of(config)?;
            ensure!(!notes.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC), "it does not repeat");
            check(&notes)?;
            self.finish(config, workspace_limit)
        };
        let mut objections = BTreeSet::new();
        let mut object = |error: anyhow::Error| objections.insert(format!("{error:#}"));
        for mode in [CUDNN_HEUR_MODE_A].into_iter().chain(may_fall_back.then_some(CUDNN_HEUR_MODE_FALLBACK)) {
            for config in suggestions(&graph, mode).map_err(&mut object).unwrap_or_default() {
                // A suggestion that this GPU cannot run fails to finish, which is ordinary.
                if let Ok(plan) = plan(&config).map_err(&mut object) {
                    return Ok(plan);
                }
            }
        }
        bail!("{objections:?}")
    }

    fn finish(&self, config: &Descriptor, workspace_limit: usize) -> Result<Plan> {
        let descriptor = Descriptor::new(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)?
            .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &[self.raw])?
            .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)?
            .finish()?;
        let mut bytes = [0i64];
        descriptor.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &mut bytes)?;
        let workspace_bytes = usize::try_from(bytes[0])?;
        ensure!(workspace_bytes <= workspace_limit, "it needs too much memory");
        Ok(Plan { descriptor, workspace_bytes })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Ok(raw) = self.on_this_thread() {
            // SAFETY: nothing uses the handle after this.
            unsafe { result::destroy_handle(raw) }.ok();
        }
    }
}

/// Engine configurations, the one that cuDNN expects to be fastest first.
fn suggestions(graph: &Descriptor, mode: sys::cudnnBackendHeurMode_t) -> Result<Vec<Descriptor>> {
    let heuristic = Descriptor::new(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)?
        .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)?
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &[mode])?
        .finish()?;
    let empty = |_| {
        Ok(Descriptor::new(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)?.keeping(std::slice::from_ref(&heuristic)))
    };
    let mut configs: Vec<_> = (0..SUGGESTIONS).map(empty).collect::<Result<_>>()?;
    let mut raw: Vec<_> = configs.iter().map(Descriptor::raw).collect();
    configs.truncate(
        heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, &mut raw)?.len(),
    );
    Ok(configs)
}

/// What cuDNN says of an engine. They are numbers and not enums, since a newer cuDNN may give notes that the bindings lack.
struct Notes {
    numerical: Vec<u32>,
    behaviour: Vec<u32>,
}

impl Notes {
    fn of(config: &Descriptor) -> Result<Self> {
        let engine = Descriptor::new(CUDNN_BACKEND_ENGINE_DESCRIPTOR)?;
        config.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &mut [engine.raw()])?;
        let read = |name, kind| anyhow::Ok(engine.get(name, kind, &mut [0u32; 32])?.to_vec());
        Ok(Self {
            numerical: read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)?,
            behaviour: read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE)?,
        })
    }

    fn has(&self, note: sys::cudnnBackendNumericalNote_t) -> bool {
        self.numerical.contains(&(note as u32))
    }
}

fn check_convolution(notes: &Notes, Operation { pass, dtype, .. }: Operation) -> Result<()> {
    let has = |note| notes.has(note);
    ensure!(!has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS), "it rounds its input");
    ensure!(
        !notes.behaviour.contains(&(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION as u32)),
        "it is slow to start"
    );
    let uses_tensor_cores = has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    if dtype == DType::F32 {
        ensure!(!uses_tensor_cores, "it computes f32 as TF32");
    } else {
        let lossy = [
            CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
            CUDNN_NUMERICAL_NOTE_FFT,
            CUDNN_NUMERICAL_NOTE_WINOGRAD,
        ];
        ensure!(!lossy.into_iter().any(has), "it rounds its partial sums");
        ensure!(uses_tensor_cores || !matches!(pass, Pass::Fused { .. }), "it is slower than its parts");
    }
    Ok(())
}

pub struct Plan {
    descriptor: Descriptor,
    pub workspace_bytes: usize,
}

impl Plan {
    /// Queues the plan on the addresses of the input, kernel and output, then of a fused pass's bias and residual.
    /// A backward pass has a gradient in the place of its result and of the output.
    ///
    /// # Safety
    /// Each must be memory of the planned shape and type, and `workspace` at least `workspace_bytes` long.
    pub unsafe fn run(&self, handle: &Handle, addresses: &[u64], workspace: u64) -> Result<()> {
        let pack = Descriptor::new(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)?
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)?
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, &graph::IDS[..addresses.len()])?
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &[workspace as *mut c_void])?
            .finish()?;
        // SAFETY: the caller's.
        Ok(unsafe { sys::cudnnBackendExecute(handle.on_this_thread()?, self.descriptor.raw(), pack.raw()) }
            .result()?)
    }
}
