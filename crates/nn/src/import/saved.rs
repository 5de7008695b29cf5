//! What a checkpoint holds, before any network is found in it.

use std::collections::BTreeMap;

use anyhow::Result;
use candle_core::{DType, Tensor};

/// A file's contents, by the keys that lead to them, joined with dots.
pub struct Saved<'a> {
    /// Each tensor's name, and the length of the part of it that leads to its dict.
    pub names: BTreeMap<String, usize>,
    pub texts: Vec<(String, String)>,
    /// Pickled objects, which are not read.
    pub objects: Vec<String>,
    pub load: Load<'a>,
}

type Load<'a> = Box<dyn FnMut(&str) -> Result<Tensor> + 'a>;

impl Saved<'_> {
    pub fn tensor(&mut self, name: &str) -> Result<Tensor> {
        let tensor = (self.load)(name)?;
        Ok(if tensor.dtype().is_float() { tensor.to_dtype(DType::F32)? } else { tensor })
    }
}
