"""The workloads of the race. Each is the same mathematics for JAX and for PyTorch."""

from __future__ import annotations

import functools
import importlib
import math
import os
import random
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Shape = tuple[int, ...]
ITEM_BYTES = {"bfloat16": 2, "float16": 2, "float32": 4, "float64": 8}
TENSORS = "cuda" if os.environ.get("STEPPE_DEVICE") == "cuda" else "cpu"


@dataclass(frozen=True)
class Case:
    """`jax` and `torch` build the function to time; its arguments are random arrays of `shapes`."""

    name: str
    shapes: list[Shape]
    dtype: str = "float32"
    jax: Callable[[], Callable[..., Any]] | None = None
    torch: Callable[[], Callable[..., Any]] | None = None
    flops: float = 0  # of the direct algorithm, without products with inserted zeros
    elements: float = 0  # read once or written once
    tolerance: float | None = None
    to_torch: Callable[..., Any] | None = None  # untimed: puts the arguments into PyTorch's own order

    @property
    def bytes(self) -> float:
        return self.elements * ITEM_BYTES[self.dtype]


def in_jax(body: Callable[..., Any]) -> Callable[[], Callable[..., Any]]:
    return lambda: functools.partial(body, importlib.import_module("jax"))


def in_torch(body: Callable[..., Any]) -> Callable[[], Callable[..., Any]]:
    return lambda: functools.partial(body, importlib.import_module("torch"))


