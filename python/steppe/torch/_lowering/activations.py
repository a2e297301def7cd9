"""The common activations and their gradients, which would cost more to trace in parts than to compile."""

import math

from steppe.torch._lowering.pointwise import Rounding, pointwise
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._lowering.whole_numbers import fitting, lower_bound, upper_bound
from steppe.torch._tensor import Operand, Tensor, rounded

_GELU_SLOPE = math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715

pointwise("relu")(lambda x: x.maximum(0))
pointwise("hardtanh", limits=[lower_bound, upper_bound])(Tensor.clamp)
pointwise("hardtanh_backward", 2)(lambda grad, x, low, high: ((x <= low) | (x >= high)).where(0, grad))
pointwise("threshold", limits=[fitting, fitting])(lambda x, threshold, value: (x <= threshold).where(value, x))
pointwise("threshold_backward", 2)(lambda grad, x, threshold: (x <= threshold).where(0, grad))
pointwise("leaky_relu")(lambda x, slope: (x > 0).where(x, x * slope))
pointwise("leaky_relu_backward", 2)(lambda grad, x, slope, _: (x > 0).where(grad, grad * slope))
pointwise("hardshrink_backward softshrink_backward", 2, Rounding.ALL)(
    lambda grad, x, edge: (x.abs() <= edge).where(0, grad)
)
pointwise("sigmoid_backward", 2)(lambda grad, y: grad * (1 - y) * y)
pointwise("tanh_backward", 2)(lambda grad, y: grad * (1 - y * y))
pointwise("silu")(lambda x: x * x.apply("logistic"))
pointwise("mish")(lambda x: x * _softplus(x).apply("tanh"))


def _softplus(x: Tensor) -> Tensor:
    return x.exp().apply("log_plus_one")


@pointwise("mish_backward", 2)
def _mish_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate = _softplus(x).apply("tanh")
    return grad * (gate + x * x.apply("logistic") * (1 - gate * gate))


@pointwise("silu_backward", 2)
def _silu_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate = x.apply("logistic")
    return grad * gate * (1 + x * (1 - gate))


@lowers("logit")
def _logit(call: Call, x: Tensor, eps: float | None) -> Tensor:
    """Eager rounds each step, so a small `eps` does not keep a narrow 1 from giving infinity."""
    x = rounded(x, call.dtype)
    if eps is not None and eps >= 0:
        low = rounded(eps, call.dtype)
        high = rounded(1 - low, call.dtype)
        x = (x < low).where(low, (x > high).where(high, x))
    odds: Tensor = rounded(x / rounded(1 - x, call.dtype), call.dtype)
    return odds.log()


def _gelu_gate(x: Tensor, approximate: str) -> Tensor:
    """Between -1 and 1."""
    if approximate == "tanh":
        return (_GELU_SLOPE * (x + _GELU_CUBIC * (x * x * x))).apply("tanh")
    return (x * math.sqrt(0.5)).apply("chlo.erf")


@pointwise("gelu")
def _gelu(x: Tensor, approximate: str) -> Tensor:
    return 0.5 * x * (1 + _gelu_gate(x, approximate))


@pointwise("gelu_backward", 2)
def _gelu_backward(grad: Tensor, x: Tensor, approximate: str) -> Tensor:
    gate = _gelu_gate(x, approximate)
    if approximate == "tanh":
        slope = (1 - gate * gate) * (_GELU_SLOPE * (1 + 3 * _GELU_CUBIC * (x * x)))
    else:
        slope = (-0.5 * (x * x)).exp() * _GELU_SLOPE
    return grad * (0.5 * (1 + gate + x * slope))


@pointwise("native_dropout_backward", 2, Rounding.ALL_ON_CPU)
def _dropout_backward(grad: Tensor, mask: Tensor, scale: Operand) -> Tensor:
    """The CPU's `dropout` keeps its scale in a tensor of the input's type."""
    return grad * mask * scale
