"""The real checkpoint of the tests. Run as a script, this downloads it."""

from huggingface_hub import snapshot_download


def folder() -> str:
    return str(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]))


if __name__ == "__main__":
    folder()
