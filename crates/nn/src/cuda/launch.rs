//! The operations as calls of `kernels.cu`.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Shape, Tensor, Var};

use crate::SgdSettings;
use crate::ops::{
    Affine, Convolutions, Layer, Norm, NormGradients, Normed, Ops, Products, TransformerOps, check_elements,
    folded_shape,
};

/// Threads in a block.
pub const BLOCK: usize = 256;
const WARP: usize = 32;
/// The most blocks of a kernel that loops over its tensor. It is fixed so that sums repeat on any GPU.
const LOOPING_BLOCKS: usize = 1024;

/// One launch. A kernel's parameters are always addresses, then whole numbers, then floats.
pub struct Launch<'a> {
    /// The type that the kernels were compiled for.
    pub dtype: DType,
    pub name: &'static str,
    pub blocks: usize,
    /// Addresses, then whole numbers.
    pub words: &'a [u64],
    pub floats: &'a [f32],
}

/// What runs kernels, in order.
pub trait Queue: Convolutions + Products + Send + Sync {
    fn queue_device(&self) -> &Device;

    /// The address of the first byte of a tensor's storage.
    fn storage_address(&self, tensor: &Tensor) -> Result<u64>;

    /// # Safety
    /// The arguments must be what the kernel declares, and its tensors as large as they say.
    unsafe fn submit(&self, launch: Launch) -> Result<()>;

    /// A tensor for a kernel to write all of.
    fn output(&self, sides: &[usize], dtype: DType) -> Result<Tensor> {
        check_elements(sides)?;
        // SAFETY: every caller hands it straight to such a kernel.
        Ok(unsafe { Tensor::empty(sides, dtype, self.queue_device()) }?)
    }

    fn address(&self, tensor: &Tensor) -> Result<u64> {
        ensure!(tensor.device().same_device(self.queue_device()), "{tensor:?} is on another device");
        ensure!(tensor.is_contiguous(), "{tensor:?} is not contiguous");
        check_elements(tensor.dims())?;
        let offset = tensor.layout().start_offset() * tensor.dtype().size_in_bytes();
        Ok(self.storage_address(tensor)? + offset as u64)
    }

    /// An absent tensor is a null pointer.
    fn run(
        &self,
        (name, dtype): (&'static str, DType),
        threads: usize,
        tensors: &[Option<&Tensor>],
        sizes: &[usize],
        floats: &[f32],
    ) -> Result<()> {
        let addresses = tensors.iter().map(|tensor| tensor.map_or(Ok(0), |tensor| self.address(tensor)));
        let words: Vec<u64> =
            addresses.chain(sizes.iter().map(|&size| Ok(size as u64))).collect::<Result<_>>()?;
        // SAFETY: each operation below passes what its kernel declares, as the tests under emulation check.
        unsafe { self.submit(Launch { dtype, name, blocks: threads.div_ceil(BLOCK), words: &words, floats }) }
    }
}

/// Most kernels give each thread eight values.
fn eights(tensor: &Tensor) -> usize {
    tensor.elem_count() / 8
}

/// How many eights of channels an NHWC tensor has.
fn channel_groups(tensor: &Tensor) -> Result<usize> {
    let channels = tensor.dims4()?.3;
    ensure!(channels.is_multiple_of(8), "the kernels take channels in eights, not {channels}");
    Ok(channels / 8)
}

fn check_alike(tensor: &Tensor, other: Option<&Tensor>) -> Result<()> {
    let is_alike = |other: &Tensor| other.dims() == tensor.dims() && other.dtype() == tensor.dtype();
    ensure!(other.is_none_or(is_alike), "{other:?} does not match {tensor:?}");
    Ok(())
}

/// The sizes of a batch norm's kernels, whose blocks loop over the tensor.
struct NormSizes {
    channels: usize,
    groups: usize,
    blocks: usize,
}

impl NormSizes {
    fn of(x: &Tensor) -> Result<Self> {
        let groups = channel_groups(x)?;
        ensure!(BLOCK.is_multiple_of(groups), "there is no batch norm for {} channels", 8 * groups);
        Ok(Self { channels: 8 * groups, groups, blocks: eights(x).div_ceil(4 * BLOCK).min(LOOPING_BLOCKS) })
    }
}

impl<Q: Queue> Ops for Q {
    fn device(&self) -> &Device {
        self.queue_device()
    }

    fn normalise(&self, images: &Tensor, affine: Affine) -> Result<Tensor> {
        ensure!(images.dtype() == DType::U8, "{images:?} is not bytes");
        let (out, count) = (self.output(images.dims(), DType::F32)?, images.elem_count());
        self.run(
            ("normalise", DType::F32),
            count,
            &[&out, images].map(Some),
            &[count],
            affine.as_flattened(),
        )?;
        Ok(out)
    }

