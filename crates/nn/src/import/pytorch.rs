//! Reads the tensors of a `torch.save` archive.
//!
//! candle parses the pickle. Its own tensor reader needs a path, refuses channels-last tensors and panics on
//! malformed entries, so the rest is done here.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use candle_core::pickle::{Object, Stack};
use candle_core::{DType, Device, Tensor};
use zip::ZipArchive;

use super::saved::Saved;

/// Bounds what a damaged archive can make us allocate.
const MAX_ENTRY_BYTES: u64 = 1 << 30;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

pub fn read(bytes: &[u8]) -> Result<Saved<'_>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let folder = archive.file_names().find_map(|name| name.strip_suffix("/data.pkl"));
    let folder = folder.context("the archive has no data.pkl")?.to_owned();
    if let Ok(order) = entry(&mut archive, &format!("{folder}/byteorder")) {
        ensure!(order == b"little", "it was saved on a big-endian machine");
    }
    let mut stack = Stack::empty();
    stack
        .read_loop(&mut entry(&mut archive, &format!("{folder}/data.pkl"))?.as_slice())
        .context("it holds more than tensors and plain values: save `model.state_dict()` alone, with the default `pickle_protocol`")?;
    let mut found = Found::default();
    found.visit(&stack.finalize()?, "", 0, true);
    let Found { tensors, texts, objects } = found;
    ensure!(
        !tensors.is_empty(),
        "it holds a whole model or another object, not a state dict: save `model.state_dict()`"
    );
    Ok(Saved {
        names: tensors.iter().map(|(name, (dict, _))| (name.clone(), *dict)).collect(),
        texts,
        objects,
        load: Box::new(move |name| {
            tensor(&mut archive, &folder, &tensors[name].1).with_context(|| format!("tensor `{name}`"))
        }),
    })
}

/// What a pickle holds, by the keys that lead to it, joined with dots.
#[derive(Default)]
struct Found {
    /// With the length of the part of the name that leads to its dict, and its description.
    tensors: BTreeMap<String, (usize, Vec<Object>)>,
    texts: Vec<(String, String)>,
    objects: Vec<String>,
}

impl Found {
    /// Inside an object of some class, only text is taken: a pickled module's tensors are no state dict.
    fn visit(&mut self, object: &Object, name: &str, dict: usize, takes_tensors: bool) {
        let prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
        let mut visit = |key: &dyn Display, inner| {
            self.visit(inner, &format!("{prefix}{key}"), prefix.len(), takes_tensors)
        };
        match object {
            Object::Dict(entries) => {
                for (key, inner) in entries {
                    match key {
                        Object::Unicode(key) => visit(key, inner),
                        Object::Int(key) => visit(key, inner),
                        _ => {}
                    }
                }
            }
            Object::List(items) | Object::Tuple(items) => {
                items.iter().enumerate().for_each(|(index, inner)| visit(&index, inner));
            }
            Object::Unicode(text) => self.texts.push((name.to_owned(), text.clone())),
            Object::Build { args, .. } if takes_tensors => {
                self.objects.push(name.to_owned());
                self.visit(args, name, dict, false);
            }
            _ => {
                let arguments = tensor_arguments(object).filter(|_| takes_tensors);
                self.tensors.extend(arguments.map(|arguments| (name.to_owned(), (dict, arguments.to_vec()))));
            }
        }
    }
}

fn entry(archive: &mut Archive, name: &str) -> Result<Vec<u8>> {
    let file = archive.by_name(name).with_context(|| format!("cannot open {name} in the archive"))?;
    ensure!(file.size() <= MAX_ENTRY_BYTES, "{name} is too large for a tensor");
    let mut bytes = Vec::new();
    file.take(MAX_ENTRY_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The arguments of `torch._utils._rebuild_tensor_v2`, if the object is a tensor or a parameter.
fn tensor_arguments(object: &Object) -> Option<&[Object]> {
    let Object::Reduce { callable, args } = object else {
        return None;
    };
    let (Object::Class { class_name, .. }, Object::Tuple(arguments)) = (&**callable, &**args) else {
        return None;
    };
    match class_name.as_str() {
        "_rebuild_tensor_v2" => Some(arguments),
        "_rebuild_parameter" => tensor_arguments(arguments.first()?),
        _ => None,
    }
}

fn tensor(archive: &mut Archive, folder: &str, arguments: &[Object]) -> Result<Tensor> {
    let [Object::PersistentLoad(storage), offset, Object::Tuple(shape), Object::Tuple(strides), ..] =
        arguments
    else {
        bail!("its description is malformed");
    };
    let Object::Tuple(storage) = &**storage else { bail!("its storage is malformed") };
    let [_, Object::Class { class_name, .. }, Object::Unicode(key), ..] = &storage[..] else {
        bail!("its storage is malformed");
    };
    let dtype = match class_name.as_str() {
        "FloatStorage" => DType::F32,
        "DoubleStorage" => DType::F64,
        "HalfStorage" => DType::F16,
        "BFloat16Storage" => DType::BF16,
        "LongStorage" => DType::I64,
        "IntStorage" => DType::I32,
        "ByteStorage" | "BoolStorage" => DType::U8,
        other => bail!("its type {other} is not supported"),
    };
    let shape = shape.iter().map(count).collect::<Result<Vec<_>>>()?;
    let strides = strides.iter().map(count).collect::<Result<Vec<_>>>()?;
    let stored = entry(archive, &format!("{folder}/data/{key}"))?;
    let bytes = gather(&stored, dtype.size_in_bytes(), count(offset)?, &shape, &strides)
        .context("its shape does not fit its data")?;
    Ok(Tensor::from_raw_buffer(&bytes, dtype, &shape, &Device::Cpu)?)
}

fn count(object: &Object) -> Result<usize> {
    match *object {
        Object::Int(value) => Ok(value.try_into()?),
        Object::Long(value) => Ok(value.try_into()?),
        _ => bail!("its shape is malformed"),
    }
}

/// The elements of a strided view, in row-major order.
fn gather(stored: &[u8], width: usize, offset: usize, shape: &[usize], strides: &[usize]) -> Option<Vec<u8>> {
    let length = shape.iter().try_fold(width, |length, &side| length.checked_mul(side.max(1)))?;
    if shape.len() != strides.len() || length as u64 > MAX_ENTRY_BYTES {
        return None;
    }
    // The last axes, as far as they are contiguous, are copied in one run.
    let (mut outer, mut run) = (shape.len(), 1);
    while outer > 0 && strides[outer - 1] == run {
        outer -= 1;
        run *= shape[outer];
    }
    let mut indices = vec![offset];
    for (&side, &stride) in shape[..outer].iter().zip(strides) {
        let along =
            |start: usize| (0..side).map(move |step| start.saturating_add(step.saturating_mul(stride)));
        indices = indices.into_iter().flat_map(along).collect();
    }
    let mut bytes = Vec::with_capacity(length);
    for index in indices {
        bytes.extend_from_slice(stored.get(index.checked_mul(width)?..)?.get(..run * width)?);
    }
    Some(bytes)
}
