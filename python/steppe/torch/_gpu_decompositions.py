"""Ops that only tensors on GPUs trace to, in terms of those that the CPU has too."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from steppe.torch._tensor import widened

aten = torch.ops.aten

# cuDNN samples only bilinearly, with zeros outside and the corners aligned.
_CUDNN_SAMPLING = (0, 0, True)


def _convolution(x: Any, weight: Any, padding: Any, strides: Any, dilations: Any, groups: int, *_: Any) -> Any:
    return aten.convolution(x, weight, None, strides, padding, dilations, False, [0] * len(strides), groups)


def _transposed_convolution(x: Any, weight: Any, padding: Any, output_padding: Any, *rest: Any) -> Any:
    strides, dilations, groups = rest[:3]
    return aten.convolution(x, weight, None, strides, padding, dilations, True, output_padding, groups)


def _wide(x: Any) -> Any:
    return x.to(widened(x.dtype))


def _biased(gates: Any, bias: Any) -> Any:
    return _wide(gates) if bias is None else _wide(gates) + bias


def _lstm_cell(of_input: Any, of_hidden: Any, cell: Any, input_bias: Any = None, hidden_bias: Any = None) -> Any:
    """The last result has the activated gates, for the backward pass."""
    gates = (_biased(of_input, input_bias) + _biased(of_hidden, hidden_bias)).chunk(4, 1)
    admit, keep, new, emit = gates[0].sigmoid(), gates[1].sigmoid(), gates[2].tanh(), gates[3].sigmoid()
    next_cell = keep * cell + admit * new
    return tuple(x.to(cell.dtype) for x in (emit * next_cell.tanh(), next_cell, torch.cat([admit, keep, new, emit], 1)))


def _lstm_cell_backward(of_hidden: Any, of_cell: Any, cell: Any, next_cell: Any, gates: Any, has_bias: bool) -> Any:
    if of_hidden is None and of_cell is None:
        return None, None, None
    of_hidden, of_cell = (0 if grad is None else _wide(grad) for grad in (of_hidden, of_cell))
    admit, keep, new, emit = _wide(gates).chunk(4, 1)
    squashed = _wide(next_cell).tanh()
    of_cell = of_cell + aten.tanh_backward(of_hidden * emit, squashed)
    pieces = [
        aten.sigmoid_backward(of_cell * new, admit),
        aten.sigmoid_backward(of_cell * cell, keep),
        aten.tanh_backward(of_cell * admit, new),
        aten.sigmoid_backward(of_hidden * squashed, emit),
    ]
    of_gates = torch.cat(pieces, 1).to(gates.dtype)
    return of_gates, (of_cell * keep).to(cell.dtype), of_gates.sum(0) if has_bias else None


def _gru_cell(of_input: Any, of_hidden: Any, hidden: Any, input_bias: Any = None, hidden_bias: Any = None) -> Any:
    """The last result has five pieces for the backward pass."""
    given, recalled = _biased(of_input, input_bias).chunk(3, 1), _biased(of_hidden, hidden_bias).chunk(3, 1)
    reset, keep = ((given[i] + recalled[i]).sigmoid() for i in (0, 1))
    new = (given[2] + reset * recalled[2]).tanh()
    saved = torch.cat([reset, keep, new, _wide(hidden), recalled[2]], 1)
    return (new + keep * (hidden - new)).to(hidden.dtype), saved.to(hidden.dtype)


def _gru_cell_backward(grad: Any, saved: Any, has_bias: bool) -> Any:
    reset, keep, new, hidden, recalled = _wide(saved).chunk(5, 1)
    of_new = aten.tanh_backward(grad * (1 - keep), new)
    shared = [aten.sigmoid_backward(of_new * recalled, reset), aten.sigmoid_backward(grad * (hidden - new), keep)]
    of_gates = [torch.cat([*shared, last], 1).to(grad.dtype) for last in (of_new, of_new * reset)]
    return *of_gates, (grad * keep).to(grad.dtype), *(x.sum(0) if has_bias else None for x in of_gates)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.cudnn_convolution.default: _convolution,
    aten.cudnn_convolution_transpose.default: _transposed_convolution,
    aten.cudnn_grid_sampler.default: lambda x, grid: aten.grid_sampler_2d(x, grid, *_CUDNN_SAMPLING),
    aten.cudnn_grid_sampler_backward.default: lambda x, grid, grad: aten.grid_sampler_2d_backward(
        grad, x, grid, *_CUDNN_SAMPLING, [True, True]
    ),
    aten._masked_scale.default: lambda x, mask, scale: x * mask * scale,
    aten._thnn_fused_lstm_cell.default: _lstm_cell,
    aten._thnn_fused_lstm_cell_backward_impl.default: _lstm_cell_backward,
    aten._thnn_fused_gru_cell.default: _gru_cell,
    aten._thnn_fused_gru_cell_backward.default: _gru_cell_backward,
}

# PyTorch has no shapes for these, so tracing would run cuDNN, and leave sizes that vary to eager.
_LIBRARY = torch.library.Library("aten", "FRAGMENT")
for _op in (aten.cudnn_grid_sampler.default, aten.cudnn_grid_sampler_backward.default):
    with contextlib.suppress(RuntimeError):  # a release that has them
        _LIBRARY.impl(_op, DECOMPOSITIONS[_op], "Meta")
