//! Finds ONNX Runtime's library, loads it once, and opens sessions.

use std::env;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Error, Result, anyhow, ensure};
use endolake_pip::{file_in, package_folders};
use ort::environment::Environment;
use ort::ep::{CUDA, ExecutionProvider};
use ort::logging::LogLevel;
use ort::session::Session;
use ort::value::Tensor;

use super::graph::smallest_model;

const VARIABLE: &str = "ENDOLAKE_ONNXRUNTIME";

struct Runtime {
    environment: Environment,
    version: String,
}

fn runtime() -> Result<&'static Runtime> {
    static LOADED: LazyLock<Result<Runtime>> = LazyLock::new(find);
    LOADED.as_ref().map_err(|error| anyhow!("{error:#}"))
}

/// Loads the library if need be, or says how to install it.
pub fn onnx_runtime_version() -> Result<&'static str> {
    Ok(&runtime()?.version)
}

fn find() -> Result<Runtime> {
    if let Some(path) = env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        let path = std::path::absolute(path)?;
        return load(&library_in(&path).unwrap_or(path))
            .with_context(|| format!("{VARIABLE} names no usable ONNX Runtime"));
    }
    if let Some(path) = package_folders("onnxruntime").find_map(|folder| library_in(&folder.join("capi"))) {
        return load(&path).context("Python's ONNX Runtime is unusable: `pip install --upgrade onnxruntime`");
    }
    let plain = libloading::library_filename("onnxruntime");
    load(plain.as_ref()).or_else(|error| load("libonnxruntime.so.1".as_ref()).map_err(|_| error)).with_context(|| {
        format!("an ONNX model needs ONNX Runtime: run `pip install onnxruntime`, or set {VARIABLE} to its library")
    })
}

fn library_in(folder: &Path) -> Option<PathBuf> {
    file_in(folder, |name| name == "onnxruntime.dll" || name.starts_with("libonnxruntime."))
}

/// In spite of `with_telemetry(false)`, ONNX Runtime looks up its maker's host and stores a device id, unless this
/// variable is set when the library loads. Call this before other threads start, where that is possible.
#[allow(unsafe_code)]
pub fn disable_onnx_telemetry() {
    const SWITCH: &str = "ORT_DISABLE_TELEMETRY";
    if env::var_os(SWITCH).is_none_or(|value| value != "1") {
        // SAFETY: the program gets here before it has threads. In a program that embeds the library, Rust's own
        // readers of the environment take a lock, and only a `getenv` in C at this very moment could clash.
        unsafe { env::set_var(SWITCH, "1") };
    }
}

fn load(path: &Path) -> Result<Runtime> {
    disable_onnx_telemetry();
    let environment = ort::init_from(path)?.with_name("endolake").with_telemetry(false).build()?;
    // Its errors come back as results, and would otherwise be printed twice.
    environment.set_log_level(LogLevel::Fatal);
    Ok(Runtime { environment, version: version(path)? })
}

#[allow(unsafe_code)]
fn version(path: &Path) -> Result<String> {
    type GetApiBase = unsafe extern "system" fn() -> *const ort::sys::OrtApiBase;
    // SAFETY: `ort` has loaded this library and called the same two functions. The text is static.
    unsafe {
        let library = libloading::Library::new(path)?;
        let base = library.get::<GetApiBase>(b"OrtGetApiBase")?();
        Ok(CStr::from_ptr(((*base).GetVersionString)()).to_string_lossy().into_owned())
    }
}

/// At least 1, or the reason why ONNX Runtime can use no GPU.
pub fn gpu_count() -> Result<usize> {
    let version = onnx_runtime_version()?;
    ensure!(
        CUDA::is_available()?,
        "ONNX Runtime {version} was built without its CUDA provider: `pip install onnxruntime-gpu` in place of `onnxruntime`"
    );
    let files = Files { graph: smallest_model(), external: Vec::new() };
    session(&files, Some(0), 1).context("ONNX Runtime's CUDA provider does not start")?;
    Ok(1 + (1..64).take_while(|&index| session(&files, Some(index), 1).is_ok()).count())
}

pub struct Files {
    pub graph: Vec<u8>,
    pub external: Vec<(String, Arc<[u8]>)>,
}

pub fn session(files: &Files, gpu: Option<usize>, threads: usize) -> Result<Session> {
    let plain = |error: ort::Error<_>| Error::msg(error.to_string());
    let mut builder =
        Session::builder(&runtime()?.environment)?.with_intra_threads(threads).map_err(plain)?;
    // Spinning threads would take the cores from the decoders.
    builder = builder.with_config_entry("session.intra_op.allow_spinning", "0").map_err(plain)?;
    if let Some(index) = gpu {
        // TF32 would move logits by about 0.01.
        let provider = CUDA::default().with_device_id(index.try_into()?).with_tf32(false);
        builder = builder.with_execution_providers([provider.build().error_on_failure()]).map_err(plain)?;
    }
    for (name, bytes) in &files.external {
        builder = builder.with_external_initializer_file_in_memory(name, bytes.clone()).map_err(plain)?;
    }
    builder.commit_from_memory(&files.graph).context("ONNX Runtime cannot load the graph")
}

/// The shape and values of each named output, for one input by its name, shape and values.
pub fn run(
    session: &mut Session,
    (input, shape, values): (&str, [usize; 4], Vec<f32>),
    names: &[&str],
) -> Result<Vec<(Vec<usize>, Vec<f32>)>> {
    let outputs = session.run(ort::inputs![input => Tensor::from_array((shape, values))?]);
    let outputs = outputs
        .with_context(|| format!("ONNX Runtime cannot run the graph on an input of shape {shape:?}"))?;
    let read = |name: &&str| {
        let output = outputs.get(name).with_context(|| format!("the graph has no value `{name}`"))?;
        let (shape, values) = output
            .try_extract_tensor::<f32>()
            .with_context(|| format!("`{name}` is not float32: export it in single precision"))?;
        Ok((shape.iter().map(|&side| side as usize).collect(), values.to_vec()))
    };
    names.iter().map(read).collect()
}
