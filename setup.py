"""Builds the compiled loops. All else is in pyproject.toml."""

import tempfile
from glob import glob

from setuptools import Extension, setup

kernel = Extension(
    "spr_cli.compiled._kernel",
    ["spr_cli/compiled/_kernel.c"],
    depends=glob("spr_cli/compiled/*.h"),
    # At -O3, GCC merges the loops over pairs and loses their vector code. With traps, it keeps every branch.
    extra_compile_args=["-O2", "-ftree-vectorize", "-funroll-loops", "-fno-trapping-math"],
    optional=True,  # with no compiler, the install goes on, and NumPy does the same work
)
# A build folder that stays would hand its deleted modules, or its old loops, to the next install.
with tempfile.TemporaryDirectory() as fresh:
    setup(ext_modules=[kernel], options={"build": {"build_base": fresh}})
