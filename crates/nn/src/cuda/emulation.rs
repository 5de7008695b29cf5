//! The tuned GPU route with `kernels.cu` compiled for the CPU, and the plain route's products in place of NVIDIA's.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Result, bail, ensure};
use candle_core::{CpuStorage, DType, Device, Storage, Tensor};

use super::launch::{Launch, Queue};
use crate::backend::{Implementation, first_that_agrees};
use crate::ops::{Convolution, Convolutions, Plain, Products};
use crate::{Backend, Precision, Processor, Route, Work};

const PLAIN: Plain = Plain(Device::Cpu);

fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/emulation")
}

/// Holds `f32.so`, `f16.so` and `bf16.so`.
static LIBRARIES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = std::env::current_exe().unwrap().with_file_name("emulated-kernels");
    std::fs::create_dir_all(&folder).unwrap();
    for precision in Precision::ALL {
        let mut compiler = Command::new("g++");
        compiler
            .args(["-O2", "-shared", "-fPIC", "-fno-strict-aliasing", "-w"])
            .arg(sources().join("emulate.cpp"));
        compiler.arg(format!("-D{}", precision.to_string().to_uppercase()));
        assert!(compiler.arg("-o").arg(folder.join(format!("{precision}.so"))).status().unwrap().success());
    }
    folder
});

fn symbol(dtype: DType, name: &str) -> Result<*mut c_void> {
    static HANDLES: LazyLock<Mutex<HashMap<DType, usize>>> = LazyLock::new(Mutex::default);
    let path =
        CString::new(LIBRARIES.join(format!("{}.so", dtype.as_str())).into_os_string().into_encoded_bytes())?;
    // SAFETY: the library is the one just compiled, and it is never closed.
    let open = || unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) } as usize;
    let handle = *HANDLES.lock().unwrap().entry(dtype).or_insert_with(open);
    // SAFETY: the handle came from `dlopen`.
    let symbol = unsafe { libc::dlsym(handle as *mut c_void, CString::new(name)?.as_ptr()) };
    ensure!(handle != 0 && !symbol.is_null(), "there is no kernel `{name}`");
    Ok(symbol)
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// Convolutions round their input to ten bits, as TF32 does.
    RoundsInput,
    LosesNan,
    WrongKernelGradient,
}

struct Emulated(Option<Fault>);

fn backend(fault: Option<Fault>) -> Backend {
    Backend::new(Implementation::Ops(Arc::new(Emulated(fault))), Route::Tuned, "an emulated GPU".to_owned())
}

impl Convolutions for Emulated {
    fn convolve(&self, shapes: Convolution, x: &Tensor, kernel: &Tensor) -> Result<Tensor> {
        let x = match self.0 {
            Some(Fault::RoundsInput) => x.to_dtype(DType::F16)?.to_dtype(x.dtype())?,
            Some(Fault::LosesNan) => x.eq(x)?.where_cond(x, &x.zeros_like()?)?,
            _ => x.clone(),
        };
        PLAIN.convolve(shapes, &x, kernel)
    }

    fn input_gradient(&self, shapes: Convolution, kernel: &Tensor, dy: &Tensor) -> Result<Tensor> {
        PLAIN.input_gradient(shapes, kernel, dy)
    }

    fn kernel_gradient(&self, shapes: Convolution, x: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let is_wrong = self.0 == Some(Fault::WrongKernelGradient) && shapes.stride == 2;
        Ok((PLAIN.kernel_gradient(shapes, x, dy)? * if is_wrong { 0.5 } else { 1.0 })?)
    }
}

impl Products for Emulated {}

impl Queue for Emulated {
    fn queue_device(&self) -> &Device {
        &Device::Cpu
    }

    fn storage_address(&self, tensor: &Tensor) -> Result<u64> {
        Ok(match &*tensor.storage_and_layout().0 {
            Storage::Cpu(CpuStorage::U8(values)) => values.as_ptr() as u64,
            Storage::Cpu(CpuStorage::F16(values)) => values.as_ptr() as u64,
            Storage::Cpu(CpuStorage::BF16(values)) => values.as_ptr() as u64,
            Storage::Cpu(CpuStorage::F32(values)) => values.as_ptr() as u64,
            _ => bail!("no kernel takes {tensor:?}"),
        })
    }

