"""Steppe as a backend of `torch.compile`, which finds it through the entry point group `torch_dynamo_backends`."""

from collections.abc import Callable
from typing import Any

from steppe import Error, Explanation

__all__ = ["FallbackWarning", "explain"]


class FallbackWarning(UserWarning):
    """An op that Steppe lacks runs in eager PyTorch."""


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Calls a function, and describes and times each kernel and each eager op of the graphs that Steppe ran.

    Args:
        function: The result of `torch.compile(..., backend="steppe")`, or any function that calls one. To see the
            backward pass too, pass a function that calls `backward()`.
        *args: Its arguments.
        **kwargs: Its keyword arguments.

    Raises:
        Error: The call ran no graph on Steppe.
    """
    from steppe.torch import _report

    with _report.recording() as recording:
        function(*args, **kwargs)
    if recording.is_empty():
        raise Error(
            'the call ran no graph on Steppe: pass the result of torch.compile(..., backend="steppe"), '
            "for a function that computes something"
        )
    return recording.explain()
