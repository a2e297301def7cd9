"""The loops of recurrent layers and of their gradients. `_recurrent_layers.py` defines the two ops."""

from collections.abc import Sequence

from steppe.torch._lowering.products import contract
from steppe.torch._lowering.registry import Call, lowers
from steppe.torch._tensor import Tensor, concatenate


def _split(x: Tensor, count: int) -> list[Tensor]:
    width = x.shape[-1] // count
    return [x.narrow(-1, i * width, width) for i in range(count)]


def _times(x: Tensor, weight: Tensor, dimension: int) -> Tensor:
    return contract(x.to(weight.dtype), weight, [1], [dimension])


def _sigmoid(x: Tensor) -> Tensor:
    return x.apply("logistic")


def _tanh(x: Tensor) -> Tensor:
    return x.apply("tanh")


def _forward(kind: str, drive: Tensor, product: Tensor, state: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The next state and cell, and the gates."""
    if kind == "lstm":
        write, keep, new, show = _split(drive + product, 4)
        write, keep, new, show = _sigmoid(write), _sigmoid(keep), _tanh(new), _sigmoid(show)
        cell = keep * cell + write * new
        return show * _tanh(cell), cell, concatenate([write, keep, new, show], 1)
    if kind == "gru":
        drives, products = _split(drive, 3), _split(product, 3)
        reset, keep = (_sigmoid(drives[i] + products[i]) for i in range(2))
        new = _tanh(drives[2] + reset * products[2])
        return (state - new) * keep + new, cell, concatenate([reset, keep, new, products[2]], 1)
    state = _tanh(drive + product) if kind == "rnn_tanh" else (drive + product).maximum(0)
    return state, cell, state


@lowers("steppe::recurrence")
def _recurrence(
    call: Call,
    kind: str,
    drive: Tensor,
    first: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    first_cell: Tensor | None,
    projection: Tensor | None,
) -> list[Tensor | None]:
    first_cell = first if first_cell is None else first_cell
    saves_cells = kind == "lstm" and 2 in call.used

    def step(turn: Tensor, state: Tensor, cell: Tensor) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        product = _times(state, weight, 1)
        product = product if bias is None else product + bias
        state, cell, gates = _forward(kind, drive.row(turn).widen(), product, state.widen(), cell.widen())
        state = state if projection is None else _times(state, projection, 1)
        carried = state.to(first.dtype), cell.to(first_cell.dtype)
        return carried, [*carried[: 1 + saves_cells], *[gates.to(drive.dtype)] * (3 in call.used)]

    (_, cell), (states, *saved) = call.writer.scan(drive.shape[0], [first, first_cell], step)
    cells = call.writer.full(call.layouts[2].shape, 0, cell.dtype)
    if saves_cells:
        cells = concatenate([first_cell.reshape((1, *cell.shape)), saved[0]], 0)
    return [states, cell, cells, saved[-1] if 3 in call.used else None]


@lowers("steppe::recurrence_backward")
def _recurrence_backward(
    call: Call,
    kind: str,
    of_states: Tensor,
    of_last_cell: Tensor,
    earlier: Tensor,
    weight: Tensor,
    projection: Tensor | None,
    cells: Tensor,
    all_gates: Tensor,
) -> list[Tensor | None]:
    def step(turn: Tensor, of_state: Tensor, of_cell: Tensor) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        total = of_state + of_states.row(turn)
        gates = all_gates.row(turn).widen()
        if kind == "lstm":
            write, keep, new, show = _split(gates, 4)
            of_shown = total if projection is None else _times(total, projection, 0)
            squashed = _tanh(cells.row(turn + 1).widen())
            of_cell += of_shown * show * (1 - squashed * squashed)
            parts = [
                of_cell * new * write * (1 - write),
                of_cell * cells.row(turn) * keep * (1 - keep),
                of_cell * write * (1 - new * new),
                of_shown * squashed * show * (1 - show),
            ]
            of_drive = of_product = concatenate(parts, 1)
            of_cell *= keep
        elif kind == "gru":
            reset, keep, new, product = _split(gates, 4)
            of_new = total * (1 - keep) * (1 - new * new)
            parts = [of_new * product * reset * (1 - reset), total * (-new + earlier.row(turn)) * keep * (1 - keep)]
            of_drive, of_product = (concatenate([*parts, last], 1) for last in (of_new, of_new * reset))
        else:
            of_drive = of_product = total * (1 - gates * gates) if kind == "rnn_tanh" else (gates <= 0).where(0, total)
        of_state = _times(of_product, weight, 0)
        rows = [x.to(call.layouts[i].dtype) for i, x in enumerate((of_drive, of_product, total)) if i in call.used]
        return [of_state + total * keep if kind == "gru" else of_state, of_cell], rows

    start = [call.writer.full(of_states.shape[1:], 0, of_states.dtype).widen(), of_last_cell.widen()]
    last, stacked = call.writer.scan(of_states.shape[0], start, step, is_reversed=True)
    return [*(stacked.pop(0) if i in call.used else None for i in range(3)), *last]
