// Runs kernels.cu on a CPU. A block's 256 threads are fibres that take turns at each barrier.
// Compile it with one of -DF32, -DF16 and -DBF16.
#include <cmath>
#include <cstring>
#include <functional>
#include <ucontext.h>

#define EMULATED
#define __device__ static
#define __global__
#define __shared__ static
static struct Index { unsigned x; } threadIdx, blockIdx, gridDim, blockDim = {256};
struct float4 { float x, y, z, w; };
struct uint4 { unsigned x, y, z, w; };
static float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

template <class To, class From>
static To reinterpret(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}
static float __uint_as_float(unsigned bits) { return reinterpret<float>(bits); }

// These stand in for a GPU's instructions, which round to the nearest even value.
static float f16_to_f32(unsigned short x) { return reinterpret<_Float16>(x); }
static unsigned short f32_to_f16(float x) { return reinterpret<unsigned short>((_Float16)x); }
static unsigned short f32_to_bf16(float x) {
    unsigned bits = reinterpret<unsigned>(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static ucontext_t scheduler, fibres[256];
static bool finished[256], has_barriers;
static std::function<void()> kernel;
static void __syncthreads() {
    has_barriers = true;
    swapcontext(&fibres[threadIdx.x], &scheduler);
}
static float __shfl_down_sync(unsigned, float value, unsigned by) {
    static float offered[256];
    offered[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x % 32 + by < 32) value = offered[threadIdx.x + by];
    __syncthreads();
    return value;
}
static float __shfl_xor_sync(unsigned, float value, unsigned mask) {
    static float offered[256];
    offered[threadIdx.x] = value;
    __syncthreads();
    value = offered[threadIdx.x ^ mask];
    __syncthreads();
    return value;
}

#include "../../src/cuda/kernels.cu"

static void run_block_as_fibres() {
    static char stacks[256][1 << 16];
    for (int thread = 0; thread < 256; thread++) {
        getcontext(&fibres[thread]);
        fibres[thread].uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
        fibres[thread].uc_link = &scheduler;
        makecontext(&fibres[thread], [] { kernel(); finished[threadIdx.x] = true; }, 0);
        finished[thread] = false;
    }
    for (bool running = true; running;) {
        running = false;
        for (threadIdx.x = 0; threadIdx.x < 256; threadIdx.x++) {
            if (finished[threadIdx.x]) continue;
            running = true;
            swapcontext(&scheduler, &fibres[threadIdx.x]);
        }
    }
}

// Whole numbers and floats are passed in separate registers, so one signature calls every kernel.
typedef void AnyKernel(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, float, float, float, float, float, float);

extern "C" void launch(AnyKernel* function, unsigned blocks, const u64* w, const float* f) {
    kernel = [=] {
        function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], f[0], f[1], f[2], f[3], f[4], f[5]);
    };
    gridDim.x = blocks;
    has_barriers = false;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        // Fibres are slow, and the first block shows whether a kernel needs them.
        if (blockIdx.x == 0 || has_barriers) run_block_as_fibres();
        else for (threadIdx.x = 0; threadIdx.x < 256; threadIdx.x++) kernel();
    }
}
