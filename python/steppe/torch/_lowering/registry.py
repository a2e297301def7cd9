"""The table of lowerings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from steppe.torch import _private
from steppe.torch._tensor import DType, Shape, Writer

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass
class Call:
    """What tracing knows of one op and its results."""

    writer: Writer
    layouts: list[Any]  # None for a result that is not there
    used: set[int]
    called: str  # the function or method that the user's code called

    @property
    def is_on_cpu(self) -> bool:
        """Of the tensors, wherever the program runs."""
        return self.writer.device_type == "cpu"

    @property
    def shape(self) -> Shape:
        return tuple(self.layouts[0].shape)

    @property
    def dtype(self) -> DType:
        return self.layouts[0].dtype


@dataclass(frozen=True)
class Lowering:
    """`function` takes a Call and then all the op's arguments in order. Its results are converted to their types."""

    function: Callable[..., Any]
    # Takes the same arguments without the Call, as tracing saw them, and says whether the function can do them.
    when: Callable[..., bool] | None = None
    takes_complex: bool = False
    # Whether a scalar that varies from call to call comes as a tensor. Otherwise each value gets its own program.
    takes_scalars: bool = False
    # Where data decides a size of the result: takes the same arguments, and gives that size.
    count: Callable[..., Any] | None = None

    @staticmethod
    def arguments(node: Any) -> list[Any]:
        parameters = _private.schema_of(node.target).arguments[len(node.args) :]
        return [*node.args, *(node.kwargs.get(parameter.name, parameter.default_value) for parameter in parameters)]

    def accepts(self, node: Any) -> bool:
        return self.when is None or self.when(*torch.fx.node.map_arg(self.arguments(node), lambda x: x.meta.get("val")))


LOWERINGS: dict[str, Lowering] = {}


def lowers(names: str, **properties: Any) -> Callable[[_Function], _Function]:
    """For the overloads that `names` lists, such as "add.Tensor prims::add". The namespace aten goes without saying."""

    def register(function: _Function) -> _Function:
        for name in names.split():
            LOWERINGS[name if "::" in name else f"aten::{name}"] = Lowering(function, **properties)
        return function

    return register


def find_lowering(name: str) -> Lowering | None:
    return LOWERINGS.get(name)
