"""Makes a release's checkpoint and prior cache from their recorded layouts, with seeded numbers in each tensor."""

import json
import shutil
from collections import OrderedDict

import numpy as np
import torch
from safetensors.numpy import save_file


def write_release(layouts, folder):
    """Copy a folder of tests/stored, and add the two binary files. No code of ours is used."""
    shutil.copytree(layouts, folder)
    rng = np.random.default_rng(0)

    def numbers(shape):
        return rng.uniform(-1, 1, shape).astype(np.float32)

    cache = json.loads((layouts / "cache_layout.json").read_text())
    vectors = {name: numbers(shape) for name, shape in cache["shapes"].items()}
    save_file(vectors, folder / "preprocessed" / "text_priors.safetensors", cache["metadata"])

    checkpoint = json.loads((layouts / "checkpoint_layout.json").read_text())
    weights = OrderedDict((name, torch.tensor(numbers(shape))) for name, shape in checkpoint["network_weights"].items())
    weights._metadata = checkpoint.pop("weights_metadata")
    checkpoint["network_weights"] = weights
    checkpoint["init_args"]["device"] = torch.device("cpu")
    checkpoint["optimizer_state"]["state"] = {
        place: {
            "step": torch.tensor(float(checkpoint["umcf_step"])),
            "exp_avg": torch.tensor(numbers(shape)) / 100,
            "exp_avg_sq": torch.tensor(numbers(shape)).square() / 1000 + 1e-6,
        }
        for place, shape in enumerate(checkpoint["optimizer_state"]["state"])
    }
    (folder / "model" / "fold_0").mkdir()
    torch.save(checkpoint, folder / "model" / "fold_0" / "checkpoint_latest.pth")
    return folder
