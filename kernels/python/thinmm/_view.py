"""A strided view of a plan's weights: what it is made of, and how torch.compile takes it apart."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ._plan import Plan

if TYPE_CHECKING:
    from typing_extensions import Self

UNPATCH = "thinmm.unpatch(model) gives ordinary weights back"


class Matrix(NamedTuple):
    """All that compiled code assumes of a plan."""

    n: int
    k: int
    dtype: torch.dtype
    out_dtype: torch.dtype


class Contents:
    """What a weight shares with its views, as tensors share a storage. While a compiler traces, it has no plan."""

    def __init__(self, matrix: Matrix, key: torch.Tensor, plain: torch.Tensor | None, plan: Plan | None) -> None:
        self.matrix, self.key, self.plain, self.plan = matrix, key, plain, plan

    @classmethod
    def of(cls, plan: Plan) -> Contents:
        plain = plan.plain
        if plain is not None and (plain.storage_offset() or not plain.is_contiguous()):
            plain = None  # A view's strides and offset are those in a contiguous matrix.
        return cls(Matrix(plan.n, plan.k, plan.dtype, plan.out_dtype), plan.key, plain, plan)

    def unpack(self) -> torch.Tensor:
        values: torch.Tensor = torch.ops.thinmm.unpack.default(self.key, *self.matrix[:3])
        return values

    def outline(self) -> torch.Tensor:
        return torch.empty(self.matrix[:2], dtype=self.matrix.dtype, device="meta")

    def keep_values(self) -> Plan:
        """A copy of the plan, for the views that an assignment leaves with the old values."""
        assert self.plan is not None
        return self.plan._like(self.plan._copy_values())

    def move_to(self, kept: Plan) -> None:
        vars(self).update(vars(Contents.of(kept)))


class View(torch.Tensor):
    """The part of PackedWeight that knows where its elements are."""

    _contents: Contents
    _made_over: torch.Tensor | None
    _whole: bool
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def _make(cls, contents: Contents, view: torch.Tensor, backing: torch.Tensor | None) -> Self:
        """The part that `view` is of the matrix. With `backing`, code that reads through a pointer finds values."""
        shape, stride, offset, device = view.shape, view.stride(), view.storage_offset(), contents.key.device
        with torch.inference_mode(False):  # A view shares its base's version, which an inference tensor lacks.
            if backing is None:
                weight = torch.Tensor._make_wrapper_subclass(
                    cls, shape, stride, offset, dtype=view.dtype, device=device
                )
                torch._C._set_throw_on_mutable_data_ptr(weight)  # An extension would write to a null pointer.
            else:
                # A slice, since torch.compile fails on a tensor that has the very storage of one of its parts.
                window, storage = torch.empty(0, dtype=view.dtype, device=device), backing.untyped_storage()[:]
                weight = torch.Tensor._make_subclass(cls, window.set_(storage, offset, shape, stride))
        n, k, dtype, _ = contents.matrix
        weight._contents, weight._made_over = contents, backing
        weight._whole = shape == (n, k) and view.dtype == dtype and view.is_contiguous()
        return weight

    @property
    def plan(self) -> Plan:
        """The plan that holds the values. A parameter keeps it until it changes its device or shape."""
        return self._contents.plan  # type: ignore[return-value]

    @property
    def _backing(self) -> torch.Tensor | None:
        """The matrix behind this view's pointer, if it has one. An assignment gives older views another."""
        plain = self._contents.plain
        return self._made_over if self._made_over is None or plain is None else plain

    def _window(self, matrix: torch.Tensor) -> torch.Tensor:
        """This view's part of a contiguous matrix."""
        elements = matrix if matrix.dtype == self.dtype else matrix.view(-1).view(self.dtype)
        return elements.as_strided(self.shape, self.stride(), self.storage_offset())

    def _is_alias_of(self, other: Any) -> bool:
        return isinstance(other, View) and other._contents.key is self._contents.key and same_place(self, other)

    # How torch.compile takes a weight apart and puts it together.

    @property
    def _key(self) -> torch.Tensor:
        return self._contents.key

    @property
    def _plain(self) -> torch.Tensor | None:
        return self._contents.plain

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
        view = contents.outline().view(-1).view(dtype).as_strided(shape, stride, offset)
        return cls._make(contents, view, None if contents.plan is None else contents.plain)


def same_place(a: torch.Tensor, b: torch.Tensor) -> bool:
    return (a.shape, a.stride(), a.storage_offset(), a.dtype) == (b.shape, b.stride(), b.storage_offset(), b.dtype)