@dataclass(frozen=True)
class Conv:
    """A convolution in PyTorch's terms. `part` is forward, dinput, dweight or per_sample."""

    batch: int
    cin: int
    cout: int
    size: list[int]
    kernel: list[int]
    stride: int = 1
    pad: int = 0
    dilation: int = 1
    groups: int = 1
    transposed: bool = False
    output_pad: int = 0
    part: str = "forward"
    channels_last: bool = False
    dtype: str = "float32"

    @property
    def out_size(self) -> list[int]:
        spans = [self.dilation * (k - 1) + 1 for k in self.kernel]
        if self.transposed:
            extra = self.output_pad - 2 * self.pad
            return [(n - 1) * self.stride + k + extra for n, k in zip(self.size, spans, strict=True)]
        return [(n + 2 * self.pad - k) // self.stride + 1 for n, k in zip(self.size, spans, strict=True)]

    def activation(self, channels: int, size: list[int]) -> Shape:
        return (self.batch, *size, channels) if self.channels_last else (self.batch, channels, *size)

    @property
    def shapes(self) -> dict[str, Shape]:
        major, minor = (self.cin, self.cout) if self.transposed else (self.cout, self.cin)
        return {
            "x": self.activation(self.cin, self.size),
            "w": (major, minor // self.groups, *self.kernel),
            "y": self.activation(self.cout, self.out_size),
        }

    @property
    def flops(self) -> float:
        points = math.prod(self.size if self.transposed else self.out_size)
        return 2.0 * self.batch * points * math.prod(self.shapes["w"])

    def for_jax(self) -> Callable[..., Any]:
        import jax
        import jax.numpy as jnp

        rank = len(self.size)
        space = "DHW"[-rank:]
        layout = f"N{space}C" if self.channels_last else f"NC{space}"
        common = {"rhs_dilation": [self.dilation] * rank, "feature_group_count": self.groups}

        def conv(x: Any, w: Any) -> Any:
            if not self.transposed:
                return jax.lax.conv_general_dilated(
                    x,
                    w,
                    [self.stride] * rank,
                    [(self.pad, self.pad)] * rank,
                    dimension_numbers=(layout, f"OI{space}", layout),
                    **common,
                )
            if self.groups > 1:
                w = w.reshape(self.groups, -1, *w.shape[1:]).swapaxes(0, 1).reshape(-1, self.cout, *self.kernel)
            lows = [self.dilation * (k - 1) - self.pad for k in self.kernel]
            return jax.lax.conv_general_dilated(
                x,
                jnp.flip(w, range(2, 2 + rank)),
                [1] * rank,
                [(low, low + self.output_pad) for low in lows],
                [self.stride] * rank,
                dimension_numbers=(layout, f"IO{space}", layout),
                **common,
            )

        def blank(name: str) -> Any:
            return jax.ShapeDtypeStruct(self.shapes[name], self.dtype)

        def dinput(y: Any, w: Any) -> Any:
            return jax.linear_transpose(lambda x: conv(x, w), blank("x"))(y)[0]

        def dweight(x: Any, y: Any) -> Any:
            return jax.linear_transpose(lambda w: conv(x, w), blank("w"))(y)[0]

        per_sample = jax.vmap(lambda x, y: dweight(x[None], y[None]))
        return {"forward": conv, "dinput": dinput, "dweight": dweight, "per_sample": per_sample}[self.part]

    def for_torch(self) -> Callable[..., Any]:
        import torch

        rank = len(self.size)
        window = (
            [self.stride] * rank,
            [self.pad] * rank,
            [self.dilation] * rank,
            self.transposed,
            [self.output_pad] * rank,
        )

        def enter(t: Any) -> Any:
            return t.movedim(-1, 1) if self.channels_last else t

        def leave(t: Any) -> Any:
            return t.movedim(1, -1) if self.channels_last else t

        blank = {k: torch.empty(s, dtype=getattr(torch, self.dtype), device=TENSORS) for k, s in self.shapes.items()}
        backward = torch.ops.aten.convolution_backward

        def conv(x: Any, w: Any) -> Any:
            return leave(torch.convolution(enter(x), w, None, *window, self.groups))

        def dinput(y: Any, w: Any) -> Any:
            return leave(backward(enter(y), enter(blank["x"]), w, None, *window, self.groups, [True, False, False])[0])

        def dweight(x: Any, y: Any) -> Any:
            return backward(enter(y), enter(x), blank["w"], None, *window, self.groups, [False, True, False])[1]

        def per_sample(x: Any, y: Any) -> Any:
            x, y = (enter(t).flatten(0, 1)[None] for t in (x, y))
            w = x.new_empty(self.batch, *self.shapes["w"])
            grads = backward(y, x, w.flatten(0, 1), None, *window, self.groups * self.batch, [False, True, False])[1]
            return grads.reshape(w.shape)

        return {"forward": conv, "dinput": dinput, "dweight": dweight, "per_sample": per_sample}[self.part]

    def case(self, name: str) -> Case:
        operands = {"forward": "xw", "dinput": "yw"}.get(self.part, "xy")
        sizes = {k: math.prod(s) for k, s in self.shapes.items()}
        sizes["w"] *= self.batch if self.part == "per_sample" else 1
        return Case(
            name,
            [self.shapes[k] for k in operands],
            self.dtype,
            self.for_jax,
            self.for_torch,
            self.flops,
            sum(sizes.values()),
        )


def mean_loss_weight_gradient() -> Case:
    """A 3-D transposed convolution's weight gradient under a mean loss: the cotangent is one value."""
    conv = Conv(
        1, 64, 1, [64, 64, 32], [3, 3, 3], 2, 1, transposed=True, output_pad=1, part="dweight", dtype="bfloat16"
    )
    shape = conv.shapes["y"]

    def for_jax() -> Callable[..., Any]:
        import jax.numpy as jnp

        dweight = conv.for_jax()
        return lambda x: dweight(x, jnp.full(shape, 1 / math.prod(shape), x.dtype))

    def for_torch() -> Callable[..., Any]:
        dweight = conv.for_torch()
        return lambda x: dweight(x, x.new_full(shape, 1 / math.prod(shape)))

    x = conv.shapes["x"]
    return Case("core/convt3d_mean_grad", [x], "bfloat16", for_jax, for_torch, 0, math.prod(x))


def large_stride_transpose() -> Case:
    def for_jax() -> Callable[..., Any]:
        import jax

        return lambda x, w: jax.lax.conv_transpose(x, w, (16, 16), "VALID")

    def for_torch() -> Callable[..., Any]:
        import torch.nn.functional as F

        return lambda x, w: F.conv_transpose2d(x, w, stride=16).movedim(1, -1)

    def to_torch(x: Any, w: Any) -> list[Any]:
        return [x.movedim(-1, 1).contiguous(), w.flip(0, 1).permute(2, 3, 0, 1).contiguous()]

    weights = 32 * 32 * 128 * 32
    return Case(
        "core/convt2d_stride16",
        [(1, 8, 8, 128), (32, 32, 128, 32)],
        "float32",
        for_jax,
        for_torch,
        2.0 * 64 * weights,
        weights + 64 * 128 + 144 * 144 * 32,
        to_torch=to_torch,
    )


def per_sample_log_cosh(samples: int) -> Case:
    def for_jax() -> Callable[..., Any]:
        import jax
        import jax.numpy as jnp

        def loss(w: Any, b: Any, x: Any) -> Any:
            return jnp.log(jnp.cosh(jax.lax.conv(x[:, None], w, (1, 1), "VALID") + b)).sum()

        return jax.vmap(jax.grad(loss, (0, 1)), (None, None, 0))

    def for_torch() -> Callable[..., Any]:
        import torch

        def loss(w: Any, b: Any, x: Any) -> Any:
            return (torch.nn.functional.conv2d(x[:, None], w) + b).cosh().log().sum()

        return torch.func.vmap(torch.func.grad(loss, (0, 1)), (None, None, 0))

    return Case(
        f"core/per_sample_{samples}", [(1, 1, 2, 2), (1, 1, 1, 1), (samples, 8, 4, 4)], "float64", for_jax, for_torch
    )


def bicubic(batch: int, out: Shape, align: bool) -> Case:
    def for_torch() -> Callable[..., Any]:
        import torch.nn.functional as F

        return lambda x: F.interpolate(x, out, mode="bicubic", align_corners=align)

    return Case(
        f"bicubic/{batch}x4x128x256_to_{out[0]}x{out[1]}{'_aligned' * align}",
        [(batch, 4, 128, 256)],
        torch=for_torch,
        elements=batch * 4 * (128 * 256 + math.prod(out)),
    )


def bicubic_by_scale() -> Callable[..., Any]:
    import torch.nn.functional as F

    return lambda x: F.interpolate(x, scale_factor=0.6, mode="bicubic")


def bicubic_by_hand() -> Callable[..., Any]:
    """A resize to 384x768 as a user would write it: sixteen gathers, and no op to recognize."""
    import torch

    def taps(source: int, target: int) -> list[tuple[Any, Any]]:
        position = (torch.arange(target) + 0.5) * (source / target) - 0.5
        left = position.floor()
        result = []
        for offset in (-1, 0, 1, 2):
            d = (position - left - offset).abs()
            weight = (1.25 * d - 2.25) * d * d + 1 if offset in (0, 1) else ((3.75 - 0.75 * d) * d - 6) * d + 3
            result.append(((left.long() + offset).clamp(0, source - 1), weight))
        return result

    return lambda x: sum(
        x[:, :, row[:, None], column] * (down[:, None] * across)
        for row, down in taps(128, 384)
        for column, across in taps(256, 768)
    )


def everyday() -> list[Case]:
    """Plain JAX work that is no convolution. It must not become slower for those who switch."""

    def case(name: str, shapes: list[Shape], body: Callable[..., Any], tolerance: float | None = None) -> Case:
        return Case(f"everyday/{name}", shapes, jax=in_jax(body), tolerance=tolerance)

    def indices(x: Any, count: int) -> Any:
        return (abs(x) * 65536).astype("int32") % count

    return [
        case("matmul", [(1024, 1024), (1024, 1024)], lambda jax, a, b: a @ b),
        case("matvec", [(4096, 4096), (4096,)], lambda jax, a, b: a @ b),
        case("softmax", [(2048, 1000)], lambda jax, x: jax.nn.softmax(x)),
        case("standardize_gelu", [(2048, 768)], lambda jax, x: jax.nn.gelu(jax.nn.standardize(x))),
        case("transpose", [(64, 256, 256)], lambda jax, x: x.transpose(2, 0, 1)),
        case("gather_rows", [(30000, 128), (50000,)], lambda jax, table, i: table[indices(i, 30000)]),
        case(
            "segment_sum", [(200000, 32), (200000,)], lambda jax, x, i: jax.ops.segment_sum(x, indices(i, 5000), 5000)
        ),
        case(
            "random_normal",
            [(1000, 2000)],
            lambda jax, x: x + jax.random.normal(jax.random.key((x[0, 0] > 0).astype("int32")), x.shape),
        ),
        case("fft", [(256, 4096)], lambda jax, x: abs(jax.numpy.fft.rfft(x))),
        case(
            "solve",
            [(512, 512), (512, 8)],
            lambda jax, a, b: jax.numpy.linalg.solve(a + 50 * jax.numpy.eye(512), b),
            1e-3,
        ),
    ]


def product(batch: int, rows: int, terms: int, columns: int, form: str = "ab", dtype: str = "float32") -> Case:
    """A capital in `form` marks an operand that is stored transposed."""

    def multiply(_: Any, a: Any, b: Any) -> Any:
        return (a.mT if "A" in form else a) @ (b.mT if "B" in form else b)

    outer = (batch,) if batch > 1 else ()
    left, right = (terms, rows) if "A" in form else (rows, terms), (columns, terms) if "B" in form else (terms, columns)
    return Case(
        f"product/{batch}x{rows}x{terms}x{columns}_{form}_{dtype}",
        [outer + left, outer + right],
        dtype,
        in_jax(multiply),
        in_torch(multiply),
        2.0 * batch * rows * terms * columns,
        batch * (rows * terms + terms * columns + rows * columns),
    )


def products() -> list[Case]:
    return [
        *(product(1, n, n, n) for n in (256, 1024, 2048)),
        product(1, 777, 333, 555),
        product(1, 1000, 1000, 1000, dtype="float64"),
        product(1, 1024, 1024, 1024, "Ab"),
        product(1, 512, 768, 3072, "aB"),
        product(1, 1, 4096, 4096),
        product(1, 4096, 4096, 1),
        product(1, 8, 2048, 2048),
        product(1, 8, 2048, 2048, "aB"),
        product(1, 64, 4096, 4096, "aB"),
        product(1, 4096, 512, 16),
        product(1, 32, 50000, 32),
        product(1, 4096, 16, 4096),
        product(64, 128, 64, 128, "aB"),
        product(512, 32, 32, 32),
        product(12, 512, 512, 64),
    ]


def model(name: str, mode: str, shape: Shape) -> Case:
    """A torchvision model. `batch_stats` is training-mode batch norm without gradients."""

    def for_torch() -> Callable[..., Any]:
        import torch
        import torchvision

        torch.manual_seed(0)
        no_dropout = {"dropout": 0.0} if name.startswith("mobilenet") else {}
        return torchvision.models.get_model(name, **no_dropout).train(mode != "infer")

    return Case(f"model/{name}_{mode}", [shape], torch=for_torch, tolerance=1e-3)


def random_conv(rng: random.Random) -> Conv:
    """One convolution of 20 MFLOP to 2 GFLOP and at most 256 MB, from the forms that people write."""
    while True:
        rank = rng.choice([1, 2, 2, 2, 3])
        side = rng.choice({1: [100, 1000, 4096, 16000], 2: [7, 14, 28, 33, 64, 128, 250], 3: [8, 16, 31, 48]}[rank])
        kernel = rng.choice({1: [3, 4, 9, 31, 127], 2: [1, 2, 3, 3, 4, 5, 7, 13], 3: [1, 2, 3, 3, 5]}[rank])
        cin, cout = (rng.choice([1, 2, 3, 8, 16, 24, 32, 64, 100, 128, 256]) for _ in range(2))
        transposed = rng.random() < 0.25
        groups = rng.choice([1, 1, 1, 4, cin])
        cout = cin * rng.choice([1, 1, 2]) if groups == cin > 1 else cout
        dilation = rng.choice([1, 1, 1, 2, 6]) if kernel > 1 else 1
        stride = min(kernel + 1, rng.choice([2, 2, 4] if transposed else [1, 1, 1, 2, 4]))
        size = [side + rng.choice([0, 0, 0, 1, side // 2]) for _ in range(rank)]
        window = [rng.choice([kernel] * 5 + [1]) for _ in range(rank - 1)] + [kernel]
        conv = Conv(
            rng.choice([1, 2, 8, 32, 128]),
            cin,
            cout,
            size,
            window,
            stride,
            rng.choice([0, dilation * (min(window) - 1) // 2]),
            dilation,
            groups,
            transposed,
            output_pad=rng.randrange(stride) * transposed,
            part=rng.choice(["forward", "forward", "dinput", "dweight", "per_sample"]),
            channels_last=rng.random() < 0.5,
            dtype=rng.choice(["float32"] * 4 + ["bfloat16", "float64"]),
        )
        valid = cin % groups == cout % groups == 0 and min(conv.out_size) > 0
        if valid and dilation * (kernel - 1) < side and 2e7 < conv.flops < 2e9 and conv.case("").bytes < 256e6:
            return conv


def load(source: str) -> list[Case]:
    """`source` is `builtin`, `reported`, `sweep:SEED:COUNT`, or a Python file that defines CASES."""
    if source.startswith("sweep:"):
        seed, count = map(int, source.split(":")[1:])
        rng = random.Random(seed)
        convs = [random_conv(rng) for _ in range(count)]
        return [c.case(f"sweep/{i}_{c.part}_{len(c.size)}d_{c.dtype}") for i, c in enumerate(convs)]
    if source == "reported":
        return list(runpy.run_module("reported")["CASES"])
    if source != "builtin":
        return list(runpy.run_path(source)["CASES"])
    convt3d: dict[str, Any] = {
        "batch": 1,
        "cin": 64,
        "cout": 1,
        "size": [64, 64, 32],
        "kernel": [3, 3, 3],
        "stride": 2,
        "pad": 1,
        "transposed": True,
        "output_pad": 1,
        "part": "dweight",
    }
    resizes = [(16, (64, 128)), (16, (128, 256)), (16, (384, 768)), (32, (256, 512)), (32, (512, 1024))]
    return [
        mean_loss_weight_gradient(),
        *(Conv(**convt3d, dtype=t).case(f"core/convt3d_grad_{t}") for t in ("bfloat16", "float32")),
        large_stride_transpose(),
        *(per_sample_log_cosh(n) for n in (300, 30000)),
        *(bicubic(batch, out, align) for batch, out in resizes for align in (True, False)),
        Case("bicubic/scale_0.6", [(16, 4, 128, 256)], torch=bicubic_by_scale, elements=64 * (128 * 256 + 76 * 153)),
        Case("gather/bicubic_by_hand", [(4, 4, 128, 256)], torch=bicubic_by_hand, elements=16 * 10 * 128 * 256),
        *everyday(),
        *products(),
        *(model("densenet121", mode, (16, 3, 128, 128)) for mode in ("infer", "batch_stats", "train")),
        *(model(name, mode, (8, 3, 128, 128)) for name in ("resnet50", "mobilenet_v2") for mode in ("infer", "train")),
    ]
