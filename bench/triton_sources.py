"""Other people's Triton programs, which the benchmarks take from a folder of the user's."""

import ast
import contextlib
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def definitions(folder: Path, pattern: str) -> Any:
    """A script's imports, functions and settings, without its demonstrations and benchmarks."""
    (path,) = folder.glob(pattern)
    module = sys.modules[path.stem] = ModuleType(path.stem)
    for statement in ast.parse(path.read_text()).body:
        is_definition = isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
        first = statement.body[0] if isinstance(statement, ast.If) else statement
        is_setting = isinstance(first, ast.Assign) and not re.search("torch.rand|__main__", ast.unparse(statement))
        if is_definition or is_setting:
            # What fails needs a demonstration's tensors, a GPU or pytest.
            with contextlib.suppress(NameError, AttributeError, RuntimeError, ImportError):
                exec(compile(ast.Module([statement], []), path, "exec"), vars(module))
    return module
