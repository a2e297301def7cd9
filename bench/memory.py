"""Peak memory of a DenseNet-121 training step in eager and on Steppe, each in a process of its own."""

import re
import subprocess
import sys
from pathlib import Path

STEPS = 3


def mebibytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def peak_of(engine: str) -> float:
    """Above what the process holds with the model built and PyTorch's tracer loaded. Compiling and pools count."""
    import torch
    import torchvision

    model, x = torchvision.models.densenet121(), torch.randn(16, 3, 128, 128)
    torch.compile(torch.sin, backend=engine)(torch.ones(2, requires_grad=True)).sum().backward()
    run = model if engine == "eager" else torch.compile(model, backend=engine)
    before = mebibytes("VmRSS")
    for _ in range(STEPS):
        model.zero_grad()
        run(x).logsumexp(1).mean().backward()
    return mebibytes("VmHWM") - before


def main() -> None:
    if len(sys.argv) > 1:
        print(peak_of(sys.argv[1]))
        return
    eager, steppe = (float(subprocess.check_output([sys.executable, __file__, name])) for name in ("eager", "steppe"))
    print(f"eager {eager:.0f} MiB, Steppe {steppe:.0f} MiB: {steppe / eager:.2f} of eager's")


if __name__ == "__main__":
    main()
