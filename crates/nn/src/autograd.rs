//! Gives a value computed outside candle's graph a hand-written gradient, on any device and for any number of inputs.
//!
//! A candle custom op takes at most three tensors, and a ResNet stage has dozens. So each input is tied in by a
//! [`Link`], whose only output is a scalar that the next link takes, and the last scalar feeds the [`Node`] that
//! yields the value. Going backward, the node runs first and leaves every gradient where its link collects it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::backend::BackendStorage;
use candle_core::{
    CpuStorage, CudaStorage, CustomOp1, CustomOp2, DType, Error, Layout, Result, Shape, Storage, Tensor,
};

/// The result of a forward pass.
pub enum Value {
    Host(Vec<f32>, Shape),
    Tensor(Tensor),
}

/// One for each input; it may be `None` only where the input is a variable or tracks no gradient.
pub type Gradients = Vec<Option<Tensor>>;

type Backward = Box<dyn Fn(&Tensor) -> anyhow::Result<Gradients> + Send + Sync>;

/// `value` as a function of `inputs`. `backward` takes the value's gradient to those of the inputs.
pub fn attach(
    inputs: &[&Tensor],
    value: Value,
    backward: impl Fn(&Tensor) -> anyhow::Result<Gradients> + Send + Sync + 'static,
) -> Result<Tensor> {
    if !inputs.iter().any(|input| input.track_op()) {
        return match value {
            Value::Host(values, shape) => Tensor::from_vec(values, shape, &candle_core::Device::Cpu),
            Value::Tensor(tensor) => Ok(tensor),
        };
    }
    let gradients = Arc::new(Mutex::new(Vec::new()));
    let mut chain = Tensor::zeros((), DType::F32, inputs[0].device())?;
    // The first input goes nearest to the node, so that the depth of the graph does not add up over stages.
    for (index, input) in inputs.iter().enumerate().rev().filter(|(_, input)| input.track_op()) {
        chain = chain.apply_op2(input, Link { index, gradients: gradients.clone() })?;
    }
    let value = match value {
        // The node copies the tensor's storage, so its values must lie in order from the start.
        Value::Tensor(tensor) if !tensor.is_contiguous() || tensor.layout().start_offset() > 0 => {
            Value::Tensor(tensor.force_contiguous()?)
        }
        value => value,
    };
    chain.apply_op1(Node { value: Mutex::new(Some(value)), backward: Box::new(backward), gradients })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Link {
    index: usize,
    gradients: Arc<Mutex<Gradients>>,
}

impl CustomOp2 for Link {
    fn name(&self) -> &'static str {
        "gradient-link"
    }

    fn cpu_fwd(
        &self,
        chain: &CpuStorage,
        layout: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        Ok((chain.try_clone(layout)?, layout.shape().clone()))
    }

    fn cuda_fwd(
        &self,
        chain: &CudaStorage,
        layout: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        Ok((chain.try_clone(layout)?, layout.shape().clone()))
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        chain: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        Ok((Some(chain.clone()), lock(&self.gradients).get_mut(self.index).and_then(Option::take)))
    }
}

struct Node {
    value: Mutex<Option<Value>>,
    backward: Backward,
    gradients: Arc<Mutex<Gradients>>,
}

impl Node {
    fn take(&self) -> Result<(Storage, Shape)> {
        match lock(&self.value).take().ok_or_else(|| Error::msg("a value was attached twice"))? {
            Value::Host(values, shape) => Ok((Storage::Cpu(CpuStorage::F32(values)), shape)),
            Value::Tensor(tensor) => {
                let (storage, layout) = tensor.storage_and_layout();
                Ok((storage.try_clone(layout)?, layout.shape().clone()))
            }
        }
    }
}

impl CustomOp1 for Node {
    fn name(&self) -> &'static str {
        "gradient-node"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        match self.take()? {
            (Storage::Cpu(storage), shape) => Ok((storage, shape)),
            _ => Err(Error::msg("a value is not on the device of its inputs")),
        }
    }

    fn cuda_fwd(&self, _: &CudaStorage, _: &Layout) -> Result<(CudaStorage, Shape)> {
        match self.take()? {
            (Storage::Cuda(storage), shape) => Ok((storage, shape)),
            _ => Err(Error::msg("a value is not on the device of its inputs")),
        }
    }

    fn bwd(&self, chain: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        *lock(&self.gradients) =
            (self.backward)(gradient).map_err(|error| Error::msg(format!("{error:#}")))?;
        Ok(Some(chain.zeros_like()?))
    }
}
