"""Holds every kernel of kernels.cu to PyTorch, given a folder with emulate.cpp compiled for each type."""

import ctypes
import re
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

SCALE, SHIFT = torch.tensor([0.0171, 0.0175, 0.0174]), torch.tensor([-2.118, -2.036, -1.804])
AFFINE = (*SCALE.tolist(), *SHIFT.tolist())
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
# Sums are f32, so a result in half precision may be off by its one rounding: 2⁻¹¹, or 2⁻⁸.
LIMITS = {torch.float32: 2e-5, torch.float16: 2**-11, torch.bfloat16: 2**-8}


def same(name: str, actual: Tensor, expected: Tensor) -> None:
    assert torch.equal(actual.isnan(), expected.isnan()), f"{name} has NaN in other places"
    error = ((actual.float() - expected).nan_to_num().norm() / expected.nan_to_num().norm()).item()
    assert error < LIMITS[actual.dtype], f"{name} in {actual.dtype} is off by {error:.1e}"


def nchw(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def unwritten(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.full(shape, torch.nan, dtype=dtype)


class Kernels:
    def __init__(self, library: Path, dtype: torch.dtype) -> None:
        self.library, self.dtype, self.launched = ctypes.CDLL(library), dtype, set[str]()

    def launch(
        self, name: str, threads: int, *words: Tensor | int | None, floats: tuple[float, ...] = ()
    ) -> None:
        numbers = [word.data_ptr() if isinstance(word, Tensor) else word or 0 for word in words]
        arguments = (ctypes.c_uint64 * 12)(*numbers), (ctypes.c_float * 6)(*floats)
        self.library.launch(getattr(self.library, name), -(-threads // 256), *arguments)
        self.launched.add(name)

    def output(self, *shape: int) -> Tensor:
        return unwritten(*shape, dtype=self.dtype)

    def random(self, *shape: int, mean: float = 0) -> Tensor:
        return (torch.randn(shape) + mean).to(self.dtype)

    def check_images(self, height: int, width: int) -> None:
        images = torch.randint(0, 256, (2, height, width, 3), dtype=torch.uint8)
        normalised, out = images * SCALE + SHIFT, unwritten(*images.shape)
        self.launch("normalise", images.numel(), out, images, images.numel(), floats=AFFINE)
        same("normalise", out, normalised)
        padded = F.pad(normalised, [0, 1, 3, 3 + width % 2, 3, 3 + height % 2])
        expected = padded.unfold(1, 2, 2).unfold(2, 2, 2).permute(0, 1, 2, 4, 5, 3).flatten(3)
        for name, source in (("fold_bytes", images), ("fold_floats", images.float())):
            out = self.output(*expected.shape)
            self.launch(name, out.numel() // 8, out, source, out.numel() // 8, height, width, floats=AFFINE)
            same(name, out, expected)

    def check_patches(self, height: int, width: int, patch: int, prefix: int) -> None:
        images = torch.randn(2, height, width, 3)
        rows = images.unfold(1, patch, patch).unfold(2, patch, patch).permute(0, 1, 2, 4, 5, 3)
        expected = F.pad(rows.flatten(3).flatten(1, 2), [0, -3 * patch * patch % 8, prefix, 0])
        out = self.output(*expected.shape)
        self.launch("patches", out.numel() // 8, out, images, out.numel() // 8, height, width, patch, prefix)
        same("patches", out, expected)

    def check_add_norm(self, rows: int, width: int) -> None:
        x, branch, out = torch.randn(rows, width) + 3, self.random(rows, width), self.output(rows, width)
        total, gamma, beta = x + branch, torch.randn(width), torch.randn(width)
        self.launch("add_norm", 32 * rows, out, x, branch, gamma, beta, rows, width // 8, floats=(1e-2,))
        same("add_norm's sum", x, total)
        same("add_norm", out, F.layer_norm(total, [width], gamma, beta, 1e-2))

    def check_gelu(self) -> None:
        x = 3 * self.random(40, 64)
        x[3, 5] = torch.nan
        expected = F.gelu(x.float())
        self.launch("gelu", x.numel() // 8, x, x.numel() // 8)
        same("gelu", x, expected)

    def check_transposes(self, rows: int, columns: int) -> None:
        for name, matrix, out in (
            ("transpose_from_f32", torch.randn(rows, columns), self.output(columns, rows)),
            ("transpose_to_f32", self.random(rows, columns), unwritten(columns, rows)),
        ):
            self.launch(name, out.numel() // 8, out, matrix, rows // 8, columns)
            assert torch.equal(out, matrix.T.to(out.dtype)), name

    def check_bias_relu(self, has_residual: bool) -> None:
        x, bias, residual = self.random(301, 24), self.random(24), self.random(301, 24)
        x[7, 3] = torch.nan
        expected = (x.float() + bias.float() + has_residual * residual.float()).relu()
        self.launch("bias_relu", 903, x, bias, residual if has_residual else None, 903, 3)
        same("bias_relu", x, expected)

    def check_pools(self, height: int, width: int) -> None:
        # So few values make many ties.
        x = torch.randint(-2, 3, (2, height, width, 16)).to(self.dtype)
        x[1, 0, 1, 5] = torch.nan
        exact = x.float().clone().requires_grad_()
        expected = F.max_pool2d(nchw(exact), 3, 2, 1).permute(0, 2, 3, 1)
        y, dy, dx = self.output(*expected.shape), self.random(*expected.shape), self.output(*x.shape)
        taps, mean = torch.empty(y.shape, dtype=torch.uint8), unwritten(2, 16)
        self.launch("max_pool", y.numel() // 8, y, taps, x, y.numel() // 8, height, width, 2)
        self.launch("max_pool_gradient", x.numel() // 8, dx, taps, dy, x.numel() // 8, height, width, 2)
        self.launch("mean_pool", 4, mean, x, 4, height * width, 2)
        same("max_pool", y, expected)
        same("max_pool_gradient", dx, torch.autograd.grad(expected, exact, dy.float())[0])
        same("mean_pool", mean, exact.mean((1, 2)))

    def statistics(self, x: Tensor, running: Tensor, blocks: int) -> Tensor:
        pixels, channels = x.shape
        partial, statistics = unwritten(blocks, 2, channels), unwritten(2, channels)
        self.launch("norm_sums", blocks * 256, partial, x, x.numel() // 8, channels // 8)
        self.launch(
            "norm_statistics", 32 * channels, statistics, *running, partial, x, blocks, channels, pixels
        )
        return statistics

    def check_norm(self, pixels: int, channels: int, fused: bool, train: bool) -> None:
        x, residual, dy = (self.random(pixels, channels, mean=mean) for mean in (20, 0, 0))
        gamma, beta = torch.randn(2, channels)
        running = torch.rand(2, channels) + torch.tensor([[20], [1]])
        exact, moved = (
            [part.float().clone().requires_grad_() for part in (x, gamma, beta, residual)],
            running.clone(),
        )
        expected = F.batch_norm(exact[0], *moved, exact[1], exact[2], training=train)
        expected = (expected + exact[3]).relu() if fused else expected

        sizes = x.numel() // 8, channels // 8
        blocks = min(-(-sizes[0] // 1024), 40)
        threads, y = blocks * 256, self.output(*x.shape)
        frozen = torch.stack([running[0], (running[1] + 1e-5).rsqrt()])
        statistics = self.statistics(x, running, blocks) if train else frozen
        self.launch(
            "norm_apply", threads, y, x, residual if fused else None, statistics, gamma, beta, *sizes, fused
        )
        same("norm_apply", y, expected)
        same("the running statistics", running, moved)

        dx, dresidual, (dgamma, dbeta) = self.output(*x.shape), self.output(*x.shape), unwritten(2, channels)
        # PyTorch's own signs, since a value within rounding of zero may fall on either side.
        rectified = expected.detach().sign().to(self.dtype) if fused else None
        partial, forward = unwritten(blocks, 2, channels), (dy, rectified, x, statistics)
        self.launch("norm_gradient_sums", threads, partial, *forward, *sizes)
        self.launch(
            "norm_parameter_gradients", 32 * channels, dgamma, dbeta, partial, statistics, blocks, channels
        )
        outputs = dx, dresidual if fused else None
        self.launch("norm_input_gradient", threads, *outputs, *forward, gamma, dgamma, dbeta, *sizes, train)
        gradients = torch.autograd.grad(expected, exact[: 3 + fused], dy.float())
        for actual, wanted in zip((dx, dgamma, dbeta, dresidual)[: 3 + fused], gradients, strict=True):
            same("a gradient of batch norm", actual, wanted)

    def check_variance_overflow(self) -> None:
        x = self.random(4, 8)
        x[1:, 2] = torch.tensor(1e30).to(self.dtype)
        statistics = self.statistics(x, torch.ones(2, 8), blocks=1)
        assert statistics[1].isnan().tolist() == [channel == 2 for channel in range(8)]

    def check_descend(self, nesterov: bool) -> None:
        weights, velocity = torch.randn(1003), torch.zeros(1003)
        expected = weights.clone().requires_grad_()
        sgd = torch.optim.SGD([expected], 0.1, momentum=0.9, weight_decay=0.05, nesterov=nesterov)
        for _ in range(3):
            expected.grad = torch.randn(1003)
            self.launch(
                "descend", 1003, weights, velocity, expected.grad, 1003, nesterov, floats=(0.1, 0.9, 0.05)
            )
            sgd.step()
        same("descend", weights, expected)


def main(folder: Path) -> None:
    source = (Path(__file__).parents[2] / "src/cuda/kernels.cu").read_text()
    torch.manual_seed(0)
    for name, dtype in TYPES.items():
        kernels = Kernels(folder / f"{name}.so", dtype)
        for sides in ((16, 16), (9, 14), (1, 3)):
            kernels.check_images(*sides)
            kernels.check_pools(*sides)
        kernels.check_patches(30, 45, patch=14, prefix=5)
        kernels.check_patches(8, 12, patch=4, prefix=1)
        kernels.check_add_norm(11, 384)
        kernels.check_add_norm(3, 1280)
        kernels.check_gelu()
        kernels.check_transposes(72, 37)
        kernels.check_norm(6000, 64, fused=True, train=True)
        kernels.check_norm(37, 512, fused=False, train=True)
        kernels.check_norm(9, 2048, fused=True, train=False)
        kernels.check_norm(5, 8, fused=True, train=True)
        kernels.check_variance_overflow()
        for choice in (True, False):
            kernels.check_bias_relu(has_residual=choice)
            kernels.check_descend(nesterov=choice)
        assert kernels.launched == set(re.findall(r"__global__ void (\w+)", source)), "a kernel is unchecked"


if __name__ == "__main__":
    main(Path(sys.argv[1]))
