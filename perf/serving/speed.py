"""Measures an engine with and without `--quantization thinmm`: memory, decoding, prefill and weight updates.

The two engines start side by side, each in its own process, and then take turns on the GPU. Each figure is printed
as soon as it is known. The exit status is 1 if a measurement fails or an update does not give stock's result.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import multiprocessing
import os
import pkgutil
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from engine import REQUEST_IN, REQUEST_OUT, SHORT_CONTEXT, Setup, prompts
from models import MODELS, is_mixture

QUANTIZATIONS = {"stock": None, "thinmm": "thinmm"}
# vLLM stays in its process, where its graphs can be timed. Neither engine talks to anything outside the machine.
ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "HF_HUB_OFFLINE": "1",
}
LARGEST_DIFFERENCE = 0.1  # Of the logits' spread. The two engines sum in different orders, and round in every layer.
# A tie in a router can part two engines on one prompt, so a mixture is judged by the median of several. Its updates
# change only the experts, and so move the logits less.
PROMPTS_FOR_A_MIXTURE = 7
LEAST_CHANGE, LEAST_CHANGE_OF_A_MIXTURE = 1, 3 * LARGEST_DIFFERENCE
PREFILLS_A_ROUND = 8  # A turn of decoding is the median of many steps, but a prefill is one reading, and a noisy one.
_GIB = 1 << 30

Outcome = tuple[dict[str, Any], str]  # The figures, and their text.


def serve(name: str, arguments: argparse.Namespace, folder: Path, connection: Connection) -> None:
    """Runs an engine, and answers calls of its methods."""
    with (folder / "engine.log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    config, request = arguments.config, REQUEST_IN + REQUEST_OUT
    (folder / "config.json").write_text(json.dumps(config))
    longest = max([request, *arguments.prefills]) + 1
    kv_tokens = max([longest, 2 * SHORT_CONTEXT * max(arguments.batches), *(request * n for n in arguments.requests)])
    setup = Setup(
        folder=folder,
        config=config,
        batches=sorted({*arguments.batches, *arguments.requests}),
        longest=longest,
        kv_tokens=kv_tokens * 9 // 8,  # The engines fill their caches in blocks, and keep some back.
        may_sleep=arguments.sleep,
        deterministic=arguments.deterministic,
        options=arguments.options | {"quantization": QUANTIZATIONS[name]},
    )
    engine = pkgutil.resolve_name(arguments.engine)(setup)  # vLLM takes the streams as it is imported.
    while True:
        try:
            method, values = connection.recv()
        except EOFError:  # The measurements are over.
            engine.shut_down()
            return
        try:
            connection.send(getattr(engine, method)(*values))
        except Exception as error:
            traceback.print_exc()
            connection.send(RuntimeError(f"{error!r} in the {name} engine, whose log has more"))


class Pair:
    """The stock engine and ours."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._logs, self._connections, self._processes = arguments.logs, {}, []
        context = multiprocessing.get_context("spawn")
        for name in QUANTIZATIONS:
            folder = self._logs / name
            folder.mkdir(parents=True, exist_ok=True)
            self._connections[name], theirs = context.Pipe()
            self._processes.append(context.Process(target=serve, args=(name, arguments, folder, theirs)))
            self._processes[-1].start()
            theirs.close()

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()
        for process in self._processes:
            process.join(30)
            process.kill()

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


def measure_memory(pair: Pair, method: str) -> Outcome:
    sizes = pair.call("probe", method)
    stock, ours = sizes.values()
    return sizes, f"{stock / _GIB:8.3f} GiB {ours / _GIB:8.3f} GiB   {ours / stock:.1%} of stock"


def measure_times(pair: Pair, method: str, size: int, rounds: int) -> Outcome:
    """A line for each of the times that the method gives."""
    count = len(pair.call(method, size)["stock"])  # This compiles the kernels that are left.
    turns, lines = [pair.call(method, size) for _ in range(rounds)], []
    for index in range(count):
        stock, ours = (statistics.median(turn[name][index] for turn in turns) for name in QUANTIZATIONS)
        speedups = [turn["stock"][index] / turn["thinmm"][index] for turn in turns]
        spread = f"{min(speedups):.3f} to {max(speedups):.3f}"
        lines.append(f"{stock:8.3f} ms  {ours:8.3f} ms    {stock / ours:.3f} times as fast ({spread})")
    return {name: [turn[name] for turn in turns] for name in QUANTIZATIONS}, f"\n{'  whole requests':28}".join(lines)


def check_invariance(pair: Pair) -> Outcome:
    alone, *in_batches = (pair.call("first_logprobs", batch)["thinmm"] for batch in (1, 3, 8, 40))
    if any(logprobs != alone for logprobs in in_batches):
        raise RuntimeError(f"the log-probabilities {alone} became {in_batches}")
    return {"logprobs": alone}, "a prompt's log-probabilities are the same in batches of 1, 3, 8 and 40"


def difference(ours: list[float], reference: list[float]) -> float:
    """How far two vectors of logits are apart, as a share of the reference's spread."""
    return float((torch.tensor(ours) - torch.tensor(reference)).std() / torch.tensor(reference).std())


