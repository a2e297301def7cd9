"""Finds where a traced graph updates its inputs, so that an error stops the updates that eager would not reach.

Tracing has made each update an op that gives a new tensor, in its place among the others, and has put one copy into
each input at the end.
"""

from collections.abc import Iterable, Sequence

from steppe.torch._nodes import Node, called_name, title_of
from steppe.torch._stages import Kind, Stages

# These put an updated view back into its base.
_OF_VIEWS = {"as_strided_scatter", "diagonal_scatter", "select_scatter", "slice_scatter"}
_ASSIGNMENTS = {
    *("copy", "fill", "index_add", "index_copy", "index_fill", "index_put", "index_reduce", "masked_fill"),
    *("put", "scatter", "scatter_add", "scatter_reduce", *_OF_VIEWS),
}


def in_eager_order(nodes: Iterable[Node], stages: Stages) -> list[Node]:
    """Each copy into an input follows the op that gave its value."""
    positions = stages.positions

    def moment(node: Node) -> tuple[int, int]:
        is_late = stages.kinds[node] is Kind.MUTATION and node.args[1].op == "call_function"
        return positions[node.args[1] if is_late else node], positions[node]

    return sorted(nodes, key=moment)


def find_updates(nodes: Sequence[Node], stages: Stages) -> set[Node]:
    """If each of these gives its first argument after an error, the inputs end as they were at that error."""
    # What an input, or a view of one, holds at some time.
    states = {node.args[0] for node in nodes if stages.kinds[node] is Kind.MUTATION}
    updates = set()
    for node in nodes:
        if not node.args or isinstance(node.args[0], list) or node.args[0] not in states:
            continue
        kind, name = stages.kinds[node], title_of(node).removeprefix("aten.")
        if kind is Kind.VIEW:
            states.add(node)
        elif kind is Kind.MUTATION or _was_in_place(node, name):
            states.add(node)
            is_only_passed_on = (kind is Kind.MUTATION or name in _OF_VIEWS) and node.args[1] in states
            if not is_only_passed_on:
                updates.add(node)
    return updates


def _was_in_place(node: Node, name: str) -> bool:
    called = called_name(node).partition(".")[0]
    return called != name if name in _ASSIGNMENTS else called in (f"{name}_", f"i{name}")
