"""The thinmm command, and the gate as an assertion. Apart from thinmm, so that starting it imports no PyTorch."""

from ._assertion import assert_passes

__all__ = ["assert_passes"]
