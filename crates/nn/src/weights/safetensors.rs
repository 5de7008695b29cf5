//! Safetensors in memory, with an architecture in the header. candle writes only to files, and no header.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device, Tensor};
use serde_json::{Map, json};

use super::{Architecture, Tensors};
use crate::cpu::{with_elements, with_values};

const ARCHITECTURE_KEY: &str = "endolake.architecture";
/// Few enough floats to stay in the cache.
const WRITTEN_AT_ONCE: usize = 1 << 14;

pub fn from_safetensors(bytes: &[u8]) -> Result<(Tensors, Option<Architecture>)> {
    let read = || {
        let (_, header) = safetensors::SafeTensors::read_metadata(bytes)?;
        let architecture = header.metadata().as_ref().and_then(|metadata| metadata.get(ARCHITECTURE_KEY));
        let tensors = candle_core::safetensors::load_buffer(bytes, &Device::Cpu)?;
        anyhow::Ok((
            tensors.into_iter().collect(),
            architecture.map(|json| serde_json::from_str(json)).transpose()?,
        ))
    };
    read().context("cannot read the safetensors file")
}

/// Named tensors as a safetensors file. The bytes do not depend on the order of the tensors.
pub fn to_safetensors<'a>(tensors: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(tensors, None, &mut bytes)?;
    Ok(bytes)
}

pub fn write<'a>(
    tensors: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
    architecture: Option<&Architecture>,
    mut out: &mut dyn Write,
) -> Result<()> {
    let mut sorted = BTreeMap::new();
    for (name, tensor) in tensors {
        ensure!(sorted.insert(name, tensor).is_none(), "two tensors are named `{name}`");
    }
    // The widest types go first, which leaves every tensor aligned.
    let mut sorted = Vec::from_iter(sorted);
    sorted.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size_in_bytes()));

    let mut header = Map::new();
    if let Some(architecture) = architecture {
        header.insert(
            "__metadata__".to_owned(),
            json!({ARCHITECTURE_KEY: serde_json::to_string(architecture)?}),
        );
    }
    let mut end = 0;
    for &(name, tensor) in &sorted {
        let dtype = match tensor.dtype() {
            dtype @ (DType::U8 | DType::U32 | DType::I16 | DType::I32 | DType::I64)
            | dtype @ (DType::F16 | DType::BF16 | DType::F32 | DType::F64) => dtype.as_str().to_uppercase(),
            other => bail!("cannot write tensor `{name}` of type {other:?}"),
        };
        let start = end;
        end += tensor.elem_count() * tensor.dtype().size_in_bytes();
        header.insert(
            name.to_owned(),
            json!({"data_offsets": [start, end], "dtype": dtype, "shape": tensor.dims()}),
        );
    }
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');

    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for (_, tensor) in sorted {
        // candle copies each tensor and makes a call for each float, which is slow for a whole network.
        match (tensor.dtype(), tensor.device()) {
            (DType::U8, Device::Cpu) => with_elements(tensor, |bytes| out.write_all(bytes))??,
            (DType::F32, Device::Cpu) => with_values(tensor, |values| {
                values.chunks(WRITTEN_AT_ONCE).try_for_each(|values| {
                    out.write_all(
                        Vec::from_iter(values.iter().map(|value| value.to_le_bytes())).as_flattened(),
                    )
                })
            })??,
            _ => tensor.write_bytes(&mut out)?,
        }
    }
    Ok(())
}
