"""write.py FOLDER: wrote first/ with the package at commit 93bd102, and second/ at d74d286. Run it for a new layout."""

import pickle
import sys
from pathlib import Path

import torch

import thinmm

FOLDER = Path(sys.argv[1])

torch.manual_seed(0)
plain = torch.nn.Linear(128, 8, dtype=torch.bfloat16).eval()
model = torch.nn.Sequential(
    torch.nn.Embedding(8, 128, dtype=torch.bfloat16),
    torch.nn.Linear(128, 8, bias=False, dtype=torch.bfloat16),
    torch.nn.Linear(8, 4, dtype=torch.bfloat16),
).eval()
model[1].weight = model[0].weight
state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
objects = {
    "values": {"weight": plain.weight.detach().clone(), "bias": plain.bias.detach().clone(), "model": state},
    "compact plan": thinmm.pack(plain.weight, batch_invariant=True),
    "plan with plain": thinmm.pack(plain.weight.clone(), compact=False, out_dtype=torch.float32),
    "fp32 plan": thinmm.pack(plain.weight.float()),
    "compact layer": thinmm.Linear.from_linear(plain),
    "layer with plain": thinmm.Linear.from_linear(plain, compact=False, out_dtype=torch.float32),
    "weight": thinmm.Linear.from_linear(plain).weight,
    "report": thinmm.patch(model, batch_invariant=True),
    "model": model,
}
torch.save(objects, FOLDER / "objects.pt")
(FOLDER / "objects.pickle").write_bytes(pickle.dumps(objects))