    fn fold(&self, images: &Tensor, affine: Affine, dtype: DType) -> Result<Tensor> {
        let (count, height, width, channels) = images.dims4()?;
        ensure!(channels == 3 && matches!(images.dtype(), DType::U8 | DType::F32), "{images:?} is not RGB");
        let out = self.output(&folded_shape(count, height, width), dtype)?;
        let name = if images.dtype() == DType::U8 { "fold_bytes" } else { "fold_floats" };
        let sizes = [eights(&out), height, width];
        self.run((name, dtype), eights(&out), &[&out, images].map(Some), &sizes, affine.as_flattened())?;
        Ok(out)
    }

    fn transpose(&self, matrix: &Tensor, dtype: DType) -> Result<Tensor> {
        let (rows, columns) = matrix.dims2()?;
        let is_from_f32 = matrix.dtype() == DType::F32;
        ensure!(
            rows.is_multiple_of(8) && (is_from_f32 || dtype == DType::F32),
            "cannot transpose {matrix:?}"
        );
        let kernel =
            if is_from_f32 { ("transpose_from_f32", dtype) } else { ("transpose_to_f32", matrix.dtype()) };
        let out = self.output(&[columns, rows], dtype)?;
        self.run(kernel, eights(&out), &[&out, matrix].map(Some), &[rows / 8, columns], &[])?;
        Ok(out)
    }

    fn bias_relu(&self, x: Tensor, bias: &Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        let groups = channel_groups(&x)?;
        check_alike(&x, residual)?;
        ensure!(bias.dims() == [8 * groups] && bias.dtype() == x.dtype(), "{bias:?} is no bias of {x:?}");
        self.run(
            ("bias_relu", x.dtype()),
            eights(&x),
            &[Some(&x), Some(bias), residual],
            &[eights(&x), groups],
            &[],
        )?;
        Ok(x)
    }

    fn max_pool(&self, x: &Tensor, keep_taps: bool) -> Result<(Tensor, Option<Tensor>)> {
        let (count, height, width, channels) = x.dims4()?;
        let y = self.output(&[count, height.div_ceil(2), width.div_ceil(2), channels], x.dtype())?;
        let taps = keep_taps.then(|| self.output(y.dims(), DType::U8)).transpose()?;
        let sizes = [eights(&y), height, width, channel_groups(x)?];
        self.run(("max_pool", x.dtype()), eights(&y), &[Some(&y), taps.as_ref(), Some(x)], &sizes, &[])?;
        Ok((y, taps))
    }

    fn max_pool_gradient(&self, input: &Shape, taps: &Tensor, dy: &Tensor) -> Result<Tensor> {
        ensure!(taps.dims() == dy.dims(), "{dy:?} is no gradient of {taps:?}");
        let (_, height, width, _) = input.dims4()?;
        let dx = self.output(input.dims(), dy.dtype())?;
        let sizes = [eights(&dx), height, width, channel_groups(dy)?];
        self.run(("max_pool_gradient", dy.dtype()), eights(&dx), &[&dx, taps, dy].map(Some), &sizes, &[])?;
        Ok(dx)
    }

    fn mean_pool(&self, x: &Tensor) -> Result<Tensor> {
        let (count, height, width, channels) = x.dims4()?;
        let y = self.output(&[count, channels], DType::F32)?;
        let sizes = [eights(&y), height * width, channel_groups(x)?];
        self.run(("mean_pool", x.dtype()), eights(&y), &[&y, x].map(Some), &sizes, &[])?;
        Ok(y)
    }

    fn norm(&self, x: &Tensor, norm: &Norm) -> Result<Normed> {
        check_alike(x, norm.residual)?;
        let (dtype, NormSizes { channels, groups, blocks }) = (x.dtype(), NormSizes::of(x)?);
        let statistics = if norm.train {
            let partial = self.output(&[blocks, 2, channels], DType::F32)?;
            self.run(
                ("norm_sums", dtype),
                blocks * BLOCK,
                &[&partial, x].map(Some),
                &[eights(x), groups],
                &[],
            )?;
            let statistics = self.output(&[2, channels], DType::F32)?;
            let tensors = [&statistics, norm.running_mean, norm.running_variance, &partial, x].map(Some);
            let sizes = [blocks, channels, x.elem_count() / channels];
            self.run(("norm_statistics", dtype), WARP * channels, &tensors, &sizes, &[])?;
            statistics
        } else {
            norm.running_statistics()?
        };
        let y = self.output(x.dims(), dtype)?;
        let tensors =
            [Some(&y), Some(x), norm.residual, Some(&statistics), Some(norm.gamma), Some(norm.beta)];
        self.run(
            ("norm_apply", dtype),
            blocks * BLOCK,
            &tensors,
            &[eights(x), groups, norm.relu.into()],
            &[],
        )?;
        Ok(norm.record(x, y, statistics))
    }

