"""The Python package in the checkout, over the library that lies beside the program."""

import importlib
import os

from support.program import PROGRAM

os.environ.setdefault("NNFERRY_LIBRARY", str(PROGRAM.with_name("libnnferry.so")))
nnferry = importlib.import_module("nnferry")
