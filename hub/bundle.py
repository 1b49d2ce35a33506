"""Put a finished run's best model into the package as fp16, and its settings and log into hub/."""

import argparse
import hashlib
import shutil
from dataclasses import fields
from pathlib import Path

import torch
import yaml

from timm_freq import PixelModel, weights
from timm_freq.evaluation import weights_sha256
from timm_freq.models import label_names, open_model, read_provenance, read_seen_images, save_folder
from timm_freq.training import load_config
from timm_freq.training.run_folder import LAST, load_checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("name", help="ARCHITECTURE.TAG")
    args = parser.parse_args()
    folder, records = weights.ROOT / args.name, Path(__file__).parent / args.name
    if records.exists() or (folder / "model.safetensors").exists():
        parser.error(f"{args.name} is taken: a tag names one set of weights for ever")
    config = load_config(str(args.run / "args.yaml"))
    if load_checkpoint(args.run / LAST, config)["epoch"] + 1 < config.epochs:
        parser.error(f"{args.run} has not finished")

    model = open_model(f"local-dir:{args.run / 'export'}")
    by_name = open_model(args.name.partition(".")[0], pretrained=False, num_classes=model.num_classes)
    by_name.load_state_dict(model.state_dict())
    if weights_sha256(PixelModel(by_name)) != weights_sha256(PixelModel(model)):
        parser.error("the run's arguments or preprocessing are not the entry point's, which a tag would use")
    names, provenance = label_names(model), read_provenance(model)
    assert names and provenance, "training writes both"
    save_folder(
        model, folder, label_names=names, provenance=provenance, seen=read_seen_images(model), dtype=torch.float16
    )
    digest = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    (folder / "model.sha256").write_text(f"{digest}  model.safetensors\n")

    # Every setting that decides the result, defaults included. The free ones only hold this machine's paths.
    recipe = {setting.name: getattr(config, setting.name) for setting in fields(config) if not setting.metadata["free"]}
    records.mkdir()
    (records / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None))
    shutil.copy(args.run / "summary.csv", records)


if __name__ == "__main__":
    main()
