//! What the frozen layers give for each frame, kept in a temporary file from one epoch to the next.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};

use crate::cpu::with_values;

/// The file has no name, so it goes when the process does, however that ends.
pub struct FrozenOutputs {
    file: File,
    /// Where each frame's values start.
    places: HashMap<usize, u64>,
    /// Of one frame.
    shape: Vec<usize>,
}

fn no_room() -> String {
    format!(
        "cannot keep the output of the frozen layers in {}; set TMPDIR to a folder with room",
        std::env::temp_dir().display()
    )
}

impl FrozenOutputs {
    pub fn new() -> Result<Self> {
        Ok(Self {
            file: tempfile::tempfile().with_context(no_room)?,
            places: HashMap::new(),
            shape: Vec::new(),
        })
    }

    /// The outputs of `frames` in f32: those that are kept, or else those that `compute` gives.
    pub fn get(
        &mut self,
        frames: &[usize],
        device: &Device,
        compute: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        let places: Option<Vec<u64>> = frames.iter().map(|frame| self.places.get(frame).copied()).collect();
        match places {
            Some(places) => {
                self.read(&places, device).context("cannot read back the output of the frozen layers")
            }
            None => {
                let outputs = compute()?.to_dtype(DType::F32)?;
                self.keep(frames, &outputs).with_context(no_room)?;
                Ok(outputs)
            }
        }
    }

    fn keep(&mut self, frames: &[usize], outputs: &Tensor) -> Result<()> {
        self.shape = outputs.dims()[1..].to_vec();
        let bytes = with_values(&outputs.to_device(&Device::Cpu)?, |values| {
            Vec::from_iter(values.iter().map(|value| value.to_le_bytes())).into_flattened()
        })?;
        for (frame, bytes) in frames.iter().zip(bytes.chunks(bytes.len() / frames.len())) {
            if !self.places.contains_key(frame) {
                let place = self.file.seek(SeekFrom::End(0))?;
                self.file.write_all(bytes)?;
                self.places.insert(*frame, place);
            }
        }
        Ok(())
    }

    fn read(&mut self, places: &[u64], device: &Device) -> Result<Tensor> {
        let length = self.shape.iter().product::<usize>() * size_of::<f32>();
        let mut bytes = vec![0; places.len() * length];
        for (&place, bytes) in places.iter().zip(bytes.chunks_mut(length)) {
            self.file.seek(SeekFrom::Start(place))?;
            self.file.read_exact(bytes)?;
        }
        Ok(Tensor::from_raw_buffer(&bytes, DType::F32, &[&[places.len()], &self.shape[..]].concat(), device)?)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn frames_that_were_seen_are_not_computed_again() -> Result<()> {
        let (mut kept, device) = (FrozenOutputs::new()?, &Device::Cpu);
        kept.get(&[7, 3], device, || Ok(Tensor::new(&[[7f32, 7.5], [3.0, 3.5]], device)?))?;
        assert!(kept.get(&[3, 4], device, || bail!("computed")).is_err());
        kept.get(&[3, 4], device, || Ok(Tensor::new(&[[3f32, 3.5], [4.0, 4.5]], device)?))?;
        let again = kept.get(&[4, 7, 3], device, || bail!("computed"))?;
        assert_eq!(again.to_vec2::<f32>()?, [[4.0, 4.5], [7.0, 7.5], [3.0, 3.5]]);
        Ok(())
    }
}
