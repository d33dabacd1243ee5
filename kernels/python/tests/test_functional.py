import copy
import gc
import pickle
import weakref

import pytest
import torch
from support import K, N, assert_product, normal, same_bits, unpackable
from torch.fx.experimental.proxy_tensor import make_fx

import thinmm
from thinmm import _memory


@pytest.mark.parametrize("leading", [(), (1,), (7,), (2, 3, 5), (130,), (300,), (0,), (2, 0)])
def test_any_leading_dimensions(device, compact, leading):
    weight, bias, x = normal(N, K, device=device), normal(N, device=device), normal(*leading, K, device=device)
    assert_product(thinmm.linear(x, thinmm.pack(weight, compact=compact), bias), x, weight, bias)


STRIDED = {
    "transposed": lambda x: x.T.contiguous().T,
    "padded": lambda x: torch.cat([x, x], 1)[:, : x.shape[1]],
    "misaligned": lambda x: torch.cat([x, x], 1)[:, 1 : x.shape[1] + 1],
    "every_other": lambda x: torch.cat([x, x], 1)[:, ::2],
    "expanded": lambda x: x[:1].expand_as(x),
}


@pytest.mark.parametrize("layout", STRIDED)
def test_strided_x_weight_and_bias(device, compact, layout):
    x, weight = (STRIDED[layout](normal(rows, K, device=device)) for rows in (5, N))
    bias = normal(2 * N, device=device)[::2]
    assert_product(thinmm.linear(x, thinmm.pack(weight, compact=compact), bias), x, weight, bias)


@pytest.mark.parametrize("transposed", [False, True])
def test_out_is_filled_and_its_surroundings_are_not(device, transposed):
    weight, x = normal(N, K, device=device), normal(5, K, device=device)
    buffer = torch.full((N + 8, N + 8), 7.0, dtype=torch.bfloat16, device=device)
    out = (buffer.T if transposed else buffer)[:5, :N]
    assert thinmm.linear(x, thinmm.pack(weight), out=out) is out
    assert_product(out, x, weight)
    out.fill_(7)
    assert (buffer == 7).all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_fp32_output(device, compact, dtype):
    weight, x = normal(N, K, device=device, dtype=dtype), normal(9, K, device=device)
    bias = normal(N, device=device, dtype=dtype)
    y = thinmm.linear(x, thinmm.pack(weight, compact=compact, out_dtype=torch.float32), bias)
    assert y.dtype == torch.float32
    assert_product(y, x, weight, bias)


def test_row_slice(device):
    weight, x = normal(N, K, device=device), normal(3, K, device=device)
    assert_product(thinmm.linear(x, thinmm.pack(weight), rows=slice(5, 42)), x, weight[5:42])


def test_batch_invariance(device):
    plan, x = thinmm.pack(normal(N, 4096, device=device), batch_invariant=True), normal(300, 4096, device=device)
    whole = thinmm.linear(x, plan)
    for m in (1, 9, 33, 130):
        assert same_bits(thinmm.linear(x[-m:], plan), whole[-m:])


def test_unpack_gives_every_bit_pattern_back(device, compact):
    weight = torch.arange(-(2**15), 2**15, device=device).to(torch.int16).view(torch.bfloat16).view(128, 512)
    assert same_bits(thinmm.unpack(thinmm.pack(weight, compact=compact)), weight)


def test_a_compact_plan_is_smaller_and_needs_no_original(device):
    weight, x = normal(512, 2048, device=device), normal(2, 2048, device=device)
    plan, original = thinmm.pack(weight), weight.clone()
    weight.fill_(torch.nan)
    assert plan.facts.format == "packed"
    assert plan.facts.owned_bytes <= 0.8 * plan.facts.original_bytes
    assert plan.route(1)
    assert_product(thinmm.linear(x, plan), x, original)


def test_update(device, compact):
    plan, x = thinmm.pack(normal(N, K, device=device), compact=compact), normal(40, K, device=device)
    new = normal(N, K)
    thinmm.update(plan, new)
    assert_product(thinmm.linear(x, plan), x, new)
    assert_product(thinmm.linear(x[0], plan), x[0], new)


def test_update_that_does_not_fit_keeps_the_old_weights(device, compact):
    old, x = normal(512, 1024, device=device), normal(300, 1024, device=device)
    plan = thinmm.pack(old.clone(), compact=compact)
    with pytest.raises(thinmm.UnsupportedError):
        thinmm.update(plan, unpackable(512, 1024, device=device))
    assert_product(thinmm.linear(x, plan), x, old)
    assert_product(thinmm.linear(x[0], plan), x[0], old)


def test_writes_to_kept_weights_are_followed_or_refused(device):
    weight, x = normal(512, 1024, device=device), normal(1, 1024, device=device)
    plan = thinmm.pack(weight, compact=False)
    weight.neg_()
    assert_product(thinmm.linear(x, plan), x, weight)
    weight.copy_(unpackable(512, 1024))
    for _ in range(2):
        with pytest.raises(thinmm.UnsupportedError):
            thinmm.linear(x, plan)


