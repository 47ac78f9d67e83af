"""Runs Pallas programs on tandem, and tandem's kernels under jax.jit. docs/pallas.md is the manual."""

from __future__ import annotations

import jax

_OLDEST, _TOO_NEW = (0, 10), (0, 13)
if not _OLDEST <= jax.__version_info__ < _TOO_NEW:
    raise ImportError(
        f"tandem.jax reads JAX's internals, and knows those of 0.10 to 0.12, not {jax.__version__}; "
        "pip install 'tandem-kernels[jax]' gets a version that it knows"
    )

from ._pallas_call import disable, enable  # noqa: E402

__all__ = ["disable", "enable"]
