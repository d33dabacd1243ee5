"""A packed layer's `weight`: the one door through which its values are read and written.

It and all its views are PackedWeights, so every operator on them comes to _dispatch. What is no operator is here.
"""

from __future__ import annotations

import copy
import sys
from typing import Any, NoReturn

import torch

from ._dispatch import dispatch
from ._functional import pack, untraced, update
from ._plan import Plan
from ._view import UNPATCH, Contents, View


class PackedWeight(View):
    """A plan's weights as a parameter, or a view of them. A write to it takes effect or raises; it is never lost."""

    def __new__(cls, data: torch.Tensor, requires_grad: bool = False) -> Any:
        """Frameworks replace a parameter by `type(old)(values)`. That says nothing of how to pack, so it does not."""
        return torch.nn.Parameter(data, requires_grad)

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    @classmethod
    def of(cls, plan: Plan) -> PackedWeight:
        """The parameter that holds a plan's weights."""
        contents = Contents.of(plan)
        weight = cls._make(contents, contents.outline(), contents.plain)
        weight._is_param = True
        return weight

    @classmethod
    def zeros(cls, n: int, k: int, *, device: torch.device | str, batch_invariant: bool = False) -> PackedWeight:
        """A compact BF16 parameter for a loader to write to. Its plan grows to fit what is written."""
        values = torch.zeros(n, k, dtype=torch.bfloat16, device=device)
        return cls.of(pack(values, batch_invariant=batch_invariant, grow=True))

    def _for_state_dict(self) -> PackedWeight:
        """An alias with storage, since safetensors and others read a state's tensors through their pointers."""
        contents = self._contents
        if contents.plain is not None or contents.plan is None:
            return self._make(contents, self, contents.plain if contents.plan else None)
        return self._make(contents, self, contents.plan._mirrored())

    # Assignment, which is no operator.

    @property
    def data(self) -> torch.Tensor:
        return super().data

    @data.setter
    @untraced
    def data(self, values: torch.Tensor) -> None:
        if self._is_alias_of(values):  # The end of `weight.data += d`.
            return
        if not (self._whole and isinstance(self, torch.nn.Parameter)):
            raise RuntimeError("thinmm cannot point a view of packed weights at other memory: use copy_()")
        plan = self.plan
        if values.dtype != plan.dtype:
            raise TypeError(f"packed weights cannot change from {plan.dtype} to {values.dtype}: {UNPATCH}")
        if values.shape == self.shape and values.device == self.device:
            self._replace_values(values, keep_views=sys.getrefcount(self._contents) > 2)
            self._contents = Contents.of(plan)
        else:
            moved = PackedWeight.of(plan._like(values))
            torch._C.TensorBase.data.__set__(self, moved)  # type: ignore[attr-defined]
            vars(self).update(vars(moved))

    def _replace_values(self, values: torch.Tensor, keep_views: bool) -> None:
        """The plan takes the values, so that graphs see them. Whoever saved the old ones to put them back has them."""
        plan, contents = self.plan, self._contents
        with plan._lock:
            if not keep_views:
                update(plan, values)
                return
            kept = contents.keep_values()
            kept._mirror, plan._mirror = plan._mirror, None
            try:
                update(plan, values)
            except Exception:
                plan._mirror = kept._mirror
                raise
            contents.move_to(kept)

    # Methods that go round the dispatcher.

    def _attributes(self) -> dict[str, Any]:
        """What others have attached, such as a serving engine's weight_loader."""
        return {name: value for name, value in vars(self).items() if name not in ("_contents", "_made_over", "_whole")}

    def detach(self) -> torch.Tensor:
        """Module.to() swaps such a parameter with its detached self, which must not cost it its attributes."""
        alias = super().detach()
        vars(alias).update({name: value for name, value in self._attributes().items() if name != "_is_param"})
        return alias

    def untyped_storage(self) -> torch.UntypedStorage:
        """Frameworks tell weights apart by their storage's address, so one that holds nothing gives the key's."""
        storage, backing = super().untyped_storage(), self._backing
        if backing is not None and backing.data_ptr() != storage.data_ptr():
            storage = backing.untyped_storage()[:]
        elif backing is None and self.plan is not None:
            storage.data_ptr = self._key.data_ptr  # type: ignore[method-assign]
        return storage

    def data_ptr(self) -> int:
        """0 without storage, as for a meta tensor: accelerate asks every parameter."""
        backing = self._backing
        return 0 if backing is None else backing.data_ptr() + int(self.storage_offset()) * self.element_size()

    def share_memory_(self) -> NoReturn:
        raise RuntimeError(f"thinmm cannot share packed weights, as it would miss another process's writes: {UNPATCH}")

    def apply_(self, function: Any) -> Any:
        return self.copy_(self.clone().apply_(function))

    def __format__(self, specification: str) -> str:
        return format(self.item() if self.dim() == 0 else repr(self), specification)

    def tolist(self) -> Any:
        return self.clone().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        """A read-only copy, since a write to it could not be noticed."""
        array = self.clone().numpy(force=force)
        array.flags.writeable = False
        return array

    def __repr__(self) -> str:  # type: ignore[override]
        return f"PackedWeight({list(self.shape)} of {self.plan!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A parameter stays packed. A state's tensor becomes an ordinary one, which loads without thinmm."""
        if self.plan is None:  # PyTorch 2.11 pickles a traced weight for its cache's key.
            return str, (self._stable_hash_for_caching(),)
        if self._whole and isinstance(self, torch.nn.Parameter):
            return PackedWeight.of, (self.plan,), self._attributes()
        values = self._backing
        return self._window(self._contents.unpack() if values is None else values).__reduce_ex__(protocol)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "plan" in state:  # As version 0.1 wrote it.
            state = vars(self._make(Contents.of(state["plan"]), self, None))
        vars(self).update(state)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        if not (self._whole and isinstance(self, torch.nn.Parameter)):
            return self.detach().clone()
        other = memo[id(self)] = PackedWeight.of(copy.deepcopy(self.plan, memo))
        vars(other).update(copy.deepcopy(self._attributes(), memo))
        return other

    @classmethod
    @untraced
    def __torch_dispatch__(cls, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return dispatch(op, args, kwargs or {})
