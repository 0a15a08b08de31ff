"""This process's resident memory in bytes, on Linux.

`getrusage` would not do: a child's peak starts at its parent's size.
"""

from pathlib import Path

STATUS = Path("/proc/self/status")


def _read(field: str) -> int:
    fields = dict(line.split(":", 1) for line in STATUS.read_text().splitlines())
    return int(fields[field].removesuffix("kB")) * 1024


def resident() -> int:
    return _read("VmRSS")


def peak_resident() -> int:
    return _read("VmHWM")
