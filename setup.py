"""Builds the compiled loops. All else is in pyproject.toml."""

from setuptools import Extension, setup

kernel = Extension(
    "spr_cli.methods.weighted._kernel",
    ["spr_cli/methods/weighted/_kernel.c"],
    # At -O3, GCC merges the loops over pairs and loses their vector code. With traps, it keeps every branch.
    extra_compile_args=["-O2", "-ftree-vectorize", "-funroll-loops", "-fno-trapping-math"],
    optional=True,  # with no compiler, the install goes on, and NumPy does the same work
)
setup(ext_modules=[kernel])
