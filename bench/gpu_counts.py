"""What GPU kernels ask of memory, as the driver's double counts it. These are counts, and say nothing of speed."""

import ctypes
import functools
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

DOUBLE = Path(__file__).resolve().parents[1] / "build" / "release" / "cuda_double" / "libcuda.so.1"
SECTOR_BYTES = 32
WARP = 32


class Launch(NamedTuple):
    source: str
    blocks: int
    cycles: float  # predicted
    cores: int


class Counts(NamedTuple):
    sectors: float  # that are moved
    used: float  # the share of their bytes, if the core's cache keeps what a block loads
    used_by_request: float  # the same if it keeps nothing
    ways: float  # in which shared accesses conflict; 1 if there are none
    idle_lanes: float  # their share in the accesses
    blocks_per_core: float

    def __str__(self) -> str:
        return (
            f"{self.used:.0%} of {self.sectors:.3g} sectors used ({self.used_by_request:.0%} by request), "
            f"{self.ways:.2f} ways of conflict, {self.idle_lanes:.0%} idle lanes, "
            f"{self.blocks_per_core:.1f} blocks a core"
        )


def count(launch: Launch) -> Counts:
    traffic = (ctypes.c_double * 8)()
    run = _double().double_count
    run.restype = ctypes.c_bool
    if not run(launch.source.encode(), launch.blocks, traffic):
        raise RuntimeError("the double could not run a kernel")
    sectors, used, request_sectors, request_bytes, passes, least_passes, requests, lanes = traffic
    return Counts(
        sectors,
        _ratio(used, SECTOR_BYTES * sectors),
        _ratio(request_bytes, SECTOR_BYTES * request_sectors),
        _ratio(passes, least_passes),
        1 - _ratio(lanes, WARP * requests),
        launch.blocks / launch.cores,
    )


def count_all(launches: Iterable[Launch]) -> dict[Launch, Counts]:
    distinct = list(dict.fromkeys(launches))
    with ProcessPoolExecutor() as pool:
        return dict(zip(distinct, pool.map(count, distinct), strict=True))


def weighted(launches: list[Launch], counts: dict[Launch, Counts]) -> Counts:
    """By predicted time, but for the sectors, which are summed."""
    total = sum(launch.cycles for launch in launches)
    means = [sum(counts[x][field] * x.cycles for x in launches) / total for field in range(1, len(Counts._fields))]
    return Counts(sum(counts[launch].sectors for launch in launches), *means)


@functools.cache
def _double() -> ctypes.CDLL:
    return ctypes.CDLL(str(DOUBLE))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 1
