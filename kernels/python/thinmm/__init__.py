"""Exact, losslessly packed linear layers for LLM decoding."""

from ._abi import ThinmmError, UnsupportedError, load_table, version
from ._functional import linear, pack, unpack, update
from ._module import Linear
from ._patch import patch, unpatch
from ._plan import Facts, Plan
from ._report import LayerReport, PatchReport
from ._rules import Rules
from ._weight import PackedWeight

__version__ = version()

__all__ = [
    "Facts",
    "LayerReport",
    "Linear",
    "PackedWeight",
    "PatchReport",
    "Plan",
    "Rules",
    "ThinmmError",
    "UnsupportedError",
    "linear",
    "load_table",
    "pack",
    "patch",
    "unpack",
    "unpatch",
    "update",
]
