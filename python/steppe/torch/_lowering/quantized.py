"""Products of bytes, and products whose weights are stored in 8 or 4 bits."""

from typing import Any

import torch

from steppe.torch._lowering.products import contract
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Tensor, concatenate

# The outputs that PyTorch packs together in 4 bits, by its instruction set.
_BLOCKS = {"AVX512": 64, "AVX2": 32}


@lowers("_int_mm")
def _int_mm(_: Call, a: Tensor, b: Tensor) -> Tensor:
    return contract(a.to(torch.int32), b, [1], [0])


@lowers("_weight_int8pack_mm")
def _int8_weights(_: Call, x: Tensor, weights: Tensor, scales: Tensor) -> Tensor:
    return contract(x.widen(), weights, [1], [1]) * scales.widen()


def _has_known_nibbles(_x: Any, packed: Any, *_: Any) -> bool:
    return isinstance(packed.shape[0], int) and torch.backends.cpu.get_cpu_capability() in _BLOCKS


def _levels(packed: Tensor, group: int, block: int, is_whole: bool) -> Tensor:
    """By group, term and output. PyTorch packs blocks of outputs, each term by term. The low nibbles of a term's bytes
    hold the first half of a whole block, and every other output of a last, shorter one."""
    outputs, groups = packed.shape[0], 2 * packed.shape[1] // group
    pairs = packed.to(torch.int32).reshape((outputs // block, groups, group, 1, block // 2))
    pairs, shifts = pairs.aligned_with(packed.writer.iota([2, 1], 0, torch.int32) * 4)
    nibbles = (pairs.apply("shift_right_logical", shifts) & 15).permute([1, 2, 0, *((3, 4) if is_whole else (4, 3))])
    return nibbles.reshape((groups, group, outputs)) - 8


def _grouped_product(x: Tensor, levels: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    groups, group, outputs = levels.shape
    x, scales = x.reshape((x.shape[0], groups, group)), scales.reshape((groups, 1, outputs))
    # Scaling each group's sum in place of each weight pays while those sums are smaller than the weights.
    if x.shape[0] * 8 <= group:
        sums = contract(x.permute([1, 0, 2]), levels, [2], [1], batch=1)
        return (sums * scales).sum([0]) + contract(x.sum([2]), zeros, [1], [0])
    return contract(x, levels.to(x.dtype) * scales + zeros.reshape(scales.shape), [1, 2], [0, 1])


@lowers("_weight_int4pack_mm_for_cpu", when=_has_known_nibbles)
def _int4_weights(_: Call, x: Tensor, packed: Tensor, group: int, scales_and_zeros: Tensor) -> Tensor:
    block, outputs = _BLOCKS[torch.backends.cpu.get_cpu_capability()], packed.shape[0]
    whole = outputs // block * block
    parts = []
    for start, count in ((0, whole), (whole, outputs - whole)):
        if count > 0:
            levels = _levels(packed.narrow(0, start, count), group, min(block, count), count >= block)
            scales, zeros = (scales_and_zeros.widen().narrow(1, start, count).select(2, i) for i in (0, 1))
            parts.append(_grouped_product(x.widen(), levels, scales, zeros))
    return concatenate(parts, 1)
