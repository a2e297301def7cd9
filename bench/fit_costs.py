"""Times candidate plans on this machine, fits the cost model to them, and reports its error on cases that it left out.

STEPPE_DEVICE picks a GPU. With --write, the times go to bench/costs/ and the coefficients into the source.
"""

import argparse
import csv
import os
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.optimize

import cases
from steppe import _native

ROOT = Path(__file__).resolve().parents[1]
NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?")
# No race uses it.
SEED = 1000
FIRST_STARTS, OTHER_STARTS, NEIGHBOURS, ROUNDS = 6, 4, 8, 4
ONE_LEFT_OUT_IN = 4
# Against an error in the order of one case's plans: of its whole time, and of a coefficient that moves by that factor.
LEVEL_WEIGHT, PRIOR_WEIGHT = 0.25, 0.35
# By a pattern of their names: what coefficients cannot pass, as shares or by the design of any core.
BOUNDS = {
    "overlap|share|prefetched|missed": (0, 1),
    "burden": (1, np.inf),
    "issue_width": (4, 6),
    "arithmetic_per_multiply_add": (1, 2),
}


@dataclass
class Kernel:
    name: str
    isa: str
    sampler: _native.CostSampler
    choices: list[str] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def errors(self, coefficients: Any) -> Any:
        """Logarithms of the predicted cycles for each measured nanosecond."""
        return np.log(self.sampler.predict(self.choices, list(coefficients)) / (1e9 * np.array(self.seconds)))

    def weights(self) -> Any:
        """The order of the fast plans matters most."""
        return np.sqrt(min(self.seconds) / np.array(self.seconds))


class Table:
    """The coefficients as they stand in the source."""

    def __init__(self, is_gpu: bool) -> None:
        vendor = "intel" if "GenuineIntel" in Path("/proc/cpuinfo").read_text() else "amd"
        self.name = "gpu" if is_gpu else vendor
        self._path = ROOT / "src/schedule" / ("gpu/cost.cc" if is_gpu else "cpu/coefficients.cc")
        self._text = re.findall(rf"k{self.name.title()}{{(.*?)\n}};", self._path.read_text(), re.DOTALL)[0]
        numbers = [(line.split()[0], number) for line in self._text.splitlines() for number in NUMBER.findall(line)]
        self.names, self.values = [name for name, _ in numbers], np.array([float(number) for _, number in numbers])

    def write(self, values: Any) -> None:
        left = iter(values)
        text = NUMBER.sub(lambda _: np.format_float_positional(next(left), 3, fractional=False, trim="-"), self._text)
        self._path.write_text(self._path.read_text().replace(self._text, text))


def draw_product(rng: random.Random) -> cases.Case:
    while True:
        rows, terms, columns = rng.choices([1, 4, 10, 32, 64, 100, 256, 576, 1000, 4096, 30000, 100000], k=3)
        dtype = rng.choice(["float32"] * 4 + ["bfloat16", "float64"])
        batch, form = rng.choice([1, 1, 1, 12]), rng.choice(["ab", "ab", "aB", "aB", "Ab"])
        case = cases.product(batch, rows, terms, columns, form, dtype)
        if 2e6 < case.flops < 1e9 and case.bytes < 100e6:
            return case


def draw_pass(rng: random.Random) -> cases.Case:
    """A reduction or a transposition, which memory bounds."""
    while not 2e5 < np.prod(shape := tuple(rng.choices([3, 8, 50, 128, 500, 1024, 4096], k=3))) < 1e7:
        pass
    order, count = rng.sample(range(3), 3), rng.randint(1, 2)
    bodies: dict[str, Callable[[Any, Any], Any]] = {
        "sum": lambda _, x: x.sum(tuple(order[:count])),
        "max": lambda _, x: x.max(tuple(order[:count])),
        "transpose": lambda _, x: x.transpose(order) * 2,
    }
    kind = rng.choice(list(bodies))
    return cases.Case(f"{kind}/{'x'.join(map(str, shape))}", [shape], jax=cases.in_jax(bodies[kind]))


def draw_kernels(count: int, is_gpu: bool) -> Iterator[Kernel]:
    import jax

    jax.config.update("jax_enable_x64", True)
    rng = random.Random(SEED)
    for number in range(count):
        kind = rng.choice(["convolution"] * 4 + ["product"] * 3 + ["pass"])
        case = (
            cases.random_conv(rng).case(kind)
            if kind == "convolution"
            else (draw_product if kind == "product" else draw_pass)(rng)
        )
        assert case.jax
        source = (
            jax.jit(case.jax()).lower(*(jax.ShapeDtypeStruct(shape, case.dtype) for shape in case.shapes)).as_text()
        )
        isa = os.environ["STEPPE_ISA"] = "avx2" if number % 3 == 2 and not is_gpu else "avx512"
        yield Kernel(f"{number} {case.name}", isa, _native.CostSampler(source, _native.Options("", "direct", 0)))