    /// Full of NaN, so that a value that no kernel writes is noticed.
    fn output(&self, sides: &[usize], dtype: DType) -> Result<Tensor> {
        Ok(Tensor::full(f32::NAN, sides, &Device::Cpu)?.contiguous()?.to_dtype(dtype)?)
    }

    unsafe fn submit(&self, Launch { dtype, name, blocks, words, floats }: Launch) -> Result<()> {
        type Run = unsafe extern "C" fn(*mut c_void, u32, *const [u64; 12], *const [f32; 6]);
        // The emulator keeps its threads in globals.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        assert_eq!(declared_parameters(name), [words.len(), floats.len()], "the parameters of `{name}`");
        let (mut all_words, mut all_floats) = ([0; 12], [0.0; 6]);
        all_words[..words.len()].copy_from_slice(words);
        all_floats[..floats.len()].copy_from_slice(floats);
        let (run, kernel) = (symbol(dtype, "launch")?, symbol(dtype, name)?);
        let _turn = ONE_AT_A_TIME.lock();
        // SAFETY: that is how `emulate.cpp` declares `launch`. The rest is the caller's.
        unsafe {
            std::mem::transmute::<*mut c_void, Run>(run)(kernel, blocks as u32, &all_words, &all_floats)
        };
        Ok(())
    }
}

/// How many 64-bit parameters a kernel declares, and how many floats after them. The emulator would forgive a wrong
/// count, order or width, and a GPU would not.
fn declared_parameters(name: &str) -> [usize; 2] {
    let (_, rest) = include_str!("kernels.cu").split_once(&format!("__global__ void {name}(")).unwrap();
    let parameters: Vec<_> = rest.split_once(')').unwrap().0.split(',').map(str::trim).collect();
    let words = parameters.iter().take_while(|text| text.contains('*') || text.starts_with("u64 ")).count();
    assert!(parameters[words..].iter().all(|text| text.starts_with("float ")), "{parameters:?}");
    [words, parameters.len() - words]
}

#[test]
#[ignore = "needs g++ and Python with torch"]
fn every_kernel_equals_pytorch() {
    let python = std::env::var_os("ENDOLAKE_TEST_PYTHON").expect("set ENDOLAKE_TEST_PYTHON");
    let output =
        Command::new(python).arg(sources().join("check_kernels.py")).arg(&*LIBRARIES).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs g++"]
fn the_network_on_these_kernels_agrees_with_the_cpu_in_every_precision() -> Result<()> {
    let resnet =
        [Work::Training(Precision::F32), Work::Inference(Precision::F16), Work::Training(Precision::Bf16)];
    for work in resnet.into_iter().chain(Precision::ALL.map(Work::Transformer)) {
        for agreement in backend(None).check(work, crate::Size::Tiny)? {
            println!("{agreement}");
            assert!(agreement.holds(), "{agreement}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs g++"]
fn a_route_that_computes_wrongly_is_passed_over_and_two_are_an_error() -> Result<()> {
    let routes = [Route::Tuned, Route::Plain];
    for (fault, work, expected) in [
        (Fault::RoundsInput, Work::Inference(Precision::F32), "disagrees with the CPU: f32 features"),
        (Fault::LosesNan, Work::Inference(Precision::F16), "turns NaN into a number"),
        (Fault::WrongKernelGradient, Work::Training(Precision::Bf16), "bf16 weight updates"),
    ] {
        let open =
            |route| Ok(if route == Route::Tuned { backend(Some(fault)) } else { Backend::plain_cpu() });
        let opened = first_that_agrees(Processor::Gpu(0), &routes, work, open)?;
        assert_eq!(opened.backend.route(), Route::Plain);
        assert!(opened.warnings[0].contains(expected), "{:?}", opened.warnings);
    }
    let both_wrong = |_| Ok(backend(Some(Fault::RoundsInput)));
    let refused = first_that_agrees(Processor::Gpu(0), &routes, Work::Inference(Precision::F32), both_wrong);
    assert!(refused.is_err_and(|error| error.to_string().contains("the plain route disagrees")));
    Ok(())
}
