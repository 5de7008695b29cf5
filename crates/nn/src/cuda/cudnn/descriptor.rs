//! The one kind of object in cuDNN's graph API: a bag of attributes.

use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::Result;
use cudarc::cudnn::sys::{
    self, cudnnBackendAttributeName_t as Name, cudnnBackendAttributeType_t as Type,
    cudnnBackendDescriptorType_t as Kind,
};

struct Owned(sys::cudnnBackendDescriptor_t);

// SAFETY: a descriptor is tied to no thread, and each is used under the lock of its handle.
unsafe impl Send for Owned {}
unsafe impl Sync for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { sys::cudnnBackendDestroyDescriptor(self.0) };
    }
}

#[derive(Clone)]
pub struct Descriptor {
    own: Arc<Owned>,
    /// Those that cuDNN may still point to from this one.
    needs: Vec<Descriptor>,
}

impl Descriptor {
    pub fn new(kind: Kind) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: it only writes `raw`.
        unsafe { sys::cudnnBackendCreateDescriptor(kind, &mut raw) }.result()?;
        Ok(Self { own: Arc::new(Owned(raw)), needs: Vec::new() })
    }

    pub fn raw(&self) -> sys::cudnnBackendDescriptor_t {
        self.own.0
    }

    /// `V` must be the C type that `kind` names.
    pub fn set<V>(self, name: Name, kind: Type, values: &[V]) -> Result<Self> {
        // SAFETY: cuDNN copies that many values.
        unsafe {
            sys::cudnnBackendSetAttribute(self.raw(), name, kind, values.len() as i64, values.as_ptr().cast())
        }
        .result()?;
        Ok(self)
    }

    pub fn link(self, name: Name, other: &Self) -> Result<Self> {
        self.link_all(name, std::slice::from_ref(other))
    }

    pub fn link_all(self, name: Name, others: &[Self]) -> Result<Self> {
        let raw: Vec<_> = others.iter().map(Self::raw).collect();
        Ok(self.set(name, Type::CUDNN_TYPE_BACKEND_DESCRIPTOR, &raw)?.keeping(others))
    }

    pub fn keeping(mut self, others: &[Self]) -> Self {
        self.needs.extend_from_slice(others);
        self
    }

    /// Has cuDNN check the attributes, and freezes them.
    pub fn finish(self) -> Result<Self> {
        // SAFETY: the descriptor is alive, and so is all that it links.
        unsafe { sys::cudnnBackendFinalize(self.raw()) }.result()?;
        Ok(self)
    }

    /// Fills the start of `values`, and returns that part. `V` is as in [`Descriptor::set`].
    pub fn get<'a, V>(&self, name: Name, kind: Type, values: &'a mut [V]) -> Result<&'a [V]> {
        let (room, mut count) = (values.len(), 0);
        // SAFETY: cuDNN writes at most `room` values.
        unsafe {
            sys::cudnnBackendGetAttribute(
                self.raw(),
                name,
                kind,
                room as i64,
                &mut count,
                values.as_mut_ptr().cast(),
            )
        }
        .result()?;
        Ok(&values[..room.min(count as usize)])
    }
}