def test_plans_made_in_inference_mode_work_outside_it(device, compact):
    with torch.inference_mode():
        plan = thinmm.pack(normal(N, K, device=device), compact=compact)
    new, x = normal(N, K, device=device), normal(2, K, device=device)
    thinmm.update(plan, new)
    assert_product(thinmm.linear(x, plan), x, new)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda plan: pickle.loads(pickle.dumps(plan))])
def test_a_copy_is_a_plan_of_its_own(device, compact, duplicate):
    weight = normal(N, K, device=device)
    plan = thinmm.pack(weight.clone(), compact=compact)
    other = duplicate(plan)
    thinmm.update(plan, -weight)
    assert same_bits(thinmm.unpack(other), weight)


def test_a_plan_collected_in_a_capture_is_released_after_it(monkeypatch):
    plan = thinmm.pack(normal(N, K))
    block = weakref.ref(next(iter(plan._handle._allocator.blocks.values())))
    with monkeypatch.context() as during:
        during.setattr(_memory, "capturing", lambda: True)
        del plan
        gc.collect()
        assert block() is not None
    thinmm.pack(normal(N, K))
    assert block() is None


def test_running_out_of_memory_raises_the_allocators_error(monkeypatch):
    def refuse(*_):
        raise torch.OutOfMemoryError("no room")

    monkeypatch.setattr(_memory, "aligned_block", refuse)
    with pytest.raises(torch.OutOfMemoryError, match="no room"):
        thinmm.pack(normal(N, K))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: thinmm.pack(normal(N, K).half()), TypeError, "float16"),
        (lambda _: thinmm.pack(normal(N, K), out_dtype=torch.float16), TypeError, "out_dtype"),
        (lambda _: thinmm.pack(normal(K)), ValueError, "matrix"),
        (lambda _: thinmm.pack(normal(N, K, device="meta")), ValueError, "meta"),
        (lambda _: thinmm.linear(normal(K), normal(N, K)), TypeError, "pack"),
        (lambda plan: thinmm.linear(normal(2, K).float(), plan), TypeError, "float32"),
        (lambda plan: thinmm.linear(normal(2, K + 1), plan), ValueError, str(K + 1)),
        (lambda plan: thinmm.linear(normal(2, K, device="meta"), plan), ValueError, "meta"),
        (lambda plan: thinmm.linear(normal(2, K), plan, normal(N - 1)), ValueError, "bias"),
        (lambda plan: thinmm.linear(normal(2, K), plan, normal(N).float()), TypeError, "bias"),
        (lambda plan: thinmm.linear(normal(2, K), plan, out=normal(2, N - 1)), ValueError, "out must"),
        (lambda plan: thinmm.linear(normal(2, K), plan, out=normal(2, N).float()), TypeError, "out_dtype"),
        (lambda plan: thinmm.linear(x := normal(2, K), plan, out=x[:, :N]), ValueError, "overlap"),
        (lambda plan: thinmm.linear(normal(2, K), plan, rows=slice(N + 1)), ValueError, "rows"),
        (lambda plan: thinmm.update(plan, normal(K, N)), ValueError, "shape"),
        (lambda plan: thinmm.update(plan, normal(N, K).float()), TypeError, "float32"),
        (lambda plan: thinmm.linear(normal(K).requires_grad_(), plan).sum().backward(), RuntimeError, "inference"),
        (lambda plan: thinmm.linear(normal(K).requires_grad_(), plan, out=normal(N)), RuntimeError, "inference"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(thinmm.pack(normal(N, K)))


@pytest.mark.parametrize("rows", [None, slice(8)], ids=["direct", "operator"])
def test_deterministic_mode_fills_nothing(device, rows):
    weight, x = normal(N, K, device=device), normal(2, K, device=device)
    plan = thinmm.pack(weight)
    torch.use_deterministic_algorithms(True)
    try:
        with torch.autograd.profiler.profile(record_shapes=True) as profile:
            torch.empty(8, device=device)  # This one is filled.
            thinmm.linear(x, plan, rows=rows)
        y = thinmm.linear(x, plan, rows=rows)
    finally:
        torch.use_deterministic_algorithms(False)
    filled = [event.input_shapes[0] for event in profile.function_events if event.name == "aten::fill_"]
    assert filled == [[8]]
    assert_product(y, x, weight[rows or slice(None)])


def test_only_a_call_that_is_watched_goes_through_the_dispatcher(device, monkeypatch):
    plan, x = thinmm.pack(normal(N, K, device=device)), normal(2, K, device=device)
    assert "thinmm.linear" in make_fx(lambda x: thinmm.linear(x, plan))(x).code
    expected = thinmm.linear(x, plan, rows=slice(N))
    monkeypatch.delattr(thinmm.Plan, "of")
    assert same_bits(thinmm.linear(x, plan), expected)
