//! The vector instructions that a CPU has.

use std::fmt;

/// The instructions that the tuned route uses.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum InstructionSet {
    Avx512,
    /// With FMA.
    Avx2,
    /// Whatever the compiler's target always has: NEON on 64-bit Arm, SSE2 on x86-64.
    Portable,
}

impl InstructionSet {
    /// Those that this CPU has, fastest first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let (avx512, avx2) = (
            is_x86_feature_detected!("avx512f"),
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
        );
        #[cfg(not(target_arch = "x86_64"))]
        let (avx512, avx2) = (false, false);
        let all = [(Self::Avx512, avx512), (Self::Avx2, avx2), (Self::Portable, true)];
        all.into_iter().filter_map(|(set, present)| present.then_some(set)).collect()
    }

    /// The fastest that this CPU has.
    pub fn best() -> Self {
        Self::available()[0]
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Avx512 => "AVX-512",
            Self::Avx2 => "AVX2",
            Self::Portable if cfg!(target_arch = "aarch64") => "NEON",
            Self::Portable => "portable",
        })
    }
}
