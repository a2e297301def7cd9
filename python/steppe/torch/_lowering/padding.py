"""Padding with a constant, by reflection and by repeating the edge."""

from collections.abc import Iterator

from steppe.torch._lowering.gathers import gather
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._lowering.whole_numbers import fitting
from steppe.torch._tensor import Operand, Tensor


def _sides(x: Tensor, amounts: list[int]) -> Iterator[tuple[int, int, int]]:
    """Each dimension with its amounts, from the outermost."""
    for pair in reversed(range(len(amounts) // 2)):
        yield x.rank - 1 - pair, amounts[2 * pair], amounts[2 * pair + 1]


@lowers("constant_pad_nd", takes_complex=True, takes_scalars=True)
def _constant_pad(call: Call, x: Tensor, amounts: list[int], value: Operand) -> Tensor:
    value = fitting(call, value)
    for dimension, low, high in _sides(x, amounts):
        x = x.pad(dimension, low, high, value)
    return x


def _edge_pad(kind: str, reflects: bool) -> None:
    @lowers(" ".join(f"{kind}_pad{rank}d" for rank in (1, 2, 3)), takes_complex=True)
    def forward(call: Call, x: Tensor, amounts: list[int]) -> Tensor:
        spatial = call.shape[x.rank - len(amounts) // 2 :]
        indices = {}
        for dimension, low, _ in _sides(x, amounts):
            last = x.shape[dimension] - 1
            place = call.writer.iota(spatial, dimension - x.rank) - low
            indices[dimension] = last - (last - place.abs()).abs() if reflects else place.clamp(0, last)
        return gather(x, indices)

    @lowers(" ".join(f"{kind}_pad{rank}d_backward" for rank in (1, 2, 3)), takes_complex=True)
    def backward(_: Call, grad: Tensor, x: Tensor, amounts: list[int]) -> Tensor:
        grad = grad.widen()
        for dimension, low, high in _sides(x, amounts):
            size = x.shape[dimension]
            # What negative amounts cut off comes back as zeros.
            whole = grad.pad(dimension, max(-low, 0), max(-high, 0))
            low, high = max(low, 0), max(high, 0)
            grad = whole.narrow(dimension, low, size)
            for start, count, is_low in ((0, low, True), (low + size, high, False)):
                if count > 0:
                    edge = whole.narrow(dimension, start, count)
                    edge = edge.flip([dimension]) if reflects else edge.sum([dimension], keepdim=True)
                    room = (int(reflects), size - edge.shape[dimension] - reflects)
                    grad += edge.pad(dimension, *(room if is_low else room[::-1]))
        return grad


_edge_pad("reflection", True)
_edge_pad("replication", False)
