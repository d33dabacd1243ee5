"""Measures SGLang with and without `--quantization thinmm`. speed.py says how."""

import sys

from speed import main

if __name__ == "__main__":
    sys.exit(main("sglang_engine:SglangEngine", ["update_weights_from_tensor"]))
