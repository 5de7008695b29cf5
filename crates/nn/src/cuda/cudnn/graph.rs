//! A convolution or attention as the graph of operations that cuDNN plans.

use anyhow::Result;
use candle_core::DType;
use cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use cudarc::cudnn::sys::cudnnBackendAttributeType_t::*;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::cudnnDataType_t::*;
use cudarc::cudnn::sys::cudnnPointwiseMode_t::*;
use cudarc::cudnn::sys::{self, cudnnBackendAttributeName_t as Name, cudnnBackendDescriptorType_t as Kind};

use super::descriptor::Descriptor;
use super::{Attention, Operation, Pass};
use crate::ops::Convolution;

/// The ids of the input, kernel and output, then of a fused pass's bias and residual.
pub const IDS: [i64; 5] = [1, 2, 3, 4, 5];
/// Tensors from this id on lie between fused operations, and never reach memory.
const VIRTUAL: i64 = 100;

/// cuDNN checks each operation's shapes and attributes here, which needs no GPU.
pub fn operations(Operation { pass, dtype, shapes }: Operation) -> Result<Vec<Descriptor>> {
    let (Convolution { input, kernel, stride, padding }, output) = (shapes, shapes.output());
    let (x, w, y) = (maps(IDS[0], input, dtype)?, maps(IDS[1], kernel, dtype)?, maps(IDS[2], output, dtype)?);
    let geometry = Descriptor::new(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)?
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &[CUDNN_DATA_FLOAT])?
        .set(
            CUDNN_ATTR_CONVOLUTION_CONV_MODE,
            CUDNN_TYPE_CONVOLUTION_MODE,
            &[sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION],
        )?
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, &[2i64])?
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, &[padding as i64; 2])?
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, &[padding as i64; 2])?
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, &[1i64; 2])?
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, &[stride as i64; 2])?
        .finish()?;
    let (kind, [x_name, w_name, y_name, geometry_name, alpha, beta]) = attributes(pass);
    let convolve = |y: &Descriptor| {
        Descriptor::new(kind)?
            .link(x_name, &x)?
            .link(w_name, &w)?
            .link(y_name, y)?
            .link(geometry_name, &geometry)?
            .set(alpha, CUDNN_TYPE_FLOAT, &[1f32])?
            .set(beta, CUDNN_TYPE_FLOAT, &[0f32])?
            .finish()
    };
    let Pass::Fused { residual } = pass else { return Ok(vec![convolve(&y)?]) };
    // cuDNN has ready kernels for exactly this order.
    let between = |index: i64| maps(VIRTUAL + index, output, DType::F32);
    let (convolved, added, biased) = (between(0)?, between(1)?, between(2)?);
    let (z, bias) = (maps(IDS[4], output, dtype)?, maps(IDS[3], [1, 1, 1, output[3]], dtype)?);
    Ok(vec![
        convolve(&convolved)?,
        pointwise(CUDNN_POINTWISE_ADD, &convolved, Some((&z, f32::from(residual))), &added)?,
        pointwise(CUDNN_POINTWISE_ADD, &added, Some((&bias, 1.0)), &biased)?,
        pointwise(CUDNN_POINTWISE_RELU_FWD, &biased, None, &y)?,
    ])
}

/// Takes queries, keys and values that lie in one packed tensor, then the output and the scale.
pub fn attention(Attention { dtype, images, tokens, heads, width }: Attention) -> Result<Descriptor> {
    let rows = |id, row: usize| {
        tensor(id, [images, heads, tokens, width], [tokens * row, width, row, 1], dtype)?.finish()
    };
    let packed = 3 * heads * width;
    let scale = tensor(IDS[4], [1; 4], [1; 4], DType::F32)?.set(
        CUDNN_ATTR_TENSOR_IS_BY_VALUE,
        CUDNN_TYPE_BOOLEAN,
        &[true],
    )?;
    Descriptor::new(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)?
        .link(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, &rows(IDS[0], packed)?)?
        .link(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, &rows(IDS[1], packed)?)?
        .link(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, &rows(IDS[2], packed)?)?
        .link(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, &rows(IDS[3], heads * width)?)?
        .link(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, &scale.finish()?)?
        .finish()
}

