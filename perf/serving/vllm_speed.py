"""Measures vLLM with and without `--quantization thinmm`. speed.py says how."""

import sys

from speed import main

if __name__ == "__main__":
    sys.exit(main("vllm_engine:VllmEngine", ["load_weights", "reload_weights"]))
