"""Cuts a training graph into its forward and backward passes, and chooses what the first saves for the second.

The results of convolutions, products and reductions are saved. Normalizations, activations and concatenations of those
are computed again in the backward pass, where they fuse into their readers.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from steppe.torch import _private
from steppe.torch._nodes import ANY_LAYOUT, ONLY_SAVED, Node, is_random, is_view, name_of
from steppe.torch._stages import is_compilable
from steppe.torch._tensor import widened

aten = torch.ops.aten

# Besides the pointwise ops.
_CHEAP = {
    "aten::_native_batch_norm_legit_no_training",
    "aten::_to_copy",
    "aten::cat",
    "aten::constant_pad_nd",
    "aten::hardtanh",
}
_BATCH_NORMS = {"aten::_native_batch_norm_legit_functional", "aten::_native_batch_norm_legit.no_stats"}
_LAYER_NORM = "aten::native_layer_norm"
# These depend on how their operand lies in memory.
_SEE_STRIDES = ("aten::as_strided", "aten::upsample", "aten::_upsample")
_MOST_STEPS = 24
# Computing a value again may read this many times its size, as a dropout does with its mask.
_MOST_READING = 1.3
# A tensor that is at most this share of a value may be saved for its sake.
_SMALL_SHARE = 1 / 8


def choose_saved(graph: Any, parameters: set[Node]) -> None:
    """Afterwards, all that the backward pass of this graph reads of its forward pass is worth saving."""
    _mark_only_saved(graph.nodes)
    _free_layouts(graph.nodes)
    _Recomputer(graph, parameters).run()


def partition(joint: Any, inputs: Sequence[Any], **keywords: Any) -> tuple[Any, Any]:
    """For AOTAutograd."""
    nodes = list(joint.graph.nodes)
    if _private.user_chooses_what_is_saved(nodes):
        _mark_only_saved(nodes)
        _free_layouts(nodes)
        _pin_draws(nodes, but_saved=False)
        # An update that is merged with an equal node would seem to come before the errors between them.
        has_updates = any(node.target is aten.copy_.default for node in nodes)
        return _private.partition_by_min_cut(joint, inputs, merges_equal_nodes=not has_updates, **keywords)
    placeholders = joint.graph.find_nodes(op="placeholder")
    parameters = {placeholders[i] for i in keywords.get("static_lifetime_input_indices") or ()}
    choose_saved(joint.graph, parameters)
    _pin_draws(list(joint.graph.nodes), but_saved=True)
    return _private.partition_in_place(joint, inputs, **keywords)


def _pin_draws(nodes: Sequence[Node], but_saved: bool) -> None:
    """So that each is drawn once, whether or not it is used. The plain partitioner may fail to save a pinned node."""
    # The nodes of a user's own `backward` have no tag.
    end = max(position for position, node in enumerate(nodes) if _private.is_in_forward(node))
    backward = {node for node in nodes[end + 1 :] if node.op != "output"}
    for draw in filter(is_random, nodes):
        is_saved = draw not in backward and not backward.isdisjoint(draw.users)
        if not (is_saved and but_saved):
            _private.pin_to_pass(draw, draw not in backward)


def _mark_only_saved(nodes: Sequence[Node]) -> None:
    """What is no result, and has no result as a view."""
    seen: set[Node] = set()
    for node in reversed(nodes):
        if node.op == "output" or (node in seen and (is_view(node) or node.target is operator.getitem)):
            seen.update(node.all_input_nodes)
        elif node not in seen and _private.is_in_forward(node):
            node.meta[ONLY_SAVED] = True


def _free_layouts(nodes: Sequence[Node]) -> None:
    """No user sees what is only saved. Symbols may be read from strides, so those that vary must stay."""
    for node in nodes:
        value = node.meta.get("val")
        if (
            _private.is_in_forward(node)
            and node.op == "call_function"
            and _bytes_of(value) is not None
            and isinstance(value, torch.Tensor)
            and value.dim() > 2
            and not value.is_complex()
            and all(isinstance(stride, int) for stride in value.stride())
            and not any(user.op == "output" or name_of(user).startswith(_SEE_STRIDES) for user in node.users)
        ):
            node.meta[ANY_LAYOUT] = True


def _bytes_of(value: Any) -> int | None:
    """With the sizes that were traced. None for anything but strided tensors of known sizes."""
    if isinstance(value, list | tuple):
        sizes = [_bytes_of(item) for item in value]
        return None if None in sizes else sum(size or 0 for size in sizes)
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_nested:
        return None
    size: int = value.element_size()
    for extent in map(_private.traced_size, value.shape):
        if extent is None:
            return None
        size *= extent
    return size


def _tensor_inputs(node: Node) -> list[Node]:
    return [source for source in node.all_input_nodes if _bytes_of(source.meta.get("val")) is not None]


def _is_alias(node: Node) -> bool:
    return is_view(node.args[0] if node.target is operator.getitem else node)


@dataclass(frozen=True)
class _Normalization:
    """Gives its output from the statistics that it saves."""

    x: Node
    mean: Node
    factor: Node
    weight: Node | None
    bias: Node | None
    is_by_channel: bool

    @staticmethod
    def of(node: Node) -> "_Normalization | None":
        op = node.args[0] if node.target is operator.getitem and node.args[1] == 0 else None
        if op is None or name_of(op) not in (*_BATCH_NORMS, _LAYER_NORM) or not is_compilable(op):
            return None
        results = {user.args[1]: user for user in op.users if _private.is_in_forward(user)}
        is_by_channel = name_of(op) in _BATCH_NORMS
        weight, bias = op.args[1:3] if is_by_channel else op.args[2:4]
        if 1 not in results or 2 not in results:
            return None
        found = _Normalization(op.args[0], results[1], results[2], weight, bias, is_by_channel)
        wide = widened(node.meta["val"].dtype)
        return found if all(source.meta["val"].dtype == wide for source in found.sources()[1:]) else None

    def sources(self) -> list[Node]:
        return [node for node in (self.x, self.mean, self.factor, self.weight, self.bias) if node is not None]

    def write(self, output: Any, source_of: Callable[[Node], Node], add: Callable[..., Node]) -> Node:
        """In the forward pass's order of operations, so that an activation takes the same side of its threshold."""
        wide = output.to(self.mean.meta["val"].dtype)
        mean, factor = source_of(self.mean), source_of(self.factor)
        weight, bias = (node and source_of(node) for node in (self.weight, self.bias))
        if self.is_by_channel:
            if weight is not None:
                factor, weight = add(aten.mul.Tensor, factor.meta["val"], factor, weight), None
            shape = [-1] + [1] * (output.dim() - 2)
            column = mean.meta["val"].reshape(shape)
            mean, factor, bias = (x and add(aten.view.default, column, x, shape) for x in (mean, factor, bias))
        value = add(aten.mul.Tensor, wide, add(aten.sub.Tensor, wide, source_of(self.x), mean), factor)
        for op, operand in ((aten.mul.Tensor, weight), (aten.add.Tensor, bias)):
            value = value if operand is None else add(op, wide, value, operand)
        return value if wide.dtype == output.dtype else add(aten._to_copy.default, output, value, dtype=output.dtype)