fn attributes(pass: Pass) -> (Kind, [Name; 6]) {
    match pass {
        Pass::Forward | Pass::Fused { .. } => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
            ],
        ),
        Pass::InputGradient => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
            ],
        ),
        Pass::KernelGradient => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
            ],
        ),
    }
}

/// cuDNN lists sides as NCHW whatever the layout; the strides make it NHWC.
fn maps(id: i64, [n, h, w, c]: [usize; 4], dtype: DType) -> Result<Descriptor> {
    tensor(id, [n, c, h, w], [h * w * c, 1, w * c, c], dtype)?.finish()
}

fn tensor(id: i64, sides: [usize; 4], strides: [usize; 4], dtype: DType) -> Result<Descriptor> {
    let dtype = match dtype {
        DType::F16 => CUDNN_DATA_HALF,
        DType::BF16 => CUDNN_DATA_BFLOAT16,
        _ => CUDNN_DATA_FLOAT,
    };
    Descriptor::new(CUDNN_BACKEND_TENSOR_DESCRIPTOR)?
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &[dtype])?
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, &sides.map(|side| side as i64))?
        .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, &strides.map(|stride| stride as i64))?
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &[id])?
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &[32i64])?
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, &[id >= VIRTUAL])
}

fn pointwise(
    mode: sys::cudnnPointwiseMode_t,
    x: &Descriptor,
    scaled: Option<(&Descriptor, f32)>,
    y: &Descriptor,
) -> Result<Descriptor> {
    let function = Descriptor::new(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)?
        .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, &[mode])?
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, &[CUDNN_DATA_FLOAT])?
        .set(
            CUDNN_ATTR_POINTWISE_NAN_PROPAGATION,
            CUDNN_TYPE_NAN_PROPOGATION,
            &[sys::cudnnNanPropagation_t::CUDNN_PROPAGATE_NAN],
        )?
        .finish()?;
    let mut operation = Descriptor::new(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)?
        .link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, &function)?
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)?
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y)?;
    if let Some((other, scale)) = scaled {
        operation = operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, other)?.set(
            CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2,
            CUDNN_TYPE_FLOAT,
            &[scale],
        )?;
    }
    operation.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Precision, architecture};

    const PASSES: [Pass; 5] = [
        Pass::Forward,
        Pass::Fused { residual: false },
        Pass::Fused { residual: true },
        Pass::InputGradient,
        Pass::KernelGradient,
    ];

    #[test]
    fn cudnn_accepts_every_convolution_of_every_depth() -> Result<()> {
        let mut all =
            vec![Convolution { input: [4, 115, 115, 16], kernel: [64, 4, 4, 16], stride: 1, padding: 0 }];
        for backbone in [architecture::backbone(18)?, architecture::backbone(50)?] {
            all.extend(backbone.units().skip(1).map(|unit| unit.geometry).map(|geometry| Convolution {
                input: [4, 9, 14, geometry.inputs],
                kernel: [geometry.outputs, geometry.size, geometry.size, geometry.inputs],
                stride: geometry.stride,
                padding: geometry.padding(),
            }));
        }
        for (shapes, pass) in all.into_iter().flat_map(|shapes| PASSES.map(|pass| (shapes, pass))) {
            for precision in Precision::ALL {
                let operation = Operation { pass, dtype: precision.dtype(), shapes };
                assert!(operations(operation).is_ok(), "{operation:?}");
            }
        }
        Ok(())
    }

    #[test]
    fn cudnn_accepts_attention_in_half_precision() -> Result<()> {
        for dtype in [DType::F16, DType::BF16] {
            attention(Attention { dtype, images: 4, tokens: 257, heads: 6, width: 64 })?;
        }
        Ok(())
    }

    #[test]
    fn cudnn_refuses_a_kernel_that_does_not_fit_its_input() {
        let shapes = Convolution { input: [4, 9, 14, 64], kernel: [128, 3, 3, 48], stride: 2, padding: 1 };
        assert!(operations(Operation { pass: Pass::Forward, dtype: DType::F16, shapes }).is_err());
    }
}
