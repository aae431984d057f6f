from pathlib import Path

from ptxtool.backends.emulator.coverage import coverage_table

PAGE = Path(__file__).parents[3] / "docs" / "emulator.md"


def test_the_docs_table_is_current():
    assert coverage_table() in PAGE.read_text(), "paste in `python -m ptxtool.backends.emulator.coverage`"
