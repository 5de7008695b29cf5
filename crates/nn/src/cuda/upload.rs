//! Copies bytes to a GPU on a stream of their own, so that the copy runs beside the network.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use candle_core::cuda::cudarc::driver::result::memcpy_htod_async;
use candle_core::cuda::cudarc::driver::sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC;
use candle_core::cuda::cudarc::driver::{CudaEvent, CudaStream, DevicePtr, PinnedHostSlice};
use candle_core::op::BackpropOp;
use candle_core::{CudaDevice, CudaStorage, Storage, Tensor};

const BUFFER_BYTES: usize = 8 << 20;

/// Pinned memory, which a GPU reads by itself.
struct Buffer {
    bytes: PinnedHostSlice<u8>,
    has_been_read: CudaEvent,
}

pub struct Uploader {
    device: CudaDevice,
    stream: Arc<CudaStream>,
    /// One is filled while the GPU reads the other.
    buffers: Mutex<[Buffer; 2]>,
}

impl Uploader {
    pub fn new(device: &CudaDevice) -> Result<Self> {
        let context = device.cuda_stream().context().clone();
        let buffer = || {
            // SAFETY: only what has been written is ever read.
            let bytes = unsafe { context.alloc_pinned(BUFFER_BYTES) }?;
            // A blocking event sleeps, where another would spin on a core that could be decoding.
            anyhow::Ok(Buffer { bytes, has_been_read: context.new_event(Some(CU_EVENT_BLOCKING_SYNC))? })
        };
        Ok(Self {
            device: device.clone(),
            stream: context.new_stream()?,
            buffers: Mutex::new([buffer()?, buffer()?]),
        })
    }

    /// The parts, end to end. It returns when they have arrived.
    pub fn upload(&self, parts: &[&[u8]]) -> Result<Tensor> {
        let mut buffers = self.buffers.lock().unwrap_or_else(PoisonError::into_inner);
        let length = parts.iter().map(|part| part.len()).sum();
        // SAFETY: the loop below writes all of it.
        let target = unsafe { self.stream.alloc::<u8>(length) }?;
        let mut address = target.device_ptr(&self.stream).0;
        for (turn, pieces) in loads(parts, BUFFER_BYTES).into_iter().enumerate() {
            let Buffer { bytes, has_been_read } = &mut buffers[turn % 2];
            has_been_read.synchronize()?;
            let (bytes, mut filled) = (bytes.as_mut_slice()?, 0);
            for piece in pieces {
                bytes[filled..][..piece.len()].copy_from_slice(piece);
                filled += piece.len();
            }
            // SAFETY: the target has room, and the buffer is left alone until the event has passed.
            unsafe { memcpy_htod_async(address, &bytes[..filled], self.stream.cu_stream()) }?;
            has_been_read.record(&self.stream)?;
            address += filled as u64;
        }
        buffers.iter().try_for_each(|buffer| buffer.has_been_read.synchronize())?;
        // SAFETY: the copy has ended. The network's stream takes the memory over, and frees it after its last use.
        let arrived = unsafe { self.device.cuda_stream().upgrade_device_ptr::<u8>(target.leak(), length) };
        let storage = Storage::Cuda(CudaStorage::wrap_cuda_slice(arrived, self.device.clone()));
        Ok(Tensor::from_storage(storage, length, BackpropOp::none(), false))
    }
}

/// The parts in order, cut and grouped so that no group has more than `capacity` bytes.
fn loads<'a>(parts: &[&'a [u8]], capacity: usize) -> Vec<Vec<&'a [u8]>> {
    let (mut loads, mut room) = (Vec::<Vec<_>>::new(), 0);
    for piece in parts.iter().flat_map(|part| part.chunks(capacity)) {
        match loads.last_mut().filter(|_| piece.len() <= room) {
            Some(load) => load.push(piece),
            None => {
                loads.push(vec![piece]);
                room = capacity;
            }
        }
        room -= piece.len();
    }
    loads
}

#[cfg(test)]
mod tests {
    #[test]
    fn small_parts_share_a_buffer_and_a_large_one_is_cut() {
        let loads = super::loads(&[b"ab", b"cd", b"efghijk", b"l"], 5);
        assert_eq!(
            loads.iter().map(|load| load.concat()).collect::<Vec<_>>(),
            [&b"abcd"[..], b"efghi", b"jkl"]
        );
    }
}
