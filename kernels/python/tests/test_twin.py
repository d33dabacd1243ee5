"""Saved references, views, writes, ties and assignments, in any order, on a patched model and on its twin.

THINMM_TWIN_STEPS asks for a longer run, from a fresh seed.
"""

import copy
import ctypes
import os
import random

import pytest
import torch
from support import assert_product, layer_of, normal, same_bits, unpackable
from writes import ASSIGNMENTS, WRITES

import thinmm

N, K = 16, 128
STEPS_IN_A_LIFE = 50
MOST_SAVED = 6


class World:
    def __init__(self, model):
        self.model, self.saved, self.addresses = model, [], []

    def matrices(self):
        weights = [module.weight for module in self.model.values()]
        return [tensor for tensor in weights + self.saved if tensor.shape == (N, K)]

    def save(self, tensor):
        self.saved = [*self.saved[1 - MOST_SAVED :], tensor]


SOURCES = {
    "parameter": lambda module, _: module.weight,
    "data": lambda module, _: module.weight.data,
    "entry": lambda module, _: module.state_dict()["weight"],
    "rows": lambda module, _: module.weight[3:9],
    "new": lambda _, w: w,
    "new, transposed": lambda _, w: w.view(K, N).T,
    "part of a buffer": lambda _, w: torch.stack([w, w])[1],
}
VIEWS = {
    "T": lambda t: t.transpose(0, -1),
    "detach": lambda t: t.detach(),
    "slice": lambda t: t[..., ::2],
    "all": lambda t: t[:],
    "copy.copy": copy.copy,
    "DLPack": lambda t: torch.from_dlpack(t.detach()),
    "set_": lambda t: t.new_empty(0).set_(t),
}


def draw_step(draw, twin):
    """A name, and a function of a world and of new values. Choices are made on the twin, and hold for both."""
    name, other = draw.choice("ab"), draw.choice(list(twin.model))
    source, view = draw.choice(list(SOURCES)), draw.choice(list(VIEWS))
    write, assignment = draw.choice(list(WRITES)), draw.choice(list(ASSIGNMENTS))
    first, second = (draw.randrange(len(twin.matrices())) for _ in range(2))
    assign, mine = draw.random() < 0.5, lambda world: world.model[name]

    def load(world, _):
        world.model[other].load_state_dict({"weight": world.matrices()[first].data}, strict=False, assign=assign)

    def assign_and_keep(world, w):
        ASSIGNMENTS[assignment](mine(world), w)
        world.save(w)

    steps = {
        f"save {other}'s {source}": lambda world, w: world.save(SOURCES[source](world.model[other], w)),
        f"{name}: {assignment}": assign_and_keep,
        f"tie {other} to {name}": lambda world, _: setattr(world.model[other], "weight", mine(world).weight),
        f"{name} takes matrix {first}": lambda world, _: setattr(
            mine(world), "weight", torch.nn.Parameter(world.matrices()[first], False)
        ),
        f"matrix {first}.data = {second}": lambda world, _: setattr(
            world.matrices()[first], "data", world.matrices()[second]
        ),
        f"{other} loads matrix {first}, {assign=}": load,
        "convert": lambda world, _: world.model.float().bfloat16(),
        "deepcopy": lambda world, _: setattr(world, "model", copy.deepcopy(world.model)),
        "forget": lambda world, _: (world.saved.clear(), world.addresses.clear()),
        f"write to matrix {first}": lambda world, w: world.matrices()[first].copy_(w),
    }
    if twin.model[name].weight.is_contiguous():
        steps[f"{name}: {write}"] = lambda world, w: WRITES[write](mine(world), w)
    if twin.matrices()[first].is_contiguous():
        steps[f"keep the address of matrix {first}"] = lambda world, _: setattr(
            world, "addresses", [(alias := world.matrices()[first].data, ctypes.c_void_p(alias.data_ptr()))]
        )
    if twin.addresses:
        steps["write to it"] = lambda world, w: ctypes.memmove(world.addresses[0][1], w.data_ptr(), w.nbytes)
    if twin.saved:
        index = draw.randrange(len(twin.saved))
        steps[f"save {view} of {index}"] = lambda world, _: world.save(VIEWS[view](world.saved[index]))
        steps[f"write to {index}"] = lambda world, _: world.saved[index].data[1:].neg_()
        steps[f"drop {index}"] = lambda world, _: world.saved.pop(index)
    return draw.choice(list(steps.items()))


def is_allowed(step, twin, w):
    """Takes the step, unless PyTorch refuses a copy between overlapping tensors."""
    try:
        with torch.random.fork_rng(devices=[]):
            step(twin, w)
    except RuntimeError as error:
        if "single memory location" not in str(error):
            raise
        return False
    return True


def assert_alike(patched, twin):
    for ours, theirs in zip(patched.matrices() + patched.saved, twin.matrices() + twin.saved):
        assert same_bits(ours.clone(), theirs)


def live(draw, log):
    """Returns how many calls found packed weights alone."""
    embedding = torch.nn.Embedding(N, K, dtype=torch.bfloat16)
    model = torch.nn.ModuleDict({"a": layer_of(N, K), "b": layer_of(N, K), "embedding": embedding})
    patched, twin, packed_calls = World(copy.deepcopy(model.requires_grad_(False))), World(model), 0
    for _ in range(STEPS_IN_A_LIFE):
        if draw.random() < 0.3:
            log.append(draw.choice(["unpatch", *7 * ["patch"]]))
            thinmm.unpatch(patched.model) if log[-1] == "unpatch" else thinmm.patch(patched.model, min_bytes=0)
        (name, step), w = draw_step(draw, twin), draw.choice([unpackable, *7 * [normal]])(N, K)
        log.append(name)
        if is_allowed(step, twin, w.clone()):
            step(patched, w.clone())
        if draw.random() < 0.5:
            log.append("call")
            for name in "ab":
                x, ours, theirs = normal(2, K), patched.model[name], twin.model[name]
                if theirs.weight.float().abs().max() < 1e30:  # Writes of bits can give anything.
                    assert_product(ours(x), x, theirs.weight, theirs.bias)
                packed_calls += isinstance(ours.weight, thinmm.PackedWeight) and ours.weight.plan._loan is None
        assert_alike(patched, twin)
    return packed_calls


@torch.no_grad()
def run_lives(live, usual_count):
    steps = int(os.environ.get("THINMM_TWIN_STEPS", "0"))
    first_seed, lives = (random.randrange(1 << 32), -(-steps // STEPS_IN_A_LIFE)) if steps else (0, usual_count)
    packed_calls = 0
    for seed in range(first_seed, first_seed + lives):
        log = []
        torch.manual_seed(seed)
        try:
            packed_calls += live(random.Random(seed), log)
        except Exception as error:
            raise AssertionError(f"with seed {seed}, after: {'; '.join(log)}") from error
    print(f"{lives * STEPS_IN_A_LIFE} steps from seed {first_seed}, with {packed_calls} calls on packed weights alone")
    assert packed_calls > 5 * lives


@pytest.mark.filterwarnings("ignore:thinmm")
def test_a_patched_model_behaves_as_its_twin():
    run_lives(live, 60)
