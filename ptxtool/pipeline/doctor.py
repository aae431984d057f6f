"""`doctor`: what this machine has, and what to do about each gap."""

from importlib.metadata import PackageNotFoundError, version


def installed_version(package: str = "ptxtool") -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"
