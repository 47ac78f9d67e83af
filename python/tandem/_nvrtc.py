"""NVIDIA's wheel puts NVRTC where the dynamic loader does not look."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path


def load_wheels() -> None:
    """Loads each such NVRTC, so that the library's own search by name finds it."""
    if os.environ.get("TANDEM_NVRTC"):
        return
    for home in sys.path:
        for folder in ("cu13", "cuda_nvrtc"):
            for pattern in ("libnvrtc-builtins.so.*", "libnvrtc.so.*"):
                for path in Path(home, "nvidia", folder, "lib").glob(pattern):
                    with contextlib.suppress(OSError):
                        ctypes.CDLL(str(path))
