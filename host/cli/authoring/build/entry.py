"""The module that a Python plugin is built from.

A call has no files, so a module is there only if the build imported it. The standard library imports these on their
first use: for `strptime`, `encode`, `Counter.most_common`, `copy`, a warning and a traceback.
"""

import encodings
import importlib
import pkgutil
from contextlib import suppress

LAZY_MODULES = ["_strptime", "copyreg", "heapq", "linecache", "traceback", "unicodedata", "warnings"]

for name in LAZY_MODULES + [codec.name for codec in pkgutil.iter_modules(encodings.__path__, "encodings.")]:
    # Some codecs exist only on other platforms.
    with suppress(ImportError):
        importlib.import_module(name)

# The bindings look for the plugin's class in this module.
globals().update({name: value for name, value in vars(importlib.import_module("plugin")).items() if name[0] != "_"})
