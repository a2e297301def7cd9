"""Networks beyond torchvision's: three pretrained ones, and a training step in Flax."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from cases import Case

# The channels of a ResNet-18's blocks. Each that widens halves the image.
WIDTHS = (64, 64, 128, 128, 256, 256, 512, 512)


def resnet50() -> Callable[..., Any]:
    import timm

    model = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    return lambda x: model(x)


def vit() -> Callable[..., Any]:
    import transformers

    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224").eval()
    return lambda x: model(x).logits


def distilgpt2() -> Callable[..., Any]:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    return lambda tokens: model(tokens, use_cache=False).logits


def flax_resnet(images: tuple[int, ...]) -> Case:
    """Gives the loss, the weights after a step of gradient descent, and the batch's statistics."""
    import jax
    from flax import linen as nn

    def layer(x: Any, width: int, taps: int, stride: int = 1) -> Any:
        return nn.BatchNorm(use_running_average=False)(nn.Conv(width, (taps, taps), stride, use_bias=False)(x))

    def network(_: Any, x: Any) -> Any:
        x = nn.max_pool(nn.relu(layer(x, 64, 7, 2)), (3, 3), (2, 2), "SAME")
        for width in WIDTHS:
            stride = 1 if width == x.shape[-1] else 2
            y = layer(nn.relu(layer(x, width, 3, stride)), width, 3)
            x = nn.relu(y + (x if stride == 1 else layer(x, width, 1, stride)))
        return nn.Dense(1000)(x.mean((1, 2)))

    model = type("ResNet", (nn.Module,), {"__call__": nn.compact(network)})()
    variables = jax.eval_shape(model.init, jax.random.key(0), jax.ShapeDtypeStruct(images, "float32"))
    leaves, tree = jax.tree.flatten(variables)

    def loss(parameters: Any, statistics: Any, x: Any) -> Any:
        logits, changed = model.apply({"params": parameters, "batch_stats": statistics}, x, mutable="batch_stats")
        return -nn.log_softmax(logits)[:, 0].mean(), changed

    def step(x: Any, *values: Any) -> Any:
        # The race draws standard normal arguments.
        state = tree.unflatten([v / math.sqrt(v.size // v.shape[-1]) if v.ndim == 2 else v for v in values])
        (value, changed), slopes = jax.value_and_grad(loss, has_aux=True)(state["params"], state["batch_stats"], x)
        return value, jax.tree.map(lambda p, g: p - 10 * g, state["params"], slopes), changed

    return Case("flax/resnet18_step", [images, *(leaf.shape for leaf in leaves)], jax=lambda: step, tolerance=1e-2)


CASES = [
    Case("pretrained/resnet50", [(4, 3, 224, 224)], torch=resnet50, tolerance=1e-3),
    Case("pretrained/vit", [(2, 3, 224, 224)], torch=vit, tolerance=1e-3),
    Case(
        "pretrained/distilgpt2",
        [(2, 128)],
        torch=distilgpt2,
        to_torch=lambda x: [(x.abs() * 5000).long()],
        tolerance=1e-3,
    ),
    flax_resnet((16, 128, 128, 3)),
]
