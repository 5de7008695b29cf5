//! Vector arithmetic, and the few calls into faer.

use anyhow::{Result, anyhow};
use endolake_nn::Projection;
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, MatMut, MatRef, Par, Side};
use rayon::prelude::*;

use crate::Matrix;

/// Short blocks are padded to this, so that a row meets the same kernel in any batch.
const BLOCK_ROWS: usize = 192;

/// Changes a row of features in place.
pub(crate) type Prepare<'a> = &'a (dyn Fn(&mut [f64]) + Sync);

pub(crate) fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

pub(crate) fn narrowed(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}

/// Compiles a loop for this processor's wide registers too. Its result is the same with and without them.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

pub(crate) fn widen_into(wide: &mut [f64], values: &[f32]) {
    vectorised(|| wide.iter_mut().zip(values).for_each(|(wide, &value)| *wide = value.into()));
}

/// Σ term(aᵢ, bᵢ), in independent lanes that the compiler can vectorise.
#[inline(always)]
pub(crate) fn sum_pairs<T: Copy>(a: &[T], b: &[T], term: impl Fn(T, T) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        lanes = std::array::from_fn(|lane| lanes[lane] + term(a[lane], b[lane]));
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b));
    lanes.into_iter().chain(rest).sum()
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| a * b)
}

pub(crate) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    vectorised(
        #[inline(always)]
        || sum_pairs(a, b, |a, b| (a - b) * (a - b)),
    )
}

pub(crate) fn norm(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt()
}

pub(crate) fn make_unit(vector: &mut [f64]) {
    let length = norm(vector).max(1e-12);
    vector.iter_mut().for_each(|value| *value /= length);
}

pub(crate) fn add_scaled(vector: &mut [f64], scale: f64, other: &[f64]) {
    vectorised(|| vector.iter_mut().zip(other).for_each(|(value, other)| *value += scale * other));
}

/// The lowest index of the largest value.
pub(crate) fn argmax<T: PartialOrd>(values: &[T]) -> usize {
    let better = |best: usize, at: usize| if values[at] > values[best] { at } else { best };
    (1..values.len()).fold(0, better)
}

pub(crate) fn max(values: &[f64]) -> f64 {
    values.iter().fold(values[0], |top, &value| if value > top { value } else { top })
}

pub(crate) fn log_sum_exp(values: &[f64]) -> f64 {
    let top = max(values);
    top + values.iter().map(|z| (z - top).exp()).sum::<f64>().ln()
}

pub(crate) fn softmax(logits: &[f64], temperature: f64) -> Vec<f64> {
    let top = max(logits);
    let odds = Vec::from_iter(logits.iter().map(|z| ((z - top) / temperature).exp()));
    let total: f64 = odds.iter().sum();
    odds.into_iter().map(|odds| odds / total).collect()
}

/// Interpolates linearly between the two nearest ranks. Reorders `values`.
pub(crate) fn percentile<T: Copy + Into<f64>>(values: &mut [T], percent: f64) -> f64 {
    let position = (values.len() - 1) as f64 * percent / 100.0;
    let order = |a: &T, b: &T| (*a).into().total_cmp(&(*b).into());
    let (_, &mut low, above) = values.select_nth_unstable_by(position as usize, order);
    let low: f64 = low.into();
    let high = above.iter().map(|&value| value.into()).reduce(f64::min);
    low + (high.unwrap_or(low) - low) * position.fract()
}

/// The transpose of row-major `values` with rows of `width`.
pub(crate) fn transposed<T: Copy>(values: &[T], width: usize) -> Vec<T> {
    let mut columns = Vec::with_capacity(values.len());
    (0..width).for_each(|column| columns.extend(values[column..].iter().step_by(width)));
    columns
}

/// Writes `left`·`right` to `out`. All are row-major, and `right` has `depth` rows.
pub(crate) fn product<T: faer::traits::ComplexField>(out: &mut [T], left: &[T], right: &[T], depth: usize) {
    let (rows, columns) = (left.len() / depth, right.len() / depth);
    matmul(
        MatMut::from_column_major_slice_mut(out, columns, rows),
        Accum::Replace,
        MatRef::from_column_major_slice(right, columns, depth),
        MatRef::from_column_major_slice(left, depth, rows),
        faer::traits::math_utils::one::<T>(),
        Par::Seq,
    );
    clear_wide_registers();
}

/// `matrix` applied to each of a few `rows`.
pub(crate) fn project(rows: &Matrix<f64>, matrix: &Matrix<f64>) -> Matrix<f64> {
    let values = rows.rows().flat_map(|row| matrix.rows().map(move |axis| dot(row, axis)));
    Matrix::computed(values.collect(), matrix.len())
}