    fn norm_gradients(&self, normed: &Normed, dy: &Tensor) -> Result<NormGradients> {
        check_alike(&normed.x, Some(dy))?;
        let (dtype, NormSizes { channels, groups, blocks }) = (dy.dtype(), NormSizes::of(dy)?);
        let partial = self.output(&[blocks, 2, channels], DType::F32)?;
        let found = NormGradients {
            x: self.output(dy.dims(), dtype)?,
            residual: normed.has_residual.then(|| self.output(dy.dims(), dtype)).transpose()?,
            gamma: self.output(&[channels], DType::F32)?,
            beta: self.output(&[channels], DType::F32)?,
        };
        let (count, rectified) = (eights(dy), normed.relu.then_some(&normed.y));
        let [partial, dy, x, statistics] = [&partial, dy, &normed.x, &normed.statistics].map(Some);
        let [gamma, dx, dgamma, dbeta] = [&normed.gamma, &found.x, &found.gamma, &found.beta].map(Some);

        let tensors = [partial, dy, rectified, x, statistics];
        self.run(("norm_gradient_sums", dtype), blocks * BLOCK, &tensors, &[count, groups], &[])?;
        let tensors = [dgamma, dbeta, partial, statistics];
        self.run(("norm_parameter_gradients", dtype), WARP * channels, &tensors, &[blocks, channels], &[])?;
        let tensors = [dx, found.residual.as_ref(), dy, rectified, x, statistics, gamma, dgamma, dbeta];
        self.run(
            ("norm_input_gradient", dtype),
            blocks * BLOCK,
            &tensors,
            &[count, groups, normed.train.into()],
            &[],
        )?;
        Ok(found)
    }

    fn descend(&self, value: &Var, velocity: &Var, gradient: &Tensor, settings: SgdSettings) -> Result<()> {
        check_alike(value, Some(gradient))?;
        let SgdSettings { learning_rate, momentum, nesterov, weight_decay } = settings;
        let (count, rates) =
            (value.elem_count(), [learning_rate, momentum, weight_decay].map(|rate| rate as f32));
        let tensors = [value.as_tensor(), velocity.as_tensor(), gradient].map(Some);
        self.run(("descend", DType::F32), count, &tensors, &[count, nesterov.into()], &rates)
    }
}

impl<Q: Queue> TransformerOps for Q {
    fn patches(&self, images: &Tensor, patch: usize, prefix: usize, dtype: DType) -> Result<Tensor> {
        let (count, height, width, channels) = images.dims4()?;
        ensure!(channels == 3 && images.dtype() == DType::F32, "{images:?} is not normalised RGB");
        let tokens = prefix + (height / patch) * (width / patch);
        let out = self.output(&[count, tokens, (patch * patch * 3).next_multiple_of(8)], dtype)?;
        let sizes = [eights(&out), height, width, patch, prefix];
        self.run(("patches", dtype), eights(&out), &[&out, images].map(Some), &sizes, &[])?;
        Ok(out)
    }

    fn add_norm(
        &self,
        x: Tensor,
        branch: &Tensor,
        [gamma, beta]: &Layer,
        epsilon: f32,
    ) -> Result<(Tensor, Tensor)> {
        let (images, tokens, width) = x.dims3()?;
        check_alike(gamma, Some(beta))?;
        ensure!(
            width.is_multiple_of(8)
                && branch.dims() == x.dims()
                && gamma.dims() == [width]
                && [x.dtype(), gamma.dtype()] == [DType::F32; 2],
            "{gamma:?} is no norm of {x:?} and {branch:?}"
        );
        let (out, rows) = (self.output(x.dims(), branch.dtype())?, images * tokens);
        let tensors = [&out, &x, branch, gamma, beta].map(Some);
        self.run(("add_norm", out.dtype()), WARP * rows, &tensors, &[rows, width / 8], &[epsilon])?;
        Ok((x, out))
    }

    fn gelu(&self, x: Tensor) -> Result<Tensor> {
        ensure!(x.elem_count().is_multiple_of(8), "the kernels take values in eights, not {x:?}");
        self.run(("gelu", x.dtype()), eights(&x), &[Some(&x)], &[eights(&x)], &[])?;
        Ok(x)
    }
}
