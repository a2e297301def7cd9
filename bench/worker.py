"""One engine in its own process. Reads one JSON request a line and answers each with one line."""

from __future__ import annotations

import io
import json
import os
import statistics
import sys
import time
from typing import Any

import numpy as np

import cases
import race


def arguments(case: cases.Case, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    wide = np.float64 if case.dtype == "float64" else np.float32
    return [rng.standard_normal(shape, wide) for shape in case.shapes]


def aligned(shape: cases.Shape, dtype: np.dtype) -> np.ndarray:
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


class JaxRun:
    """A case written in JAX: run by JAX itself, or lowered to text and given to steppe.compile."""

    def __init__(self, engine: str, case: cases.Case) -> None:
        import jax

        assert case.jax
        jax.config.update("jax_enable_x64", case.dtype == "float64")
        self.jax, self.case, self.direct = jax, case, engine in ("steppe", "steppe-tuned")
        self.host = [aligned(shape, jax.numpy.dtype(case.dtype)) for shape in case.shapes]
        self.function = jax.jit(case.jax())
        self.program: Any = None

    def fill(self, seed: int) -> None:
        for array, values in zip(self.host, arguments(self.case, seed), strict=True):
            array[...] = values
        self.args = self.host if self.direct else self.jax.block_until_ready(self.jax.device_put(self.host))

    def step(self) -> list[Any]:
        if not self.direct:
            return self.jax.tree.leaves(self.jax.block_until_ready(self.function(*self.args)))
        if self.program is None:
            import steppe

            self.program = steppe.compile(self.function.lower(*self.args).as_text())
        return self.program(*self.args)

    def to_numpy(self, results: list[Any]) -> dict[str, np.ndarray]:
        if self.direct and not all(type(r) is np.ndarray and r.flags.c_contiguous for r in results):
            raise TypeError("results must be dense NumPy arrays")
        return {
            f"result {i}": np.asarray(r, np.float64 if r.dtype.itemsize == 8 else np.float32)
            for i, r in enumerate(results)
        }


class TorchRun:
    """A case written in PyTorch: a function, or a module whose buffers count as results."""

    def __init__(self, engine: str, case: cases.Case) -> None:
        import torch

        assert case.torch
        torch.compiler.reset()
        self.torch, self.case, self.channels_last = torch, case, engine == "eager-nhwc"
        self.frozen = engine == "steppe-frozen"
        if cases.TENSORS == "cuda" and engine == "eager":
            torch.backends.cudnn.allow_tf32 = False
        self.function = case.torch()
        self.module = self.function if isinstance(self.function, torch.nn.Module) else None
        self.args: list[Any] = []
        if self.module:
            self.module.to(cases.TENSORS)
        if self.module and self.channels_last:
            self.module.to(memory_format=torch.channels_last)
        if not engine.startswith("eager"):
            backend = engine.split("-")[0]
            options = {"fallback": "error", "freeze": self.frozen} if backend == "steppe" else None
            mode = "reduce-overhead" if engine == "inductor-graphs" else None
            self.function = torch.compile(self.function, backend=backend, fullgraph=True, mode=mode, options=options)

    def fill(self, seed: int) -> None:
        torch = self.torch
        values = [
            torch.from_numpy(a).to(getattr(torch, self.case.dtype), copy=True) for a in arguments(self.case, seed)
        ]
        values = self.case.to_torch(*values) if self.case.to_torch else values
        if self.module:
            state = self.lifelike_state(seed, values)
            for name, tensor in self.module.state_dict().items():
                tensor.data.copy_(state[name])  # as fused optimizers do, this leaves the version counter alone
        if self.frozen:
            torch.compiler.reset()
        values = [v.to(cases.TENSORS) for v in values]
        if self.channels_last:
            values = [v.contiguous(memory_format=torch.channels_last) for v in values]
        self.args = [a.copy_(v) for a, v in zip(self.args, values, strict=True)] if self.args else values

    def lifelike_state(self, seed: int, inputs: list[Any]) -> dict[str, Any]:
        """Weights in which no layer is an identity or zero, and batch-norm statistics that fit them."""
        assert self.case.torch
        twin: Any = self.case.torch()
        self.torch.manual_seed(seed)
        for layer in twin.modules():
            layer.momentum = 1.0
        with self.torch.no_grad():
            for weight in twin.parameters():
                weight += self.torch.randn_like(weight) * (0.1 if weight.dim() == 1 else 0.2 * weight.std() + 1e-3)
            twin.train()(*inputs)
        return twin.state_dict()

    def step(self) -> list[Any]:
        training = self.case.name.endswith("_train")
        if self.module and training:
            self.module.zero_grad()
        with self.torch.set_grad_enabled(training):
            out = self.function(*self.args)
        if self.module and training:
            out.logsumexp(1).sub(out[:, 0]).mean().backward()
            out = out.detach()
        if cases.TENSORS == "cuda":
            self.torch.cuda.synchronize()
        return list(out) if isinstance(out, tuple) else [out]

    def to_numpy(self, results: list[Any]) -> dict[str, np.ndarray]:
        named = {f"result {i}": r for i, r in enumerate(results)}
        if self.module and self.module.training:
            named |= dict(self.module.named_buffers())
            named |= {f"gradient of {k}": p.grad for k, p in self.module.named_parameters() if p.grad is not None}
        return {k: (r if r.dtype.itemsize == 8 else r.float()).cpu().numpy() for k, r in named.items()}


class OnnxRun(TorchRun):
    """A PyTorch model exported to ONNX Runtime, which takes the weights as constants."""

    def __init__(self, engine: str, case: cases.Case) -> None:
        super().__init__("eager", case)

    def fill(self, seed: int) -> None:
        super().fill(seed)
        self.session: Any = None

    def step(self) -> list[Any]:
        import onnxruntime

        if not self.module:
            return super().step()
        if self.session is None:
            model, options = io.BytesIO(), onnxruntime.SessionOptions()
            self.torch.onnx.export(self.module, tuple(self.args), model, input_names=["x"], dynamo=False)
            options.intra_op_num_threads = len(os.sched_getaffinity(0))
            self.session = onnxruntime.InferenceSession(model.getvalue(), options)
        return [self.torch.from_numpy(r) for r in self.session.run(None, {"x": self.args[0].numpy()})]


def timed(run: JaxRun | TorchRun) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    results = run.step()
    return time.perf_counter() - start, results


def serve(engine: str, source: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    kind = JaxRun if engine in race.JAX_ENGINES else OnnxRun if engine == "onnxruntime" else TorchRun
    known = {case.name: case for case in cases.load(source)}
    # Start the engine on another program, so that no case pays for imports.
    run = kind(engine, cases.Case("start", [(1, 1, 1, 5)], jax=lambda: abs, torch=lambda: lambda x: x.abs()))
    run.fill(0)
    run.step()
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, Any]
        try:
            if "save" in request:
                run = kind(engine, known[request["case"]]) if "case" in request else run
                run.fill(0 if "case" in request else 1)
                seconds, results = timed(run)
                np.savez(request["save"], allow_pickle=False, **run.to_numpy(results))
                reply = {"seconds": seconds}
            else:
                deadline, times = time.perf_counter() + request["budget"], [timed(run)[0]]
                while time.perf_counter() < deadline:
                    times.append(timed(run)[0])
                reply = {"seconds": statistics.median(times)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:160]}
        print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    serve(*sys.argv[1:])
