"""The ops that are written in terms of others while they are traced."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from steppe.torch import _gpu_attention, _gpu_decompositions, _private
from steppe.torch._tensor import rounded, widened

aten = torch.ops.aten

_MOST_SORTS = 16
# Not PyTorch's whole table, which splits ops that are better lowered whole and makes tracing slower.
_FROM_PYTORCH = """
    _addmm_activation _chunk_cat _euclidean_dist _fused_rms_norm _fused_rms_norm_backward _prelu_kernel
    _prelu_kernel_backward _trilinear _unsafe_masked_index _unsafe_masked_index_put_accumulate _weight_norm_interface
    addr affine_grid_generator alias_copy aminmax as_strided_copy binary_cross_entropy_backward
    binary_cross_entropy_with_logits block_diag celu channel_shuffle col2im count_nonzero cudnn_batch_norm_backward
    deg2rad diag_embed diagonal_backward diagonal_copy dist elu elu_backward expand_copy eye glu glu_backward
    hann_window hardshrink hardsigmoid hardsigmoid_backward hardswish hardswish_backward heaviside huber_loss
    huber_loss_backward im2col isin isneginf isposinf ldexp linalg_cross linspace log_sigmoid_backward
    log_sigmoid_forward logaddexp logaddexp2 logit_backward logspace logsumexp mse_loss mse_loss_backward mvlgamma
    nan_to_num narrow_copy norm permute_copy pixel_shuffle pixel_unshuffle rad2deg renorm rot90
    rrelu_with_noise_backward sinc smooth_l1_loss smooth_l1_loss_backward soft_margin_loss soft_margin_loss_backward
    softplus softplus_backward softshrink special_entr special_xlog1py split_with_sizes_copy squeeze_copy t_copy trace
    transpose_copy unbind_copy unfold_copy unsqueeze_copy view_copy xlogy
"""
# Eager rounds the single numbers that these take to the type of their tensors.
_ROUNDING = "addr huber_loss_backward logaddexp logaddexp2 special_xlog1py xlogy"


def _with_rounded_numbers(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    def decompose(*arguments: Any, **keywords: Any) -> Any:
        types = {x.dtype for x in arguments if isinstance(x, torch.Tensor) and x.dim() > 0}
        if len(types) != 1 or widened(dtype := types.pop()) == dtype:
            return decomposition(*arguments, **keywords)

        def number(x: Any) -> Any:
            if isinstance(x, float | torch.SymFloat):
                return rounded(float(x), dtype)
            return x.to(dtype) if isinstance(x, torch.Tensor) else x

        return decomposition(*map(number, arguments), **{name: number(x) for name, x in keywords.items()})

    return decompose


def _dropout(x: Any, p: float, train: bool | None) -> tuple[Any, Any]:
    """Draws what eager draws, but needs only the shape of `x` for it, so the draw does not cut the graph in two."""
    if train is False or p == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    if p == 1:
        return x * 0, torch.zeros_like(x, dtype=torch.bool)
    kept = torch.bernoulli(torch.empty_like(x, dtype=torch.bool), 1 - p)
    # Only the CPU rounds the scale to the tensor's type.
    scales = kept.to(x.dtype if x.device.type == "cpu" else widened(x.dtype)) / (1 - p)
    return (x * scales).to(x.dtype), kept


def _fused_dropout(x: Any, kept_share: float, generator: Any = None) -> Any:
    if generator is not None:
        return NotImplemented
    result, kept = _dropout(x, 1 - kept_share, True)
    return result, kept.to(torch.uint8)


def _unique(x: Any, _is_sorted: bool = True, has_inverse: bool = False, has_counts: bool = False) -> Any:
    values, order = x.flatten().sort(stable=True)
    values, inverse, counts = aten.unique_consecutive(values, has_inverse, has_counts)
    return values, inverse.scatter(0, order, inverse).view(x.shape) if has_inverse else inverse, counts


def _unique_slices(x: Any, dimension: int, *_: Any) -> Any:
    """One stable sort for each element of a slice, so only for small ones, such as the edges of a graph."""
    rows = x.movedim(dimension, 0)
    width = math.prod(rows.shape[1:])
    if not isinstance(width, int) or not 0 < width <= _MOST_SORTS:
        return NotImplemented
    order = torch.arange(rows.shape[0], device=x.device)
    for column in reversed(rows.reshape(rows.shape[0], width).unbind(1)):
        order = order[column[order].sort(stable=True).indices]
    values, inverse, counts = aten.unique_consecutive(rows[order], True, True, 0)
    return values.movedim(0, dimension), inverse.scatter(0, order, inverse), counts


def _with_narrow_powers(logspace: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch's `logspace` takes its powers in float64, and its kernels for GPUs do not."""

    def decompose(start: Any, end: Any, steps: int, base: float = 10.0, **options: Any) -> Any:
        dtype = options.get("dtype") or torch.get_default_dtype()
        if torch.device(options.get("device") or "cpu").type == "cpu" or widened(dtype) != torch.float32:
            return logspace(start, end, steps, base, **options)
        return torch.pow(base, torch.linspace(start, end, steps, dtype=torch.float32, device=options["device"])).to(
            dtype
        )

    return decompose


@functools.cache
def decompositions() -> dict[Any, Any]:
    table = _private.torch_decompositions(_FROM_PYTORCH.split())
    table |= {op: _with_rounded_numbers(table[op]) for op in _private.torch_decompositions(_ROUNDING.split())}
    own = {
        aten.native_dropout.default: _dropout,
        aten._fused_dropout.default: _fused_dropout,
        aten.logspace.default: _with_narrow_powers(table[aten.logspace.default]),
        aten._unique.default: lambda *arguments: _unique(*arguments)[:2],
        aten._unique2.default: _unique,
        aten.unique_dim.default: _unique_slices,
    }
    return table | own | _gpu_attention.DECOMPOSITIONS | _gpu_decompositions.DECOMPOSITIONS
