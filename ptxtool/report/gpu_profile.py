"""A GPU profile as text and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console, RenderableType
from rich.text import Text

from ptxtool.commands.profile.bounds import UNITS, stall_words
from ptxtool.commands.profile.hotspots import Hotspot, Stalls
from ptxtool.commands.profile.profile import LaunchProfile
from ptxtool.core.source import Span
from ptxtool.report.tables import Cell, make_table, plain
from ptxtool.report.wording import case_name, counted, duration, line_code, short_place

_ALWAYS_SHOWN = ("tensor", "dram", "issue")
_LEAST_USE = 0.05
_MAIN_STALLS, _MAIN_CALLS = 2, 2
_LEAST_MAIN_SHARE, _LEAST_CALL_SHARE = 0.1, 0.01
_BAR_WIDTH = 30


def title_of(profile: LaunchProfile) -> str:
    launch = f", launch {profile.index + 1}" if profile.index else ""
    return f"{profile.result.spec} {case_name(profile.result)}{launch}: {profile.counters.entry}"


def facts_of(profile: LaunchProfile) -> str:
    counters = profile.counters
    return (
        f"{duration(counters.duration_us)} at {counters.sm_mhz} MHz on {profile.result.device}, "
        f"grid {profile.grid}, block {profile.block}, {counters.occupancy:.0%} occupancy, "
        f"{counted(profile.samples, 'sample')}"
    )


def units_of(profile: LaunchProfile) -> list[tuple[str, float]]:
    """The busiest first."""
    ranked = sorted(profile.counters.utilization.items(), key=lambda item: -item[1])
    return [(UNITS[unit].title, use) for unit, use in ranked if use >= _LEAST_USE or unit in _ALWAYS_SHOWN]


def main_stalls(stalls: Stalls) -> list[str]:
    shares = [(reason, count / stalls.total()) for reason, count in stalls.most_common(_MAIN_STALLS)]
    return [f"{share:.0%} {stall_words(reason)}" for reason, share in shares if share >= _LEAST_MAIN_SHARE]


def main_calls(spot: Hotspot) -> list[tuple[Span, str]]:
    """Each with its place, and its part of the samples where there are several."""
    return [
        (call, short_place(call) + (f" ({count / spot.samples:.0%})" if count < spot.samples else ""))
        for call, count in spot.calls.most_common(_MAIN_CALLS)
        if count >= _LEAST_CALL_SHARE * spot.samples
    ]


def print_profiles(console: Console, profiles: Sequence[LaunchProfile], top: int) -> None:
    for profile in profiles:
        for part in _parts(profile, top, "#" if console.options.ascii_only else "■"):
            console.print(part)
            console.print()


def _parts(profile: LaunchProfile, top: int, block: str) -> Iterator[RenderableType]:
    head = [plain(title_of(profile), "bold underline"), plain(facts_of(profile), "dim")]
    yield Text("\n").join([*head, plain(profile.bound.explanation, "bold")])
    bars: Iterator[list[Cell]] = (
        [name, f"{use:.0%}", Text(block * round(_BAR_WIDTH * use), "cyan")] for name, use in units_of(profile)
    )
    yield make_table(("unit", "of peak", ""), bars, left=(0, 2))
    for kind, spots in (("line", profile.lines), ("macro", profile.macros)):
        if spots:
            rows = [_row(spot, profile.samples) for spot in spots[:top]]
            headers = ("samples", kind, "main stalls", "called from")
            yield make_table(headers, rows, left=(1, 2, 3), fold=(1, 2, 3))


def _row(spot: Hotspot, samples: int) -> list[Cell]:
    name = plain(spot.macro or "(no PTX line)")
    if spot.line:
        name = Text.assemble(plain(short_place(spot.line), "blue"), "\n", plain(line_code(spot.line)))
    return [
        Text(f"{spot.samples / samples:.1%}", "bold"),
        name,
        Text("\n".join(main_stalls(spot.stalls))),
        Text("\n").join(plain(place, "dim") for _, place in main_calls(spot)),
    ]


def profile_document(profile: LaunchProfile) -> dict[str, Any]:
    def place(span: Span | None) -> dict[str, Any]:
        return {"file": span.path if span else None, "line": span.line if span else None}

    def counts(spot: Hotspot) -> dict[str, Any]:
        return {
            "samples": spot.samples,
            "share": spot.samples / profile.samples,
            "stalls": dict(spot.stalls.most_common()),
            "calls": [{**place(call), "samples": count} for call, count in spot.calls.most_common()],
        }

    result, counters = profile.result, profile.counters
    return {
        "spec": result.spec,
        "shape": result.shape,
        "variant": result.variant,
        "launch": profile.index,
        "entry": counters.entry,
        "duration_us": counters.duration_us,
        "sm_mhz": counters.sm_mhz,
        "occupancy": counters.occupancy,
        "utilization": dict(counters.utilization),
        "bound": profile.bound.kind,
        "explanation": profile.bound.explanation,
        "samples": profile.samples,
        "lines": [{**place(spot.line), **counts(spot)} for spot in profile.lines],
        "macros": [{"name": spot.macro, **counts(spot)} for spot in profile.macros],
        "instructions": [
            {
                "address": each.instruction.address,
                "text": each.instruction.text,
                **place(each.line),
                "live_registers": each.instruction.live_registers,
                "stalls": dict(each.stalls.most_common()),
            }
            for each in profile.code
        ],
    }
