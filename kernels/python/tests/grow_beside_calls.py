"""grow_beside_calls.py DEVICE: each call must see the weights from before or after a write that moves the plan."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import torch

import thinmm

SIZE, WRITES = 1024, 40

ones = torch.ones(SIZE, SIZE, dtype=torch.bfloat16, device=sys.argv[1])
unpackable = ones.clone()
unpackable[:, ::16] = 2.0**-40
layer, done = thinmm.Linear(thinmm.pack(ones, grow=True)), threading.Event()


def serve() -> set[float]:
    seen = set()
    while not done.is_set():
        seen.update(layer(ones[:16]).unique().tolist())
    return seen


with ThreadPoolExecutor(1) as pool:
    results = pool.submit(serve)
    try:
        for index in range(WRITES):
            layer.weight.copy_(ones if index % 2 else unpackable)
    finally:
        done.set()
    assert results.result() <= {SIZE, SIZE * 15 / 16}
