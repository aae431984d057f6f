"""A progress bar for long work. It is on standard error, only in a terminal, and leaves no trace."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Bar = Callable[[str, float], None]  # what is being done, and the share of all the work that is done

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar() -> Iterator[Bar]:
    if not sys.stderr.isatty():
        yield lambda description, share: None
        return
    from rich import progress
    from rich.table import Column

    from ptxtool.report.text import make_console
    from ptxtool.report.wording import one_line

    console = make_console(sys.stderr)
    label = Column(no_wrap=True, overflow="ellipsis", max_width=max(10, console.width - 40))
    display = progress.Progress(
        progress.SpinnerColumn(),
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False, table_column=label),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    task = display.add_task("", total=1.0)
    delay = threading.Timer(_QUIET_SECONDS, display.start)
    delay.start()
    try:
        yield lambda description, share: display.update(
            task, description=one_line(description), completed=share
        )
    finally:
        delay.cancel()
        delay.join()
        display.stop()