@dataclass(frozen=True)
class _Recipe:
    roots: dict[Node, int]  # what must be saved for it, with the bytes that it reads of each
    steps: int
    normalization: _Normalization | None


class _Recomputer:
    """Gives the backward pass its own copies of the nodes that are not worth saving."""

    def __init__(self, graph: Any, parameters: set[Node]) -> None:
        self._graph = graph
        self._backward = [node for node in graph.nodes if _private.is_in_backward(node) and _reads_values(node)]
        self._mutated = {node.args[0] for node in graph.find_nodes(op="call_function", target=aten.copy_.default)}
        self._parameters = parameters
        self._recipes: dict[Node, _Recipe] = {}
        self._copies: dict[Node, Node] = {}
        # What eager PyTorch saves. Nothing else of the user's may be, as changing it in place would then be an error.
        self._wanted: set[Node] = set()
        for node in self._backward:
            for source in node.all_input_nodes:
                self._want(source)

    def _want(self, node: Node) -> None:
        while node not in self._wanted:
            self._wanted.add(node)
            if node.op == "call_function" and _is_alias(node):
                node = node.args[0]

    def run(self) -> None:
        for node in self._graph.nodes:
            if node.op == "call_function" and _private.is_in_forward(node) and (recipe := self._recipe_for(node)):
                self._recipes[node] = recipe
        for user in self._backward:
            for source in user.all_input_nodes:
                if source in self._recipes:
                    with self._graph.inserting_before(user):
                        user.replace_input_with(source, self._copy(source))

    def _recipe_for(self, node: Node) -> _Recipe | None:
        size = _bytes_of(node.meta.get("val"))
        normalization = _Normalization.of(node)
        if size is None or "recompute" in node.meta or not (normalization or self._is_cheap(node)):
            return None
        roots: dict[Node, int] = {}
        steps = 1
        for source in normalization.sources() if normalization else _tensor_inputs(node):
            recipe = self._recipes.get(source)
            roots |= recipe.roots if recipe else {source: _bytes_of(source.meta["val"]) or 0}
            steps = max(steps, 1 + recipe.steps) if recipe else steps
        if steps > _MOST_STEPS or not self._mutated.isdisjoint(roots):
            return None
        if _is_alias(node):
            return _Recipe({root: min(read, size) for root, read in roots.items()}, steps, None)
        # The pieces of a concatenation take no more room than it does, and often serve several.
        is_joined = name_of(node) == "aten::cat"
        if sum(roots.values()) > _MOST_READING * size or not all(
            self._may_save(root, is_joined or read <= _SMALL_SHARE * size) for root, read in roots.items()
        ):
            return None
        if is_joined and node in self._wanted:
            self._wanted.update(roots)
        return _Recipe(roots, steps, normalization)

    def _is_cheap(self, node: Node) -> bool:
        if node.target is operator.getitem:
            return node.args[0] in self._recipes
        is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
        is_simple = is_pointwise or name_of(node) in _CHEAP or is_view(node)
        return is_simple and not (is_random(node) or name_of(node).startswith(_SEE_STRIDES)) and is_compilable(node)

    def _may_save(self, root: Node, is_affordable: bool) -> bool:
        if root in self._wanted or root in self._parameters:
            return True
        return is_affordable and root.op == "call_function" and not _reaches_user(root)

    def _copy(self, node: Node) -> Node:
        recipe = self._recipes.get(node)
        if recipe is None or node in self._copies:
            return self._copies.get(node, node)

        def add(op: Any, value: Any, *arguments: Any, **keywords: Any) -> Node:
            added = self._graph.call_function(op, arguments, keywords)
            added.meta = {key: item for key, item in node.meta.items() if key not in (ANY_LAYOUT, "tensor_meta")}
            added.meta["val"] = value
            _private.move_to_backward(added)
            return added

        if recipe.normalization:
            copy = recipe.normalization.write(node.meta["val"], self._copy, add)
        else:
            arguments, keywords = torch.fx.node.map_arg((node.args, node.kwargs), self._copy)
            copy = add(node.target, node.meta["val"], *arguments, **keywords)
        self._copies[node] = copy
        return copy


def _reads_values(node: Node) -> bool:
    return node.op == "call_function" and not name_of(node).startswith(("aten::sym_", "aten::copy_"))


def _reaches_user(node: Node) -> bool:
    """Whether it or a view of it is a result, or it is a view of something that may be."""
    pending = [node]
    for alias in pending:
        if any(user.op == "output" for user in alias.users):
            return True
        pending += [user for user in alias.users if user.op == "call_function" and _is_alias(user)]
    return _is_alias(node)
