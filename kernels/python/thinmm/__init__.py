"""Exact, losslessly packed linear layers for LLM decoding."""

from ._abi import ThinmmError, UnsupportedError, load_table, version
from ._functional import linear, pack, unpack, update
from ._module import Linear
from ._patch import LayerReport, PatchReport, patch
from ._plan import Facts, Plan

__version__ = version()

__all__ = [
    "Facts",
    "LayerReport",
    "Linear",
    "PatchReport",
    "Plan",
    "ThinmmError",
    "UnsupportedError",
    "linear",
    "load_table",
    "pack",
    "patch",
    "unpack",
    "update",
]