/// For each row of features: `prepare` changes it, `matrix` is applied to it, and `finish` turns the changed row
/// and the result into `width` outputs.
pub(crate) fn map_projected(
    features: &Matrix,
    prepare: Prepare,
    matrix: &Matrix<f64>,
    width: usize,
    finish: &(impl Fn(&[f64], &mut [f64], &mut [f64]) + Sync),
) -> Vec<f64> {
    let (depth, columns) = (features.width(), transposed(matrix.values(), matrix.width()));
    let mut outputs = vec![0.0; features.len() * width];
    let blocks = features.values().par_chunks(BLOCK_ROWS * depth);
    blocks.zip(outputs.par_chunks_mut(BLOCK_ROWS * width)).for_each_init(
        || [depth, matrix.len()].map(|length| vec![0.0; BLOCK_ROWS * length]),
        |[rows, projected], (block, outputs)| {
            widen_into(rows, block);
            rows[..block.len()].chunks_mut(depth).for_each(prepare);
            product(projected, rows, &columns, depth);
            let pairs = rows.chunks(depth).zip(projected.chunks_mut(matrix.len()));
            for (output, (row, projected)) in outputs.chunks_mut(width).zip(pairs) {
                finish(row, projected, output);
            }
        },
    );
    outputs
}

/// [`map_projected`] with one score a row.
pub(crate) fn score_projected(
    features: &Matrix,
    prepare: Prepare,
    matrix: &Matrix<f64>,
    score: &(dyn Fn(&[f64], &mut [f64]) -> f64 + Sync),
) -> Vec<f64> {
    map_projected(features, prepare, matrix, 1, &|row, projected, output| output[0] = score(row, projected))
}

/// For each row of features f, `finish` turns `matrix`·f + `offsets` into `width` outputs. The products are in f32,
/// which is twice as fast as [`map_projected`], and rounds about as much as the network that gave the features.
pub(crate) fn map_projected_in_f32<T: Copy + Default + Send>(
    features: &Matrix,
    matrix: &Matrix<f64>,
    offsets: &[f64],
    width: usize,
    finish: impl Fn(&[f32], &mut [T]) + Sync,
) -> Result<Vec<T>> {
    let projection = Projection::new(&narrowed(matrix.values()), &narrowed(offsets))?;
    let mut outputs = vec![T::default(); features.len() * width];
    let blocks = features.values().par_chunks(BLOCK_ROWS * features.width());
    blocks.zip(outputs.par_chunks_mut(BLOCK_ROWS * width)).for_each_init(
        Vec::new,
        |projected, (block, outputs)| {
            projection.apply(block, projected);
            for (row, output) in projected.chunks(projection.padded_length()).zip(outputs.chunks_mut(width)) {
                finish(&row[..matrix.len()], output);
            }
        },
    );
    Ok(outputs)
}

/// faer's kernels leave the wide registers in use, which makes each later `exp` on this thread many times slower.
fn clear_wide_registers() {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the processor has the instruction.
        unsafe { std::arch::x86_64::_mm256_zeroupper() }
    }
}

/// Adds Σ row·rowᵀ to the lower triangle of the column-major `sum`.
pub(crate) fn add_outer_products(sum: &mut [f64], rows: &[f64], width: usize) {
    let columns = MatRef::from_column_major_slice(rows, width, rows.len() / width);
    triangular::matmul(
        MatMut::from_column_major_slice_mut(sum, width, width),
        BlockStructure::TriangularLower,
        Accum::Add,
        columns,
        BlockStructure::Rectangular,
        columns.transpose(),
        BlockStructure::Rectangular,
        1.0,
        Par::Seq,
    );
    clear_wide_registers();
}

/// For a decomposition. At these sizes more threads gain little, and a fixed count gives one result on any machine.
fn view(matrix: &Matrix<f64>) -> MatRef<'_, f64> {
    faer::set_global_parallelism(Par::rayon(2));
    MatRef::from_row_major_slice(matrix.values(), matrix.len(), matrix.width())
}

/// L⁻¹, where L·Lᵀ = `covariance` + `delta`·I. It turns Mahalanobis distance into Euclidean.
pub(crate) fn whitening(covariance: &Matrix<f64>, delta: f64) -> Result<Matrix<f64>> {
    let width = covariance.width();
    let mut ridged = view(covariance).to_owned();
    (0..width).for_each(|i| ridged[(i, i)] += delta);
    let cholesky = (ridged.llt(Side::Lower))
        .map_err(|_| anyhow!("the covariance is singular at delta = {delta:e}; raise delta"))?;
    let mut inverse = vec![0.0; width * width];
    let out = MatMut::from_row_major_slice_mut(&mut inverse, width, width);
    invert_lower_triangular(out, cholesky.L(), Par::Seq);
    clear_wide_registers();
    Ok(Matrix::computed(inverse, width))
}

/// The eigenvalues of a symmetric matrix in rising order, and its eigenvectors as rows.
pub(crate) fn eigen(matrix: &Matrix<f64>) -> Result<(Vec<f64>, Matrix<f64>)> {
    // From outside the pool, each of its many small steps would have to wake the threads.
    let decompose =
        |_: &rayon::Scope| view(matrix).self_adjoint_eigen(Side::Lower).inspect(|_| clear_wide_registers());
    let eigen = rayon::scope(decompose).map_err(|_| anyhow!("the eigendecomposition did not converge"))?;
    let values = eigen.S().column_vector().iter().copied().collect();
    let vectors = eigen.U().col_iter().flat_map(|column| column.iter());
    let vectors = Matrix::computed(vectors.copied().collect(), matrix.width());
    Ok((values, vectors))
}
