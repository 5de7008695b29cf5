//! One vector interface over AVX-512, AVX2 and plain arrays, and the choice between them at run time.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use crate::cpu::{Engine, InstructionSet};

/// A register of floats.
///
/// # Safety
/// Every method needs a CPU that has the type's instructions; `load` and `store` also need `LANES` floats at the address.
pub trait Vector: Copy {
    const LANES: usize;
    /// How many vectors wide a block of sums can be and still fit the registers.
    const ACROSS: usize;

    unsafe fn splat(value: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Keeps NaN, so that a broken input cannot pass for zero.
    unsafe fn relu(self) -> Self;
}

#[cfg(target_arch = "x86_64")]
macro_rules! x86_vector {
    ($type:ty, $lanes:literal, $across:literal, $splat:ident, $load:ident, $store:ident,
     $add:ident, $sub:ident, $mul:ident, $mul_add:ident, $max:ident) => {
        impl Vector for $type {
            const LANES: usize = $lanes;
            const ACROSS: usize = $across;

            #[inline(always)]
            unsafe fn splat(value: f32) -> Self {
                unsafe { $splat(value) }
            }
            #[inline(always)]
            unsafe fn load(from: *const f32) -> Self {
                unsafe { $load(from) }
            }
            #[inline(always)]
            unsafe fn store(self, to: *mut f32) {
                unsafe { $store(to, self) }
            }
            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                unsafe { $add(self, other) }
            }
            #[inline(always)]
            unsafe fn sub(self, other: Self) -> Self {
                unsafe { $sub(self, other) }
            }
            #[inline(always)]
            unsafe fn mul(self, other: Self) -> Self {
                unsafe { $mul(self, other) }
            }
            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
                unsafe { $mul_add(self, factor, addend) }
            }
            #[inline(always)]
            unsafe fn relu(self) -> Self {
                unsafe { $max($splat(0.0), self) }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
x86_vector! {
    __m512, 16, 4, _mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps,
    _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_fmadd_ps, _mm512_max_ps
}

#[cfg(target_arch = "x86_64")]
x86_vector! {
    __m256, 8, 2, _mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps,
    _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_fmadd_ps, _mm256_max_ps
}

/// The compiler turns each of these into one 128-bit instruction.
impl Vector for [f32; 4] {
    const LANES: usize = 4;
    const ACROSS: usize = if cfg!(target_arch = "aarch64") { 4 } else { 2 };

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        [value; 4]
    }
    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        unsafe { from.cast::<Self>().read() }
    }
    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        unsafe { to.cast::<Self>().write(self) }
    }
    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        each_lane(|lane| self[lane] + other[lane])
    }
    #[inline(always)]
    unsafe fn sub(self, other: Self) -> Self {
        each_lane(|lane| self[lane] - other[lane])
    }
    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        each_lane(|lane| self[lane] * other[lane])
    }
    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Where the target has no fused instruction, `mul_add` is a slow library call.
        if cfg!(target_arch = "aarch64") {
            each_lane(|lane| self[lane].mul_add(factor[lane], addend[lane]))
        } else {
            each_lane(|lane| self[lane] * factor[lane] + addend[lane])
        }
    }
    #[inline(always)]
    unsafe fn relu(self) -> Self {
        each_lane(|lane| if self[lane] < 0.0 { 0.0 } else { self[lane] })
    }
}

#[inline(always)]
fn each_lane(value: impl Fn(usize) -> f32) -> [f32; 4] {
    [value(0), value(1), value(2), value(3)]
}

/// Asks for a cache line to be brought near. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 CPU has it.
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
pub fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
pub fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Evaluates an expression with the type `$vector` set to the engine's, compiled for its instructions. Whatever it
/// calls must be `#[inline(always)]` to be compiled likewise. It is used inside `unsafe`.
macro_rules! dispatch {
    ($engine:expr, $vector:ident => $work:expr) => {
        match $engine.instructions() {
            #[cfg(target_arch = "x86_64")]
            $crate::InstructionSet::Avx512 => {
                type $vector = std::arch::x86_64::__m512;
                $crate::cpu::kernels::simd::with_avx512(
                    #[inline(always)]
                    || $work,
                )
            }
            #[cfg(target_arch = "x86_64")]
            $crate::InstructionSet::Avx2 => {
                type $vector = std::arch::x86_64::__m256;
                $crate::cpu::kernels::simd::with_avx2(
                    #[inline(always)]
                    || $work,
                )
            }
            _ => {
                type $vector = [f32; 4];
                $work
            }
        }
    };
}
pub(super) use dispatch;

/// Lets the compiler vectorise plain loops with the engine's instructions. Mark the closure `#[inline(always)]`.
pub fn vectorised<T>(engine: &Engine, work: impl FnOnce() -> T) -> T {
    match engine.instructions() {
        // SAFETY: an engine is made only with instructions that the CPU has.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 => unsafe { with_avx512(work) },
        // SAFETY: likewise.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 => unsafe { with_avx2(work) },
        _ => work(),
    }
}
