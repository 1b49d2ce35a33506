"""Put a finished run's best model into the package as fp16, and its settings and log into hub/."""

import argparse
import hashlib
import shutil
from dataclasses import fields
from pathlib import Path

import torch
import yaml

from timm_freq import weights
from timm_freq.models import label_names, open_model, read_provenance, save_folder
from timm_freq.training import TrainConfig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("name", help="ARCHITECTURE.TAG")
    args = parser.parse_args()
    folder, records = weights.ROOT / args.name, Path(__file__).parent / args.name
    if records.exists():
        parser.error(f"{args.name} is taken: a tag names one set of weights for ever")

    model = open_model(f"local-dir:{args.run / 'export'}")
    names, provenance = label_names(model), read_provenance(model)
    assert names and provenance, "training writes both"
    save_folder(model, folder, label_names=names, provenance=provenance, dtype=torch.float16)
    digest = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    (folder / "model.sha256").write_text(f"{digest}  model.safetensors\n")

    # Every setting that decides the result, defaults included. The free ones only hold this machine's paths.
    settings = yaml.safe_load((args.run / "args.yaml").read_bytes())
    recipe = {setting.name: settings[setting.name] for setting in fields(TrainConfig) if not setting.metadata["free"]}
    records.mkdir()
    (records / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None))
    shutil.copy(args.run / "summary.csv", records)


if __name__ == "__main__":
    main()