def median_difference(ours: Sequence[dict[str, Any]], stocks: Sequence[dict[str, Any]]) -> float:
    """Over the prompts, between thinmm's logits in the first answers and stock's in the second."""
    return statistics.median(difference(a["thinmm"], b["stock"]) for a, b in zip(ours, stocks))


def check_update(pair: Pair, method: str, seed: int, mixture: bool) -> Outcome:
    requests = prompts(PROMPTS_FOR_A_MIXTURE if mixture else 1, SHORT_CONTEXT)
    old = [pair.call("decoded_logits", prompt) for prompt in requests]
    pair.call(method, seed)
    new = [pair.call("decoded_logits", prompt) for prompt in requests]
    differences = {
        "before": median_difference(old, old),
        "after": median_difference(new, new),
        "if_lost": median_difference(old, new),
    }
    text = "logits differ from stock's by {before:.1%} before and {after:.1%} after; if lost, by {if_lost:.0%}"
    would_show = differences["if_lost"] >= (LEAST_CHANGE_OF_A_MIXTURE if mixture else LEAST_CHANGE)
    if not (differences["before"] < LARGEST_DIFFERENCE > differences["after"] and would_show):
        raise RuntimeError(text.format(**differences))
    stock, ours = pair.call("probe", "checksums").values()
    if wrong := [name for name in stock if ours[name] != stock[name]]:
        raise RuntimeError(f"these weights differ from stock's: {', '.join(wrong)}")
    return differences, text.format(**differences)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--model", choices=MODELS, default="llama-3-8b", help="whose shapes to take")
    parser.add_argument("--layers", type=int, default=16, help="Llama-3-8B has 32, and Qwen3-30B-A3B 48")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8, 32, 128, 256], help="for a decode graph")
    parser.add_argument(
        "--requests",
        type=int,
        nargs="*",
        default=[1, 8, 32, 128],
        help=f"batches of requests with {REQUEST_IN} tokens in and {REQUEST_OUT} out, timed by the wall clock",
    )
    parser.add_argument("--prefills", type=int, nargs="*", default=[2048, 8000], help="lengths in tokens")
    parser.add_argument(
        "--rounds", type=int, default=5, help=f"turns at each size, times {PREFILLS_A_ROUND} for prefills"
    )
    parser.add_argument("--sleep", action="store_true", help="also discard the weights, wake up and load others")
    parser.add_argument("--deterministic", action="store_true", help="in the engine's batch-invariant mode")
    parser.add_argument("--config", type=json.loads, default={}, help="JSON: other values for the model's config")
    parser.add_argument("--options", type=json.loads, default={}, help="JSON: more arguments for both engines")
    parser.add_argument("--logs", type=Path, help="a folder for the engines' logs; by default a temporary one")
    parser.add_argument("--json", type=Path, help="a file for every turn's figures")
    arguments = parser.parse_args()
    if min(arguments.layers, arguments.rounds, *arguments.batches, *arguments.requests, *arguments.prefills) < 1:
        parser.error("counts and sizes must be at least 1")
    arguments.config = MODELS[arguments.model] | {"num_hidden_layers": arguments.layers} | arguments.config
    arguments.logs = arguments.logs or Path(tempfile.mkdtemp(prefix="thinmm-serving-"))
    return arguments


def stages_of(pair: Pair, arguments: argparse.Namespace, updates: Sequence[str]) -> dict[str, Callable[[], Outcome]]:
    stages: dict[str, Callable[[], Outcome]] = {
        "weights": partial(measure_memory, pair, "weight_bytes"),
        "reserved in all": partial(measure_memory, pair, "reserved_bytes"),
    }
    for label, method, sizes, rounds in (
        ("decode graph, batch {}", "decode_ms", arguments.batches, arguments.rounds),
        ("decode step, batch {}", "requests_ms", arguments.requests, arguments.rounds),
        ("prefill, {} tokens", "prefill_ms", arguments.prefills, arguments.rounds * PREFILLS_A_ROUND),
    ):
        stages |= {label.format(size): partial(measure_times, pair, method, size, rounds) for size in sizes}
    for seed, method in enumerate([*updates, *["sleep_and_load"] * arguments.sleep], start=1):
        stages[method] = partial(check_update, pair, method, seed, is_mixture(arguments.config))
    if arguments.deterministic:
        stages["batch invariance"] = partial(check_invariance, pair)
    return stages


def main(engine: str, updates: Sequence[str]) -> int:
    """`engine` is `module:class`, and `updates` names its methods that load new weights."""
    arguments = parse_arguments()
    arguments.engine = engine
    os.environ.update(ENVIRONMENT | ({"VLLM_BATCH_INVARIANT": "1"} if arguments.deterministic else {}))
    print(f"The engines' logs are in {arguments.logs}\n{'':28}{'stock':>8}{'thinmm':>13}", flush=True)
    start, results = time.monotonic(), {}
    with contextlib.closing(Pair(arguments)) as pair:
        stages = stages_of(pair, arguments, updates)
        for label, stage in stages.items():
            try:
                results[label], text = stage()
            except RuntimeError as error:
                text = f"FAILED: {error}"
            print(f"{label:28}{text}", flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=1))
    print(f"Took {time.monotonic() - start:.0f} s")
    return int(len(results) < len(stages))
