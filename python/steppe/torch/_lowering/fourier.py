"""Fourier transforms, one dimension at a time."""

import math

from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import DType, Tensor


def _transform(x: Tensor, dimension: int, kind: str, length: int, dtype: DType, size: int) -> Tensor:
    rows = x.movedim(dimension, -1)
    result = x.writer.op("fft", [rows], dtype, rows.with_size(-1, size), fft_type=kind, fft_length=[length])
    return result.movedim(-1, dimension)


def _complex(x: Tensor, dimensions: list[int], is_forward: bool) -> Tensor:
    for d in dimensions:
        x = _transform(x, d, "FFT" if is_forward else "IFFT", x.shape[d], x.dtype, x.shape[d])
    return x


def _normalized(x: Tensor, lengths: list[int], normalization: int, is_forward: bool) -> Tensor:
    """PyTorch divides by the count to the power of half `normalization`. Steppe's inverse has divided by it once."""
    factor = math.pow(math.prod(lengths), int(not is_forward) - normalization / 2)
    if factor == 1:
        return x
    return (x.part("real") * factor).with_imaginary(x.part("imag") * factor) if x.dtype.is_complex else x * factor


@lowers("_fft_c2c", takes_complex=True)
def _c2c(_: Call, x: Tensor, dimensions: list[int], normalization: int, is_forward: bool) -> Tensor:
    return _normalized(_complex(x, dimensions, is_forward), [x.shape[d] for d in dimensions], normalization, is_forward)


@lowers("_fft_r2c", takes_complex=True)
def _r2c(call: Call, x: Tensor, dimensions: list[int], normalization: int, is_one_sided: bool) -> Tensor:
    if not is_one_sided:
        return _c2c(call, x.to(call.dtype), dimensions, normalization, True)
    *others, last = dimensions
    half = _transform(x, last, "RFFT", x.shape[last], call.dtype, call.shape[last])
    return _normalized(_complex(half, others, True), [x.shape[d] for d in dimensions], normalization, True)


@lowers("_fft_c2r", takes_complex=True)
def _c2r(call: Call, x: Tensor, dimensions: list[int], normalization: int, length: int) -> Tensor:
    *others, last = dimensions
    half = _complex(x.narrow(last, 0, length // 2 + 1), others, False)
    result = _transform(half, last, "IRFFT", length, call.dtype, length)
    return _normalized(result, [call.shape[d] for d in dimensions], normalization, False)
