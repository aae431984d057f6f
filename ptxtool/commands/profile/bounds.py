"""The counters and stall reasons in plain words, and what they say bounds a kernel."""

from collections import Counter
from typing import NamedTuple

from ptxtool.toolchain.ncu import Counters


class HardwareUnit(NamedTuple):
    title: str
    advice: str  # for a kernel that it bounds


UNITS = {
    "tensor": HardwareUnit("tensor pipe", "Only fewer or cheaper matrix products will speed it up much."),
    "dram": HardwareUnit("device memory", "Move fewer bytes: fuse kernels, or use narrower types."),
    "l2": HardwareUnit(
        "L2 cache", "Move fewer bytes: reuse more in each block, and use whole 32-byte sectors."
    ),
    "l1": HardwareUnit(
        "L1 and shared memory", "`run --profile` finds bank conflicts and scattered accesses."
    ),
    "issue": HardwareUnit(
        "issue slots", "Execute fewer instructions: widen loads, and hoist address arithmetic."
    ),
    "fma": HardwareUnit("FMA pipe", "Use the tensor cores or packed 16-bit arithmetic."),
    "alu": HardwareUnit("integer and logic pipe", "Hoist address arithmetic, comparisons and selects."),
    "sfu": HardwareUnit("special function pipe", "Use fewer conversions and `ex2`, `rcp`, `sqrt` or `tanh`."),
    "fp64": HardwareUnit("f64 pipe", "Use f32 where its precision is enough."),
}

_STALL_WORDS = {
    "barrier": "waiting at a barrier",
    "branch_resolving": "resolving a branch",
    "dispatch_stall": "held by the dispatcher",
    "drain": "finishing stores at exit",
    "imc_miss": "constant cache miss",
    "lg_throttle": "global memory queue full",
    "long_scoreboard": "waiting for a load or mbarrier",
    "math_pipe_throttle": "math pipe busy",
    "membar": "waiting for a fence",
    "mio_throttle": "shared memory or SFU queue full",
    "misc": "other hardware stalls",
    "no_instructions": "fetching instructions",
    "not_selected": "ready, but another warp ran",
    "selected": "issuing",
    "short_scoreboard": "waiting for shared memory or SFU",
    "sleeping": "sleeping",
    "tex_throttle": "texture queue full",
    "wait": "fixed instruction latency",
    "warpgroup_arrive": "waiting for wgmma",
}

_BUSY = 0.6  # of a unit's peak; Nsight Compute's own rules put latency first below this
_SHORT_US = 5.0


class Bottleneck(NamedTuple):
    kind: str  # a unit's key, or "grid", "launch" or "latency"
    explanation: str


def stall_words(reason: str) -> str:
    return _STALL_WORDS.get(reason, reason.replace("_", " "))


def find_bound(counters: Counters, sm_count: int) -> Bottleneck:
    use, blocks = dict(counters.utilization), counters.blocks
    if use["dram"] >= _BUSY:  # all that streams from memory passes through the L2
        del use["l2"]
    busiest = max(use, key=use.__getitem__)
    title, advice = UNITS[busiest]
    if use[busiest] >= _BUSY:
        return Bottleneck(busiest, f"Bound by the {title}, at {use[busiest]:.0%} of peak. {advice}")
    idle = f"the busiest unit, the {title}, is at {use[busiest]:.0%} of peak"
    if counters.duration_us < _SHORT_US:
        return Bottleneck(
            "launch", f"Bound by its start and end: it is short, and {idle}. Fuse it with a neighbour."
        )
    if 2 * blocks <= sm_count:
        cure = "Split the work over more blocks."
        return Bottleneck(
            "grid", f"Bound by its grid, which fills {blocks} of {sm_count} SMs: {idle}. {cure}"
        )
    stalls: Counter[str] = sum(counters.samples.values(), Counter())
    waits = [reason for reason, _ in stalls.most_common() if reason not in ("selected", "not_selected")]
    why = f" The commonest stall is {stall_words(waits[0])}." if waits else ""
    cure = "Keep more warps or more independent work in flight."
    return Bottleneck("latency", f"Bound by latency: {idle}.{why} {cure}")
