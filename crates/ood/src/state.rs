//! What fitting finds: settings and named arrays, which are stored as they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use safetensors::tensor::{Dtype, SafeTensors, TensorView};

use crate::parameters::Values;
use crate::{Head, Matrix};

#[derive(Clone, Debug)]
enum Array {
    Single(Arc<Matrix<f32>>),
    Double(Matrix<f64>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    pub settings: Values,
    pub warnings: Vec<String>,
    arrays: BTreeMap<String, Array>,
}

impl State {
    pub fn new(settings: Values) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn put(&mut self, name: &str, matrix: Matrix<f64>) {
        self.arrays.insert(name.to_owned(), Array::Double(matrix));
    }

    pub fn put_row(&mut self, name: &str, row: &[f64]) {
        self.put(name, Matrix::computed(row.to_vec(), row.len()));
    }

    pub fn put_shared(&mut self, name: &str, matrix: Arc<Matrix>) {
        self.arrays.insert(name.to_owned(), Array::Single(matrix));
    }

    pub fn put_head(&mut self, head: &Head) {
        self.put("weight", head.weight.clone());
        self.put_row("bias", &head.bias);
    }

    // Every read states the width that it expects, so a damaged file is an error and not a panic.

    pub fn matrix(&self, name: &str, width: usize) -> Result<&Matrix<f64>> {
        match self.arrays.get(name) {
            Some(Array::Double(matrix)) if matrix.width() == width => Ok(matrix),
            _ => bail!("the detector has no f64 array `{name}` of width {width}"),
        }
    }

    pub fn row(&self, name: &str, width: usize) -> Result<&[f64]> {
        Ok(self.matrix(name, width)?.row(0))
    }

    pub fn shared(&self, name: &str, width: usize) -> Result<&Matrix> {
        match self.arrays.get(name) {
            Some(Array::Single(matrix)) if matrix.width() == width => Ok(matrix),
            _ => bail!("the detector has no f32 array `{name}` of width {width}"),
        }
    }

    pub fn head(&self, width: usize) -> Result<Head> {
        let weight = self.matrix("weight", width)?.clone();
        let bias = self.row("bias", weight.len())?.to_vec();
        Ok(Head { weight, bias })
    }

    pub fn to_safetensors(&self) -> Result<Vec<u8>> {
        let encode = |array: &Array| -> (Dtype, [usize; 2], Vec<u8>) {
            match array {
                Array::Single(m) => {
                    let bytes = m.values().iter().flat_map(|value| value.to_le_bytes());
                    (Dtype::F32, [m.len(), m.width()], bytes.collect())
                }
                Array::Double(m) => {
                    let bytes = m.values().iter().flat_map(|value| value.to_le_bytes());
                    (Dtype::F64, [m.len(), m.width()], bytes.collect())
                }
            }
        };
        let encoded: Vec<_> = self.arrays.values().map(encode).collect();
        let mut views = Vec::new();
        for (name, (dtype, shape, bytes)) in self.arrays.keys().zip(&encoded) {
            views.push((name, TensorView::new(*dtype, shape.to_vec(), bytes)?));
        }
        Ok(safetensors::serialize(views, None)?)
    }

    pub fn read_safetensors(&mut self, bytes: &[u8]) -> Result<()> {
        for (name, view) in SafeTensors::deserialize(bytes)?.tensors() {
            let array = decode(&view).with_context(|| format!("in the array `{name}`"))?;
            self.arrays.insert(name, array);
        }
        Ok(())
    }
}

fn decode(view: &TensorView) -> Result<Array> {
    let &[rows, width] = view.shape() else {
        bail!("it is not a matrix");
    };
    ensure!(rows > 0, "it is empty");
    Ok(match view.dtype() {
        Dtype::F32 => {
            let words = view.data().as_chunks().0.iter();
            let values = words.map(|&word| f32::from_le_bytes(word)).collect();
            Array::Single(Arc::new(Matrix::new(values, width)?))
        }
        Dtype::F64 => {
            let words = view.data().as_chunks().0.iter();
            let values = words.map(|&word| f64::from_le_bytes(word)).collect();
            Array::Double(Matrix::new(values, width)?)
        }
        other => bail!("it holds {other:?}, not f32 or f64"),
    })
}
