//! Reads a large object in ranges.

use std::io::Write;
use std::iter;
use std::ops::Deref;

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::{GetOptions, ObjectMeta, ObjectStore};

use crate::progress::Progress;
use crate::runtime::block_on;

pub const RANGE_BYTES: u64 = 8 << 20;
const RANGES_AT_ONCE: usize = 4;

/// Copies an object from `start` on.
pub fn ranges(store: &dyn ObjectStore, object: &ObjectMeta, start: u64, out: &mut impl Write) -> Result<()> {
    parts(store, object.clone(), start).try_for_each(|part| Ok(out.write_all(&part?)?))
}

/// An object from `start` on, fetched several ranges at once. Each is retried alone, and all are of one version.
pub fn parts<'a>(
    store: impl Deref<Target = dyn ObjectStore> + Clone + 'a,
    object: ObjectMeta,
    start: u64,
) -> impl Iterator<Item = Result<Bytes>> + 'a {
    let label = format!("downloading {}", object.location.filename().unwrap_or_default());
    let progress = Progress::new(label, object.size.saturating_sub(start), "bytes");
    let starts = (start..object.size).step_by(RANGE_BYTES as usize);
    let get = move |start: u64| {
        let range = Some((start..object.size.min(start + RANGE_BYTES)).into());
        let options = GetOptions { range, if_match: object.e_tag.clone(), ..GetOptions::default() };
        let (store, key) = (store.clone(), object.location.clone());
        async move { store.get_opts(&key, options).await?.bytes().await }
    };
    let mut parts = stream::iter(starts).map(get).buffered(RANGES_AT_ONCE);
    iter::from_fn(move || {
        let part = block_on(parts.next())?.inspect(|part| progress.advance(part.len() as u64));
        Some(part.map_err(Into::into))
    })
}