def measure(kernel: Kernel) -> None:
    if len(starts := kernel.sampler.starts()) < 2:
        return
    rng = random.Random(kernel.name)
    others = [
        (starts[FIRST_STARTS:], OTHER_STARTS),
        (kernel.sampler.neighbours(starts[0])[: 4 * NEIGHBOURS], NEIGHBOURS),
    ]
    drawn = [choice for some, count in others for choice in rng.sample(some, min(count, len(some)))]
    kernel.choices = list(dict.fromkeys(starts[:FIRST_STARTS] + drawn))
    kernel.seconds = kernel.sampler.measure(kernel.choices, ROUNDS)


def fit(kernels: list[Kernel], table: Table) -> Any:
    """Each coefficient is scaled, and so is the clock, which comes last."""

    def residuals(logarithms: Any) -> Any:
        coefficients = table.values * np.exp(logarithms[:-1])
        parts = [PRIOR_WEIGHT * logarithms[:-1]]
        for kernel, errors in zip(kernels, pool.map(lambda kernel: kernel.errors(coefficients), kernels), strict=True):
            level = np.average(errors, weights=kernel.weights())
            parts += [kernel.weights() * (errors - level), [LEVEL_WEIGHT * (level - logarithms[-1])]]
        return np.concatenate(parts)

    start = np.append(np.zeros(len(table.values)), np.mean([kernel.errors(table.values).mean() for kernel in kernels]))
    bounds = [
        next((pair for part, pair in BOUNDS.items() if re.search(part, name)), (0, np.inf)) for name in table.names
    ]
    least, most = np.log((np.array(bounds).T + 1e-9) / (table.values + 1e-9)) + np.array([[-1e-6], [1e-6]])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # The model has corners, so its slopes are taken over wide steps.
        slopes = lambda x: scipy.optimize.approx_fprime(x, residuals, 0.05)  # noqa: E731
        found = scipy.optimize.least_squares(
            residuals, start, slopes, ([*least, -np.inf], [*most, np.inf]), loss="soft_l1", f_scale=0.15, max_nfev=12
        )
    return table.values * np.exp(found.x[:-1])


def report(title: str, kernels: list[Kernel], coefficients: Any) -> None:
    errors = [kernel.errors(coefficients) for kernel in kernels]
    within = np.concatenate([abs(some - some.mean()) for some in errors])
    between = np.array([some.mean() for some in errors])
    shares = [
        min(kernel.seconds) / kernel.seconds[np.argmin(some + np.log(kernel.seconds))]
        for kernel, some in zip(kernels, errors, strict=True)
    ]
    print(
        f"{title}: off by {np.expm1(within.mean()):.1%} among a case's plans,",
        f"and by {np.expm1(abs(between - between.mean()).mean()):.1%} between cases;",
        f"its choice has {np.exp(np.log(shares).mean()):.1%} of the best one's speed, and {min(shares):.0%} at worst",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=320)
    parser.add_argument("--seconds", type=float, default=600, help="the most to spend on measuring")
    parser.add_argument("--times", type=Path, help="takes them from this file, which needs the same kind of processor")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    table = Table(is_gpu := _native.device_name("") != "cpu")
    rows = list(csv.DictReader(options.times.read_text().splitlines())) if options.times else []
    kernels, deadline = [], time.monotonic() + options.seconds
    for kernel in draw_kernels(options.cases, is_gpu):
        if own := [row for row in rows if row["case"] == kernel.name]:
            kernel.choices, kernel.seconds = [row["plan"] for row in own], [1e-6 * float(row["us"]) for row in own]
        elif not options.times:
            measure(kernel)
        kernels += [kernel] * bool(kernel.choices)
        if time.monotonic() > deadline:
            break
    if len(kernels) < ONE_LEFT_OUT_IN:
        sys.exit(f"only {len(kernels)} cases have times, and a fit needs {ONE_LEFT_OUT_IN}")
    if options.write and not options.times:
        with (ROOT / f"bench/costs/{table.name}.csv").open("w") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["case", "isa", "plan", "us"])
            for kernel in kernels:
                pairs = zip(kernel.choices, kernel.seconds, strict=True)
                writer.writerows(
                    [kernel.name, kernel.isa, plan.strip(), f"{1e6 * seconds:.4g}"] for plan, seconds in pairs
                )

    left_out = kernels[::ONE_LEFT_OUT_IN]
    fitted = [kernel for kernel in kernels if kernel not in left_out]
    coefficients = fit(fitted, table)
    print(f"{sum(len(kernel.choices) for kernel in kernels)} plans of {len(kernels)} cases")
    for name, some in (("fitted", fitted), ("left out", left_out)):
        report(f"{len(some)} {name}, before", some, table.values)
        report(f"{len(some)} {name}, after", some, coefficients)
    if options.write:
        table.write(coefficients)


if __name__ == "__main__":
    main()
