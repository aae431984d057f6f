"""The look that all tables share."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from ptxtool.core.diagnostics import Status
from ptxtool.report.wording import one_line

STATUS_STYLES = {
    Status.PASSED: "green",
    Status.FAILED: "bold red",
    Status.ERROR: "bold magenta",
    Status.SKIPPED: "yellow",
}

Cell = str | Text


class _TrimmedTable(Table):
    """Without the spaces that pad each row's end, which show in logs and diffs and wrap in a narrow pane."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        pieces = (piece for piece in super().__rich_console__(console, options) if isinstance(piece, Segment))
        for line in Segment.split_lines(pieces):
            used = cell_len("".join(segment.text for segment in line).rstrip())
            yield from Segment.adjust_line_length(line, used)
            yield Segment.line()


def plain(text: str, style: str = "") -> Text:
    """Text that rich will not read as markup, nor a terminal as commands."""
    return Text(one_line(text), style)


def status_cell(status: Status) -> Text:
    return Text(status.value, STATUS_STYLES[status])


def make_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[Cell]],
    left: Sequence[int] = (0, 1),
    fold: Sequence[int] = (0,),
    width: int | None = None,
) -> Table:
    """Columns with nothing in them are left out.

    To fit a `width`, the columns first close up, and then those in `fold` give way.
    """
    cells = [[plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    used = [index for index in range(len(headers)) if any(row[index].plain for row in cells)]
    tight = width is not None and width_of(headers, cells) > width
    table = _TrimmedTable(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 0 if tight else 1, 0, 0),
        border_style="dim",
    )
    for index in used:
        table.add_column(
            plain(headers[index]),
            justify="left" if index in left else "right",
            no_wrap=index not in fold,
            overflow="fold",
        )
    for row in cells:
        table.add_row(*(row[index] for index in used))
    return table


def width_of(headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> int:
    """The columns of screen that `make_table` needs to fold nothing."""
    widths = [max(cell_len(str(row[index])) for row in rows) for index in range(len(headers))]
    return (
        sum(max(width, len(header)) + 2 for width, header in zip(widths, headers, strict=True) if width) - 2
    )
