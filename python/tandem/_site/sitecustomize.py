"""`python -m tandem` puts this folder on PYTHONPATH, so that the Python processes that a program starts follow it."""

import contextlib
import importlib
import importlib.util
import os
import sys

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
if "TANDEM_FRONT_ENDS" in os.environ and importlib.util.find_spec("tandem"):
    importlib.import_module("tandem._hooks").install()

# This file hides any other of its name.
_this = sys.modules.pop(__name__)
with contextlib.suppress(ModuleNotFoundError):
    importlib.import_module(__name__)
sys.modules.setdefault(__name__, _this)
