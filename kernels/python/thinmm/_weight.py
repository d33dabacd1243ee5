"""A packed layer's `weight`: the one door through which its values are read and written.

It and all its views are PackedWeights, so every operator on them comes to _dispatch. What is no operator is here.
"""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import torch
from torch.multiprocessing.reductions import reduce_tensor

from ._dispatch import dispatch
from ._functional import pack
from ._loan import Address
from ._plan import Plan
from ._torch import become, compiler_is_at_work, untraced
from ._view import UNPATCH, Contents, View

Conversion = Callable[[torch.Tensor], torch.Tensor]
_OWN_ATTRIBUTES = ("_contents", "_whole", "_is_param")


def warn_of_ordinary_layer(cause: str) -> None:
    """Python shows each text once."""
    warnings.warn(
        f"thinmm: after {cause}, the layer's weights are ordinary ones, so it is neither faster nor batch-invariant. "
        "thinmm.patch(model) packs them again; weight.copy_() and load_state_dict() without assign keep them packed.",
        stacklevel=1,
    )


class PackedWeight(View):
    """A plan's weights as a parameter, or a view of them. It does what an ordinary tensor would, or raises."""

    _ordinary_class: type[torch.nn.Parameter] = torch.nn.Parameter

    def __new__(cls, data: torch.Tensor, requires_grad: bool = False, **_: Any) -> Any:
        """Frameworks replace a parameter by `type(old)(values)`. That says nothing of how to pack, so it does not."""
        return torch.nn.Parameter(data, requires_grad)

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    @classmethod
    def of(cls, plan: Plan) -> PackedWeight:
        """The parameter that holds a plan's weights."""
        contents = Contents.of(plan)
        weight = cls._make(contents, contents.outline())
        weight._is_param = True
        return weight

    @classmethod
    def zeros(cls, n: int, k: int, *, device: torch.device | str, batch_invariant: bool = False) -> PackedWeight:
        """A compact BF16 parameter for a loader to write to. Its plan grows to fit what is written."""
        values = torch.zeros(n, k, dtype=torch.bfloat16, device=device)
        return cls.of(pack(values, batch_invariant=batch_invariant, grow=True))

    def _part(self, view: torch.Tensor) -> PackedWeight:
        """A subclass is for parameters, as those of torch.nn.Parameter are."""
        return PackedWeight._make(self._contents, view)

    def _attributes(self) -> dict[str, Any]:
        """What others have attached, such as a serving engine's weight_loader."""
        return {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}

    # Taking other memory. The object stays, so ties and saved references follow.

    @property
    def data(self) -> torch.Tensor:
        return super().data

    @data.setter
    @untraced
    def data(self, values: torch.Tensor) -> None:
        if self._is_alias_of(values):  # The end of `weight.data += d`.
            return
        if self._is_parameter:
            self._before_replacement(values)
        self._become_alias_of(values)

    def module_load(self, other: torch.Tensor, assign: bool = False) -> Any:
        """load_state_dict's way under torch.__future__.set_swap_module_params_on_conversion."""
        if assign and not self._is_alias_of(other):
            self._before_replacement(other)
        return super().module_load(other, assign)  # type: ignore[no-untyped-call]

    def _before_replacement(self, values: torch.Tensor | None) -> None:
        self.plan._refuse_if_captured("give a layer other weights by assignment", "Use weight.copy_()")
        if not (isinstance(values, PackedWeight) and values._whole):
            warn_of_ordinary_layer("an assignment")

    def _become_alias_of(self, values: torch.Tensor) -> None:
        if isinstance(values, PackedWeight) and values._whole:
            other: torch.Tensor = self._make(values._contents, values)
            vars(other).update({"_is_param": True} if self._is_parameter else {})
        else:
            other = values._borrow() if isinstance(values, PackedWeight) else values.detach()
            if self._is_parameter:
                other = torch.nn.Parameter(other, requires_grad=False)
                other.__class__ = self._ordinary_class if type(other) is torch.nn.Parameter else type(other)
        vars(other).update(self._attributes())
        if self.requires_grad and not other.is_inference():
            other.requires_grad_()
        become(self, other)

    def _unpack_in_place(self) -> None:
        """Views from before go on to alias it, as it borrows from their plan."""
        plain = self.plan.plain if self._whole else None
        self._become_alias_of(self._borrow() if plain is None else plain)

    def _convert(self, conversion: Conversion) -> None:
        """What Module.to() does to a parameter. On another device it is packed again."""
        with torch.no_grad():
            values = conversion(self)
        if values is self:
            return
        is_move = values.device != self.device and values.device.type in ("cuda", "cpu")
        if is_move and self._whole and values.dtype == self.dtype:
            values = PackedWeight.of(self.plan._like(values))
        else:
            warn_of_ordinary_layer(f"a conversion to {values.dtype} on {values.device.type}")
        self._become_alias_of(values)

    # Addresses. Packed weights have none, so whoever asks is lent plain ones.

    def data_ptr(self) -> int:
        if self.plan is None or compiler_is_at_work() or (self._is_parameter and _asked_by_accelerate()):
            return 0
        alias = self._show_memory()
        address = Address(alias.data_ptr())
        address.borrower = alias
        return address

    const_data_ptr = data_ptr

    def untyped_storage(self) -> torch.UntypedStorage:
        if self.plan is None or compiler_is_at_work():
            return super().untyped_storage()
        return self._show_memory().untyped_storage()

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        return self._borrow().__dlpack__(*args, **kwargs)

    def numpy(self, *, force: bool = False) -> Any:
        return (self._borrow() if self.is_cpu else self.clone()).numpy(force=force)

    def share_memory_(self) -> NoReturn:
        raise RuntimeError(f"thinmm cannot share packed weights, as it would miss another process's writes: {UNPATCH}")

    # Other methods that go round the dispatcher.

    def detach(self) -> torch.Tensor:
        """Module.to() swaps such a parameter with its detached self, which must not cost it its class or attributes."""
        alias = super().detach()
        if isinstance(alias, PackedWeight):
            alias.__class__ = type(self)
            vars(alias).update(self._attributes())
        return alias

    def apply_(self, function: Any) -> Any:
        return self.copy_(self.clone().apply_(function))

    def __format__(self, specification: str) -> str:
        return format(self.item() if self.dim() == 0 else repr(self), specification)

    def tolist(self) -> Any:
        return self.clone().tolist()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"PackedWeight({list(self.shape)} of {self.plan!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A parameter stays packed. A state's tensor becomes an ordinary one, which loads without thinmm."""
        if self.plan is None:  # PyTorch 2.11 pickles a traced weight for its cache's key.
            return str, (self._stable_hash_for_caching(),)
        if self._whole and self._is_parameter:
            return PackedWeight.of, (self.plan,), self._attributes()
        return self._values().__reduce_ex__(protocol)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "plan" in state:  # The first layout.
            state = vars(self._make(Contents.of(state["plan"]), self))
        vars(self).update(state)

    def __copy__(self) -> torch.Tensor:
        alias = self._part(self)
        vars(alias).update(vars(self))
        return alias

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        if not (self._whole and self._is_parameter):
            return self.detach().clone()
        other = memo[id(self)] = self.of(copy.deepcopy(self.plan))  # As PyTorch does, it shares no memory.
        vars(other).update(copy.deepcopy(self._attributes(), memo))
        return other

    @classmethod
    @untraced
    def __torch_dispatch__(cls, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return dispatch(op, args, kwargs or {})


def _asked_by_accelerate() -> bool:
    """Its hooks look up every parameter's address among those of tied ones. A loan would unpack the whole model."""
    return bool(sys._getframe(2).f_globals.get("__name__", "").startswith("accelerate."))


def _send(weight: PackedWeight) -> Any:
    """PyTorch shares what it sends to another process. A parameter stays packed instead, and refuses writes."""
    if weight._is_parameter or weight._plain is not None:
        return weight.__reduce_ex__(2)
    return reduce_tensor(weight._borrow(for_good=True))


ForkingPickler.register(PackedWeight, _send)
