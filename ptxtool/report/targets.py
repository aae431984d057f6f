"""What `check` found for each entry: a row for each architecture, or a matrix where there are many."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from ptxtool.core.diagnostics import Status
from ptxtool.core.targets import Arch
from ptxtool.pipeline.results import TargetResult
from ptxtool.report.tables import STATUS_STYLES, Cell, make_table, plain, status_cell, width_of

_MOST_ARCHES_AS_ROWS = 4
_HEADERS = ("entry", "arch", "status", "regs", "spills", "shared", "occupancy")
_LEGEND = "Each cell is registers per thread; `+N` is bytes spilled, and `-` is skipped."


def render_targets(targets: Sequence[TargetResult], width: int) -> Iterator[RenderableType]:
    by_file: dict[str, list[TargetResult]] = defaultdict(list)
    for target in targets:
        by_file[target.file].append(target)
    any_matrix = False
    for file, group in by_file.items():
        yield plain(file, "bold")
        if all(target.status is Status.SKIPPED for target in group):
            pass
        elif len({target.arch for target in group}) > _MOST_ARCHES_AS_ROWS:
            any_matrix = True
            yield from _matrices(group, width)
        else:
            yield make_table(_HEADERS, map(_row, group), left=(0, 1, 2, 6), fold=(0, 6))
        yield from _reasons(group)
        yield Text()
    if any_matrix:
        yield Text(_LEGEND, "dim")


def _row(target: TargetResult) -> list[Cell]:
    occupancy = Text()
    if target.occupancy is not None:
        occupancy.append(f"{target.occupancy:4.0%} ").append(target.occupancy_limit or "", "dim")
    return [
        target.entry or "",
        target.arch,
        status_cell(target.status),
        "" if target.registers is None else str(target.registers),
        Text(_bytes(target.spill_bytes), "bold yellow" if target.spill_bytes else ""),
        _bytes(target.shared_bytes),
        occupancy,
    ]


def _bytes(count: int | None) -> str:
    return "" if count is None else f"{count:,} B" if count else "0"


def _matrices(targets: Sequence[TargetResult], width: int) -> Iterator[RenderableType]:
    """Entries down and architectures across, continued below when they pass the screen's edge."""
    cells = {(target.entry, target.arch): _matrix_cell(target) for target in targets}
    entries = list(dict.fromkeys(target.entry for target in targets))
    arches = sorted({target.arch for target in targets}, key=lambda name: Arch.parse(name) or Arch(0))

    def rows(shown: list[str]) -> list[list[Cell]]:
        return [[entry or "", *(cells.get((entry, arch), "") for arch in shown)] for entry in entries]

    while arches:
        count = len(arches)
        while (
            count > _MOST_ARCHES_AS_ROWS
            and width_of(["entry", *arches[:count]], rows(arches[:count])) > width
        ):
            count -= 1
        yield make_table(["entry", *arches[:count]], rows(arches[:count]), left=(0,))
        if arches := arches[count:]:
            yield Text()


def _matrix_cell(target: TargetResult) -> Text:
    if target.status is Status.SKIPPED:
        return Text("-", "dim")
    if target.status is not Status.PASSED or target.registers is None:
        return status_cell(target.status)
    if target.spill_bytes:
        return Text(f"{target.registers}+{target.spill_bytes}", "bold yellow")
    return Text(str(target.registers), STATUS_STYLES[Status.PASSED])


def _reasons(targets: Sequence[TargetResult]) -> Iterator[Text]:
    arches: dict[tuple[Status, str], dict[str, None]] = defaultdict(dict)
    for target in targets:
        if target.reason:
            arches[target.status, target.reason][target.arch] = None
    for (status, reason), names in arches.items():
        listed = ", ".join(name for name in names if name)
        yield status_cell(status) + plain(
            f"{' for ' if listed else ''}{listed}: {reason}", "not bold default"
        )
