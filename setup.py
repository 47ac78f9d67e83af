"""Builds the extension with the Makefile, so that the wheel and the C library are compiled alike."""

import re
import shutil
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Free-threaded Python has no stable ABI, so its objects get a folder of their own and its wheel serves one version.
IS_STABLE = not sysconfig.get_config_var("Py_GIL_DISABLED")
FOLDER = "build" if IS_STABLE else f"build/{sysconfig.get_config_var('SOABI')}"
BUILT = f"{FOLDER}/python/_native.abi3.so"


class BuildWithMake(build_ext):
    def build_extension(self, extension: Extension) -> None:
        self.spawn(["make", BUILT, f"PYTHON={sys.executable}", "VARIANT=", f"BUILD={FOLDER}"])
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILT, target)


setup(
    version=re.findall(r'TD_VERSION "(.*)"', Path("include/tandem.h").read_text())[0],
    ext_modules=[Extension("tandem._native", [], py_limited_api=IS_STABLE)],
    cmdclass={"build_ext": BuildWithMake},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if IS_STABLE else {},
)
