//! Where a network runs, and in what precision.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use candle_core::utils::cuda_is_available;
use candle_core::{Device, DeviceLocation};
use serde::{Deserialize, Serialize};

use crate::cpu::InstructionSet;

/// A device as a user names it: `auto`, `cpu` or `cuda:N`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum DeviceChoice {
    /// The first GPU if one opens, or else the CPU.
    #[default]
    Auto,
    Cpu,
    Cuda(usize),
}

impl DeviceChoice {
    /// Opens the device. A GPU that was asked for by name never falls back to the CPU.
    pub fn open(self) -> Result<Device> {
        match self {
            Self::Auto => Ok(Self::Cuda(0).open().unwrap_or(Device::Cpu)),
            Self::Cpu => Ok(Device::Cpu),
            Self::Cuda(index) => {
                ensure!(
                    cuda_is_available(),
                    "cannot use {self}: this build has no GPU support; install with `--features cuda`, or use the device `cpu`"
                );
                Device::new_cuda(index).with_context(|| format!("cannot open the device {self}"))
            }
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => match text.strip_prefix("cuda:").map(str::parse::<u16>) {
                Some(Ok(index)) => Ok(Self::Cuda(index.into())),
                _ => bail!("unknown device `{text}`: use auto, cpu or cuda:N"),
            },
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => formatter.write_str("auto"),
            Self::Cpu => formatter.write_str("cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
        }
    }
}

impl TryFrom<String> for DeviceChoice {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<DeviceChoice> for String {
    fn from(choice: DeviceChoice) -> Self {
        choice.to_string()
    }
}

/// The number format of inference. Half precision is for GPUs.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    F16,
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "f32" => Ok(Self::F32),
            "f16" => Ok(Self::F16),
            _ => bail!("unknown precision `{text}`: use f32 or f16"),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
        })
    }
}

/// The implementation that computes a network. Only tests and benchmarks need to choose one.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Route {
    /// This crate's kernels, on the CPU.
    Tuned(InstructionSet),
    /// candle's operations, on any device.
    Stock,
}

impl Route {
    /// The fastest route on a device.
    pub fn best(device: &Device) -> Self {
        if device.is_cpu() { Self::Tuned(InstructionSet::best()) } else { Self::Stock }
    }

    pub(crate) fn check(self, device: &Device) -> Result<()> {
        ensure!(self == Self::Stock || device.is_cpu(), "the tuned route runs only on the CPU");
        Ok(())
    }
}

/// A device in a few words, such as `cpu (AVX-512, 2 threads)`.
pub fn describe_device(device: &Device) -> String {
    match device.location() {
        DeviceLocation::Cpu => {
            let threads = rayon::current_num_threads();
            let plural = if threads == 1 { "" } else { "s" };
            format!("cpu ({}, {threads} thread{plural})", InstructionSet::best())
        }
        DeviceLocation::Cuda { gpu_id } => format!("cuda:{gpu_id}"),
        DeviceLocation::Metal { gpu_id } => format!("metal:{gpu_id}"),
    }
}
