//! The settings that say where a network runs, by what route and in what precision.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use candle_core::DType;
use serde::{Deserialize, Serialize};

/// The CPU, or one GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Processor {
    Cpu,
    Gpu(usize),
}

impl fmt::Display for Processor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => out.write_str("cpu"),
            Self::Gpu(index) => write!(out, "cuda:{index}"),
        }
    }
}

/// Devices as a user names them: `auto`, `cpu`, `cuda:N`, `cuda:N,M` or `cuda:all`.
#[derive(Clone, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum DeviceChoice {
    /// The first GPU if there is one, or else the CPU.
    #[default]
    Auto,
    Cpu,
    /// One or more.
    Gpus(Vec<usize>),
    AllGpus,
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Gpus(vec![0])),
            "cuda:all" => Ok(Self::AllGpus),
            _ => {
                let index = |index: &str| index.trim().parse::<u16>().ok().map(usize::from);
                let indices =
                    text.strip_prefix("cuda:").and_then(|list| list.split(',').map(index).collect());
                let Some::<Vec<_>>(indices) = indices else {
                    bail!(
                        "unknown device `{text}`: use auto, cpu or cuda:N, or for several GPUs cuda:0,1 or cuda:all"
                    )
                };
                ensure!(
                    HashSet::<&usize>::from_iter(&indices).len() == indices.len(),
                    "`{text}` names a GPU twice"
                );
                Ok(Self::Gpus(indices))
            }
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => formatter.write_str("auto"),
            Self::Cpu => formatter.write_str("cpu"),
            Self::Gpus(indices) => {
                write!(
                    formatter,
                    "cuda:{}",
                    indices.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
                )
            }
            Self::AllGpus => formatter.write_str("cuda:all"),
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

/// The number format of activations. Half precision is for GPUs.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    F16,
    Bf16,
}

impl Precision {
    pub const ALL: [Self; 3] = [Self::F32, Self::F16, Self::Bf16];

    /// What training uses when this is asked for: gradients underflow in f16.
    pub fn for_training(self) -> Self {
        if self == Self::F16 { Self::F32 } else { self }
    }

    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F16 => DType::F16,
            Self::Bf16 => DType::BF16,
        }
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "f32" => Ok(Self::F32),
            "f16" => Ok(Self::F16),
            "bf16" => Ok(Self::Bf16),
            _ => bail!("unknown precision `{text}`: use f32, f16 or bf16"),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.dtype().as_str())
    }
}

/// Which implementation computes a network.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// This crate's kernels: SIMD on a CPU, and CUDA beside cuDNN on a GPU.
    Tuned,
    /// candle's stock operations.
    Plain,
    /// Not a choice: it goes with an ONNX model.
    #[serde(skip_deserializing)]
    Onnx,
}

impl FromStr for Route {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "tuned" => Ok(Self::Tuned),
            "plain" => Ok(Self::Plain),
            _ => bail!("unknown route `{text}`: use tuned or plain"),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Tuned => "tuned",
            Self::Plain => "plain",
            Self::Onnx => "onnx",
        })
    }
}
