//! A convolution and its two gradients, each by the kernel that suits its shape. Kernels are (height, width, inputs, outputs).

use super::engine::{Buffer, Dims, Engine, Maps};
use super::kernels::direct::{self, Sweep, Tap};
use super::kernels::packed::Packed;
use super::kernels::{Finish, PANEL, kernel_gradient, winograd};
use crate::architecture::Geometry;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Winograd,
    Direct,
    /// For the stem's three channels: a tap is a whole row of the kernel, read from a padded copy of the image.
    /// Inference has a faster stem, but this one keeps a flat region exactly flat, so that the max-pool sees the ties
    /// that PyTorch's does and sends the gradient to the same pixels.
    Rows,
}

impl Method {
    /// Never looks at the batch size, on which a frame's result must not depend.
    fn choose(geometry: Geometry, input: Dims) -> Self {
        if geometry.inputs < PANEL {
            Self::Rows
        } else if (geometry.size, geometry.stride) == (3, 1) && input.height.min(input.width) >= 4 {
            Self::Winograd
        } else {
            Self::Direct
        }
    }

    fn taps(self, geometry: Geometry) -> Vec<Tap> {
        let (size, padding) = (geometry.size, geometry.padding() as isize);
        if self == Self::Rows {
            return (0..size).map(|slab| Tap { down: slab as isize, right: 0, slab }).collect();
        }
        let tap = |slab| Tap {
            down: (slab / size) as isize - padding,
            right: (slab % size) as isize - padding,
            slab,
        };
        (0..size * size).map(tap).collect()
    }
}

/// A convolution with its weights packed for inputs of one height and width.
pub struct Conv {
    geometry: Geometry,
    method: Method,
    weights: Packed,
}

impl Conv {
    pub fn new(engine: &Engine, geometry: Geometry, kernel: &[f32], input: Dims) -> Self {
        let method = Method::choose(geometry, input);
        let mut weights = Packed::new(engine, kernel, method.taps(geometry).len(), geometry.outputs);
        if method == Method::Winograd {
            weights = winograd::prepare(engine, &weights);
        }
        Self { geometry, method, weights }
    }

    pub fn apply(&self, engine: &Engine, input: &Maps, finish: Finish) -> Maps {
        let Self { geometry, method, weights } = self;
        if *method == Method::Winograd {
            return winograd::convolve(engine, input, weights, finish);
        }
        let mut output = engine.maps(input.dims().strided(geometry.stride, geometry.outputs));
        let padded = (*method == Method::Rows).then(|| padded(engine, input, geometry.padding()));
        let sweep = Sweep {
            taps: method.taps(*geometry),
            input_step: geometry.stride,
            output_step: 1,
            origin: (0, 0),
        };
        direct::convolve(engine, padded.as_ref().unwrap_or(input), weights, &sweep, finish, &mut output);
        output
    }
}

fn padded(engine: &Engine, input: &Maps, margin: usize) -> Maps {
    let from = input.dims();
    let to = Dims { height: from.height + 2 * margin, width: from.width + 2 * margin, ..from };
    let mut output = engine.maps(to);
    engine.map_chunks(&mut output, to.image_length(), |range, image| {
        image.fill(0.0);
        let source = &input[from.offset(range.start / image.len(), 0, 0)..][..from.image_length()];
        for (y, row) in source.chunks_exact(from.width * from.channels).enumerate() {
            image[to.offset(0, y + margin, margin)..][..row.len()].copy_from_slice(row);
        }
    });
    output
}

pub fn kernel_gradient(engine: &Engine, geometry: Geometry, input: &Maps, gradient: &Maps) -> Buffer {
    let Geometry { inputs, size, stride, .. } = geometry;
    let method = Method::choose(geometry, input.dims());
    let taps = method.taps(geometry);
    match method {
        Method::Winograd => kernel_gradient::winograd(engine, input, gradient),
        Method::Direct => kernel_gradient::direct(engine, input, gradient, &taps, inputs, stride),
        Method::Rows => {
            let input = padded(engine, input, geometry.padding());
            kernel_gradient::direct(engine, &input, gradient, &taps, size * inputs, stride)
        }
    }
}

/// The gradient of an input of shape `input`, plus `addend`. Not for the stem, which has [`image_gradient`].
pub fn input_gradient(
    engine: &Engine,
    (geometry, kernel): (Geometry, &[f32]),
    input: Dims,
    gradient: &Maps,
    addend: Option<&Maps>,
) -> Maps {
    let finish = Finish { residual: addend, ..Finish::default() };
    let weights = Packed::mirrored(engine, kernel, geometry.size * geometry.size, geometry.inputs);
    if Method::choose(geometry, input) == Method::Winograd {
        return winograd::convolve(engine, gradient, &winograd::prepare(engine, &weights), finish);
    }
    // Under a stride, each phase of the input was seen by its own few taps: no zero is ever multiplied.
    let mut output = engine.maps(input);
    let stride = geometry.stride as isize;
    for (y, x) in (0..stride).flat_map(|y| (0..stride).map(move |x| (y, x))) {
        let taps = (Method::Direct.taps(geometry).into_iter())
            .filter(|tap| (y + tap.down) % stride == 0 && (x + tap.right) % stride == 0)
            .map(|tap| Tap { down: (y + tap.down) / stride, right: (x + tap.right) / stride, ..tap });
        let origin = (y as usize, x as usize);
        let sweep = Sweep { taps: taps.collect(), input_step: 1, output_step: geometry.stride, origin };
        direct::convolve(engine, gradient, &weights, &sweep, finish, &mut output);
    }
    output
}

/// The gradient of the stem's input. Three channels cannot fill a panel, so each output pixel's whole patch is
/// computed as one product, and the patches are then added where they overlap.
pub fn image_gradient(
    engine: &Engine,
    (geometry, kernel): (Geometry, &[f32]),
    input: Dims,
    gradient: &Maps,
) -> Maps {
    let Geometry { inputs, size, stride, .. } = geometry;
    let weights = Packed::mirrored(engine, kernel, 1, size * size * inputs);
    let sweep = Sweep {
        taps: vec![Tap { down: 0, right: 0, slab: 0 }],
        input_step: 1,
        output_step: 1,
        origin: (0, 0),
    };
    let (one, margin) = (Dims { images: 1, ..gradient.dims() }, geometry.padding());
    let wide = Dims { height: input.height + 2 * margin, width: input.width + 2 * margin, ..input };
    let mut output = engine.maps(input);
    engine.map_chunks(&mut output, input.image_length(), |range, image| {
        let engine = &engine.serial();
        let mut own = engine.maps(one);
        own.copy_from_slice(
            &gradient[range.start / image.len() * one.image_length()..][..one.image_length()],
        );
        let mut patches = engine.maps(Dims { channels: weights.outputs(), ..one });
        direct::convolve(engine, &own, &weights, &sweep, Finish::default(), &mut patches);

        let mut sums = engine.buffer(wide.image_length());
        sums.fill(0.0);
        for (index, patch) in patches.chunks_exact(weights.outputs()).enumerate() {
            for (down, row) in patch.chunks_exact(size * inputs).take(size).enumerate() {
                let start = wide.offset(0, index / one.width * stride + down, index % one.width * stride);
                sums[start..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
        }
        for (y, row) in image.chunks_exact_mut(input.width * inputs).enumerate() {
            row.copy_from_slice(&sums[wide.offset(0, y + margin, margin)..][..row.len()]);
        }
    });
    output
}
