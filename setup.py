"""Builds the extension with the Makefile, so that the wheel and the C library are compiled alike."""

import re
import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

BUILT = "build/python/_native.abi3.so"


class BuildWithMake(build_ext):
    def build_extension(self, extension: Extension) -> None:
        self.spawn(["make", BUILT, f"PYTHON={sys.executable}", "VARIANT="])
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILT, target)


setup(
    version=re.findall(r'TD_VERSION "(.*)"', Path("include/tandem.h").read_text())[0],
    ext_modules=[Extension("tandem._native", [], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithMake},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
