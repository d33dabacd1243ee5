"""Losslessly packed linear layers and experts for LLM decoding."""

from ._abi import ThinmmError, UnsupportedError, load_table, version
from ._experts import experts, pack_experts, update_expert
from ._experts_plan import ExpertsPlan
from ._functional import linear, pack, unpack, update
from ._module import Linear
from ._patch import patch, unpatch
from ._plan import Facts, Plan
from ._report import LayerReport, PatchReport
from ._rules import Rules
from ._weight import PackedWeight

__version__ = version()

__all__ = [
    "ExpertsPlan",
    "Facts",
    "LayerReport",
    "Linear",
    "PackedWeight",
    "PatchReport",
    "Plan",
    "Rules",
    "ThinmmError",
    "UnsupportedError",
    "experts",
    "linear",
    "load_table",
    "pack",
    "pack_experts",
    "patch",
    "unpack",
    "unpatch",
    "update",
    "update_expert",
]
