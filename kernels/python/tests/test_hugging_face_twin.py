"""test_twin's property for fused experts, whose views reach any part of any of their matrices."""

import copy
import operator

import pytest
import torch
from fused_support import EXPERTS, STACKS, fused_layer, is_packed, runs_the_kernel
from support import normal
from test_twin import STEPS_IN_A_LIFE, VIEWS, World, is_allowed, run_lives

import thinmm

WRITES = {
    "copy_": lambda t, w: t.copy_(w),
    "copy_ with broadcasting": lambda t, w: t.copy_(w[:1].float()),
    "zero_": lambda t, _: t.zero_(),
    "sub_": lambda t, w: t.sub_(w),
    "data": lambda t, w: t.data.lerp_(w, 0.5),
    "out=": lambda t, w: torch.maximum(t, w, out=t),
    "indices": lambda t, w: operator.setitem(t, torch.arange(len(t))[-1:], w[:1]),
    "as bits": lambda t, _: t.view(torch.int16).bitwise_xor_(-(1 << 15)),  # The sign: the bounds know no subnormals.
    "foreach": lambda t, w: torch._foreach_copy_(t.chunk(2), w.chunk(2)),
    "through a loan": lambda t, w: torch.from_dlpack(t.detach()).copy_(w),
}


def draw_part(draw, shape):
    """Whole, half, any slice or an empty one of each dimension, and often one expert."""
    index = []
    for size in shape:
        start, stop = sorted(draw.randrange(size + 1) for _ in range(2))
        halves = slice(size // 2), slice(size // 2, None)
        index.append(draw.choice([*3 * [slice(None)], *halves, slice(start, stop, draw.randint(1, 3))]))
    return (draw.randrange(EXPERTS), *index[1:]) if draw.random() < 0.5 else tuple(index)


def draw_step(draw, twin):
    """A name, and a function of a world and of new values for one parameter."""
    name, other, stack = draw.choice("ab"), draw.choice("ab"), draw.choice(STACKS)
    write, view, assign = draw.choice(list(WRITES)), draw.choice(list(VIEWS)), draw.random() < 0.5

    def weight(world, of=name):
        return getattr(world.model[of], stack)

    part, (first, second) = draw_part(draw, weight(twin).shape), draw.sample(range(EXPERTS), 2)
    label = f"{name}.{stack}"
    changes = {
        f"{label}.data =": lambda world, w: (setattr(weight(world), "data", w), world.save(w)),
        f"{label} =": lambda world, w: setattr(world.model[name], stack, torch.nn.Parameter(w, False)),
        f"tie {label} to {other}": lambda world, _: setattr(world.model[name], stack, weight(world, other)),
        f"{name} loads {other}, {assign=}": lambda world, _: world.model[name].load_state_dict(
            world.model[other].state_dict(), assign=assign
        ),
        "convert": lambda world, _: world.model.float().bfloat16(),
        "deepcopy": lambda world, _: setattr(world, "model", copy.deepcopy(world.model)),
    }
    steps = {
        f"{label}[{part}]: {write}": lambda world, w: WRITES[write](weight(world)[part], w[part]),
        f"{label}: {write}": lambda world, w: WRITES[write](weight(world), w),
        f"{label}[{first}] = [{second}]": lambda world, _: weight(world)[first].copy_(weight(world, other)[second]),
        f"{label}[{first}] += [{second}]": lambda world, _: weight(world)[first].add_(weight(world)[second]),
        f"save {label}[{part}]": lambda world, _: world.save(weight(world)[part]),
        f"save {label}'s entry": lambda world, _: world.save(world.model[name].state_dict()[stack]),
        "forget": lambda world, _: world.saved.clear(),
    }
    if twin.saved:
        index = draw.randrange(len(twin.saved))
        steps[f"save {view} of {index}"] = lambda world, _: world.save(VIEWS[view](world.saved[index]))
        steps[f"write to {index}"] = lambda world, _: world.saved[index].data[1:].neg_()
    return *draw.choice(list((changes if draw.random() < 0.15 else steps).items())), weight(twin).shape


def assert_alike(*worlds):
    for ours, theirs in zip(*([*world.model.state_dict().values(), *world.saved] for world in worlds)):
        assert torch.equal(ours.view(torch.int16), theirs.view(torch.int16))


def live(draw, log):
    """Returns how many calls ran the kernel on packed weights alone."""
    model = torch.nn.ModuleDict({name: fused_layer() for name in "ab"}).requires_grad_(False)
    patched, twin, packed_calls = World(copy.deepcopy(model)), World(model), 0
    for _ in range(STEPS_IN_A_LIFE):
        if draw.random() < 0.3:
            log.append(draw.choice(["unpatch", *7 * ["patch"]]))
            thinmm.unpatch(patched.model) if log[-1] == "unpatch" else thinmm.patch(patched.model, min_bytes=0)
        name, step, shape = draw_step(draw, twin)
        log.append(name)
        w = normal(*shape) / 8
        if is_allowed(step, twin, w.clone()):
            step(patched, w.clone())
        if draw.random() < 0.5:
            log.append(f"call {(name := draw.choice('ab'))}")
            packed_calls += runs_the_kernel(patched.model[name], twin.model[name]) and is_packed(patched.model[name])
        assert_alike(patched, twin)
    return packed_calls


@pytest.mark.filterwarnings("ignore:thinmm")
def test_patched_experts_behave_as_their_twins():
    run_lives(live, 6)
