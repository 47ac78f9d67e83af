"""NVIDIA's wheel puts NVRTC where the dynamic loader does not look."""

import contextlib
import ctypes
import os
import re
import sys
from pathlib import Path

_OLDEST = (12, 4)  # as in cuda/nvrtc.c


def newest_wheels(homes: list[str]) -> list[tuple[Path, Path]]:
    """The built-ins and the library of the newest usable wheel of each major version: a name finds only one."""
    found: dict[tuple[int, int], Path] = {}
    for home in homes:
        for folder in ("cu13", "cuda_nvrtc"):
            for builtins in Path(home, "nvidia", folder, "lib").glob("libnvrtc-builtins.so.*"):
                if version := re.search(r"\.so\.(\d+)\.(\d+)$", builtins.name):
                    found.setdefault((int(version[1]), int(version[2])), builtins)
    by_major = {version[0]: found[version] for version in sorted(found) if version >= _OLDEST}
    return [(builtins, builtins.with_name(f"libnvrtc.so.{major}")) for major, builtins in by_major.items()]


def load_wheels() -> None:
    """So that the library's own search by name finds them. It chooses among these and the toolkits."""
    if os.environ.get("TANDEM_NVRTC"):
        return
    for builtins, library in newest_wheels(sys.path):
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(builtins))
            ctypes.CDLL(str(library))
