"""A strided view of a plan's weights: what it is made of, and how torch.compile takes it apart."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ._plan import Plan
from ._torch import point_at, refuse_pointer

if TYPE_CHECKING:
    from typing_extensions import Self

UNPATCH = "thinmm.unpatch(model) gives ordinary weights back"
_NO_ADDRESS = (
    f"thinmm: packed weights have no address. Pass weight.clone(); or {UNPATCH}; or in vLLM or SGLang, name the layer "
    "in THINMM_SKIP"
)


class Matrix(NamedTuple):
    """All that compiled code assumes of a plan."""

    n: int
    k: int
    dtype: torch.dtype
    out_dtype: torch.dtype
    depth: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """The parameter's. That of experts has a matrix for each."""
        return (self.depth, self.n // self.depth, self.k) if self.depth else (self.n, self.k)


class Contents:
    """What a weight shares with its views, as tensors share a storage. While a compiler traces, it has no plan."""

    def __init__(self, matrix: Matrix, key: torch.Tensor, plain: torch.Tensor | None, plan: Plan | None) -> None:
        self.matrix, self.key, self.plain, self.plan = matrix, key, plain, plan

    @classmethod
    def of(cls, plan: Plan) -> Contents:
        plain = plan.plain
        if plain is not None and (plain.storage_offset() or not plain.is_contiguous()):
            plain = None  # A view's strides and offset are those in a contiguous matrix.
        return cls(Matrix(plan.n, plan.k, plan.dtype, plan.out_dtype, plan._depth), plan.key, plain, plan)

    def values(self) -> torch.Tensor:
        """The plain weights where there are any, or else an unpacked copy."""
        if self.plain is not None:
            return self.plain
        if self.plan is not None and (lent := self.plan._lent_values()) is not None:
            return lent
        values: torch.Tensor = torch.ops.thinmm.unpack.default(self.key, *self.matrix[:3])
        return values

    def outline(self) -> torch.Tensor:
        return torch.empty(self.matrix.shape, dtype=self.matrix.dtype, device="meta")

    def __deepcopy__(self, _memo: object) -> None:
        """torch.distributed.checkpoint copies a tensor's attributes to its plain copy, which has no use for these."""


class View(torch.Tensor):
    """The part of PackedWeight that knows where its elements are."""

    _contents: Contents
    _whole: bool
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def _make(cls, contents: Contents, view: torch.Tensor, storage: torch.UntypedStorage | None = None) -> Self:
        """The part that `view` is of the matrix. With a storage, code that reads through a pointer finds values."""
        shape, stride, offset, device = view.shape, view.stride(), view.storage_offset(), contents.key.device
        if storage is None and contents.plain is not None and contents.plan is not None:
            # A slice, since torch.compile fails on a tensor that has the very storage of one of its parts.
            storage = contents.plain.untyped_storage()[:]
        with torch.inference_mode(False):  # A view shares its base's version, which an inference tensor lacks.
            if storage is None:
                weight = torch.Tensor._make_wrapper_subclass(
                    cls, shape, stride, offset, dtype=view.dtype, device=device
                )
                refuse_pointer(weight, _NO_ADDRESS)
            else:
                window = torch.empty(0, dtype=view.dtype, device=device)
                weight = torch.Tensor._make_subclass(cls, window.set_(storage, offset, shape, stride))
        matrix, weight._contents = contents.matrix, contents
        weight._whole = shape == matrix.shape and view.dtype == matrix.dtype and view.is_contiguous()
        return weight

    def _part(self, view: torch.Tensor) -> View:
        """Another view of the same weights."""
        return self._make(self._contents, view)

    @property
    def plan(self) -> Plan:
        """The plan that holds the values. A parameter keeps it until it changes its device."""
        return self._contents.plan  # type: ignore[return-value]

    @property
    def _is_parameter(self) -> bool:
        return "_is_param" in vars(self)

    def _window(self, matrix: torch.Tensor, first_row: int = 0) -> torch.Tensor:
        """This view's part of a contiguous matrix, or of its rows from `first_row` on."""
        elements = matrix if matrix.dtype == self.dtype else matrix.view(-1).view(self.dtype)
        offset = self.storage_offset() - first_row * self._row_length if first_row else self.storage_offset()
        return elements.as_strided(self.shape, self.stride(), offset)

    @property
    def _row_length(self) -> int:
        """In this view's elements."""
        matrix = self._contents.matrix
        return matrix.k * matrix.dtype.itemsize // self.dtype.itemsize

    def _rows(self) -> range:
        """Those of the plan that must be unpacked to reach this view."""
        if not self.plan._depth:
            return range(self.plan.n)
        if self.numel() == 0:
            return range(0)
        first = int(self.storage_offset())
        last = first + sum((size - 1) * stride for size, stride in zip(self.shape, self.stride()))
        return self.plan._rows_around(first // self._row_length, last // self._row_length + 1)

    def _values(self) -> torch.Tensor:
        """An ordinary tensor to read."""
        plan = self._contents.plan
        if plan is None or plan._loan is not None or len(rows := self._rows()) == plan.n:
            return self._window(self._contents.values())
        return self._window(plan._copy_rows(rows), rows.start)

    def _borrow(self, *, for_good: bool = False) -> torch.Tensor:
        """An ordinary tensor that aliases this one."""
        plain = self._contents.plain
        with torch.inference_mode(False):
            return self._window(self.plan._lend(for_good) if plain is None else plain).detach()

    def _show_memory(self) -> torch.Tensor:
        """Borrows for as long as this tensor lives, as its address must stay good for that long."""
        if self._plain is not None:
            return self._borrow()
        if self._is_parameter:
            self.plan._refuse_if_captured("give a parameter's address", "Take it from a state_dict() entry")
        alias = self._borrow()
        point_at(self, self._make(self._contents, self, alias.untyped_storage()))
        return alias

    def _hide_memory(self) -> None:
        point_at(self, self._part(self))

    def _is_alias_of(self, other: Any) -> bool:
        return isinstance(other, View) and other._contents.key is self._contents.key and same_place(self, other)

    # How torch.compile takes a weight apart and puts it together.

    # Without Python frames, which PyTorch 2.10 would compile in turn, for ever.
    _key: Any = property(attrgetter("_contents.key"))
    _plain: Any = property(attrgetter("_contents.plain"))

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        names = ["_key"] if self._plain is None else ["_key", "_plain"]
        return names, (tuple(self._contents.matrix), self.dtype, self.storage_offset())

    def _stable_hash_for_caching(self) -> str:
        """What the compiler's cache must tell apart. Left to itself, it overlooks the strides or even the shape."""
        return repr((self.__tensor_flatten__(), self.shape, self.stride(), self.device, self.requires_grad))

    @classmethod
    def __tensor_unflatten__(cls, parts: dict[str, torch.Tensor], context: Any, shape: Any, stride: Any) -> Self:
        (matrix, dtype, offset), key = context, parts["_key"]
        if type(key) in (torch.Tensor, torch.nn.Parameter) and not key.is_meta and not torch._is_functional_tensor(key):
            contents = Contents.of(Plan.of(key))
        else:
            contents = Contents(Matrix(*matrix), key, parts.get("_plain"), None)
        return cls._make(contents, contents.outline().view(-1).view(dtype).as_strided(shape, stride, offset))


def same_place(a: torch.Tensor, b: torch.Tensor) -> bool:
    return (a.shape, a.stride(), a.storage_offset(), a.dtype) == (b.shape, b.stride(), b.storage_offset(), b.dtype)
