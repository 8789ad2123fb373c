"""Processes are timed with blobkit's bytecode in place, as pip leaves it, whatever the environment says."""

import compileall

import blobkit
from blobkit import formats, oracle, patches


def compile_blobkit():
    for package in (blobkit, formats, oracle, patches):
        compileall.compile_dir(package.__path__[0], quiet=2)
