"""The command line. Commands import their work when called, so that `--help` stays quick."""

from ptxtool.cli.frame import main

__all__ = ["main"]
