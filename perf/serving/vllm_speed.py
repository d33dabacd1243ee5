"""Measures vLLM with and without `--quantization thinmm`: decoding, prefill, memory and weight updates.

The two engines start side by side, each in its own process, and then take turns on the GPU. Each figure is printed
as soon as it is known. The exit status is 1 if a measurement fails or an update does not give stock's result.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

QUANTIZATIONS = {"stock": None, "thinmm": "thinmm"}
# The engine stays in its process, where its graphs can be timed, and talks to nothing outside the machine.
ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "HF_HUB_OFFLINE": "1",
}
LARGEST_DIFFERENCE = 0.1  # Of the logits' spread. The two engines sum in different orders, and round in every layer.
PREFILLS_A_ROUND = 8  # A turn of decoding is the median of many steps, but a prefill is one reading, and a noisy one.
_GIB = 1 << 30


def serve(name: str, arguments: argparse.Namespace, folder: Path, connection: Connection) -> None:
    """Runs an engine, and answers calls of its methods."""
    with (folder / "engine.log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    from vllm_engine import LLAMA_3_8B, Engine  # noqa: PLC0415 - vLLM takes the streams as it is imported

    config = LLAMA_3_8B | {"num_hidden_layers": arguments.layers} | arguments.config
    options = arguments.options | {"quantization": QUANTIZATIONS[name]}
    engine = Engine(folder, config, arguments.batches, max(arguments.prefills), options)
    while True:
        try:
            method, values = connection.recv()
        except EOFError:  # The measurements are over.
            return
        try:
            connection.send(getattr(engine, method)(*values))
        except Exception as error:
            traceback.print_exc()
            connection.send(RuntimeError(f"{error!r} in the {name} engine, whose log has more"))


class Pair:
    """The stock engine and ours."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._logs, self._connections = arguments.logs, {}
        context = multiprocessing.get_context("spawn")
        for name in QUANTIZATIONS:
            folder = self._logs / name
            folder.mkdir(parents=True, exist_ok=True)
            self._connections[name], theirs = context.Pipe()
            context.Process(target=serve, args=(name, arguments, folder, theirs), daemon=True).start()
            theirs.close()

    def call(self, method: str, *values: object) -> dict[str, Any]:
        """One engine after the other."""
        results = {}
        for name, connection in self._connections.items():
            try:
                connection.send((method, values))
                results[name] = connection.recv()
            except (EOFError, ConnectionError):
                log = self._logs / name / "engine.log"
                sys.exit(f"The {name} engine has died. {log} ends:\n{log.read_text(errors='replace')[-4000:]}")
            if isinstance(results[name], Exception):
                raise results[name]
        return results


def measure_memory(pair: Pair, method: str) -> tuple[dict[str, Any], str]:
    sizes = pair.call(method)
    stock, ours = sizes.values()
    return sizes, f"{stock / _GIB:8.3f} GiB {ours / _GIB:8.3f} GiB   {ours / stock:.1%} of stock"


def measure_time(pair: Pair, method: str, size: int, rounds: int) -> tuple[dict[str, Any], str]:
    pair.call(method, size)  # Compiles the kernels that are left.
    turns = [pair.call(method, size) for _ in range(rounds)]
    times = {name: [turn[name] for turn in turns] for name in QUANTIZATIONS}
    stock, ours = map(statistics.median, times.values())
    speedups = [turn["stock"] / turn["thinmm"] for turn in turns]
    spread = f"{min(speedups):.3f} to {max(speedups):.3f}"
    return times, f"{stock:8.3f} ms  {ours:8.3f} ms    {stock / ours:.3f} times as fast ({spread})"


def difference(ours: list[float], reference: list[float]) -> float:
    """How far two vectors of logits are apart, as a share of the reference's spread."""
    return float((torch.tensor(ours) - torch.tensor(reference)).std() / torch.tensor(reference).std())


def check_update(pair: Pair, method: str, seed: int) -> tuple[dict[str, Any], str]:
    old = pair.call("decoded_logits")
    pair.call(method, seed)
    new = pair.call("decoded_logits")
    differences = {
        "before": difference(old["thinmm"], old["stock"]),
        "after": difference(new["thinmm"], new["stock"]),
        "if_lost": difference(old["thinmm"], new["stock"]),
    }
    text = "logits differ from stock's by {before:.1%} before and {after:.1%} after; if lost, by {if_lost:.0%}"
    if not differences["before"] < LARGEST_DIFFERENCE > differences["after"] or differences["if_lost"] < 1:
        raise RuntimeError(text.format(**differences))
    stock, ours = pair.call("checksums").values()
    if wrong := [name for name in stock if ours[name] != stock[name]]:
        raise RuntimeError(f"these weights differ from stock's: {', '.join(wrong)}")
    return differences, text.format(**differences)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--layers", type=int, default=16, help="of Llama-3-8B's 32")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8, 32, 128, 256], help="for decoding")
    parser.add_argument("--prefills", type=int, nargs="+", default=[2048, 8000], help="lengths in tokens")
    parser.add_argument(
        "--rounds", type=int, default=5, help=f"turns at each size, times {PREFILLS_A_ROUND} for prefills"
    )
    parser.add_argument("--config", type=json.loads, default={}, help="JSON: other values for the Llama's config")
    parser.add_argument("--options", type=json.loads, default={}, help="JSON: more arguments for both vllm.LLM")
    parser.add_argument("--logs", type=Path, help="a folder for the engines' logs; by default a temporary one")
    parser.add_argument("--json", type=Path, help="a file for every turn's figures")
    arguments = parser.parse_args()
    if min(arguments.layers, arguments.rounds, *arguments.batches, *arguments.prefills) < 1:
        parser.error("counts and sizes must be at least 1")
    arguments.logs = arguments.logs or Path(tempfile.mkdtemp(prefix="thinmm-vllm-"))
    return arguments


def main() -> int:
    arguments = parse_arguments()
    os.environ.update(ENVIRONMENT)
    start, pair = time.monotonic(), Pair(arguments)
    stages: dict[str, Callable[[], tuple[dict[str, Any], str]]] = {
        "weights": partial(measure_memory, pair, "weight_bytes"),
        "allocated by loading": partial(measure_memory, pair, "loaded_bytes"),
        "reserved in all": partial(measure_memory, pair, "reserved_bytes"),
    }
    for batch in arguments.batches:
        stages[f"decode, batch {batch}"] = partial(measure_time, pair, "decode_ms", batch, arguments.rounds)
    prefill_rounds = arguments.rounds * PREFILLS_A_ROUND
    for length in arguments.prefills:
        stages[f"prefill, {length} tokens"] = partial(measure_time, pair, "prefill_ms", length, prefill_rounds)
    for seed, method in enumerate(("load_weights", "reload_weights"), start=1):
        stages[method] = partial(check_update, pair, method, seed)

    print(f"The engines' logs are in {arguments.logs}\n{'':22}{'stock':>8}{'thinmm':>13}", flush=True)
    results = {}
    for label, stage in stages.items():
        try:
            results[label], text = stage()
        except RuntimeError as error:
            text = f"FAILED: {error}"
        print(f"{label:22}{text}", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))
    print(f"Took {time.monotonic() - start:.0f} s")
    return int(len(results) < len(stages))


if __name__ == "__main__":
    sys.exit(main())
