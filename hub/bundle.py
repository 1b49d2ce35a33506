"""Put a finished run's best model into the package as fp16, and its settings and log into hub/."""

import argparse
import hashlib
import json
import shutil
from dataclasses import fields
from pathlib import Path

import torch
import yaml
from safetensors.torch import load_file, save_file
from timm.data import resolve_input_data_config
from torch import nn

from timm_freq import PixelModel, weights
from timm_freq.models import GLP, label_names, open_model, read_provenance, read_seen_images, save_folder
from timm_freq.models.builder import backbone_cfg
from timm_freq.models.glp import BACKBONES
from timm_freq.training import TrainConfig, load_config
from timm_freq.training.run_folder import LAST, load_checkpoint


def behaves_alike(first: nn.Module, second: nn.Module) -> bool:
    config = resolve_input_data_config(first)
    pixels = torch.rand(2, *config["input_size"])
    same_logits = torch.equal(PixelModel(first.eval())(pixels), PixelModel(second.eval())(pixels))
    return same_logits and json.dumps(config) == json.dumps(resolve_input_data_config(second))


def leave_out_backbone(folder: Path, model: GLP, backbone: str) -> None:
    """Keep the stream and the head, and name the repository that has the rest."""
    tensors = load_file(folder / "model.safetensors")
    own = {key: tensor.clone() for key, tensor in tensors.items() if not key.startswith("local.")}
    save_file(own, folder / "model.safetensors")
    shutil.copymode(folder / "config.json", folder / "model.safetensors")
    digest = weights.tensors_sha256(model.local.state_dict())
    note = {"repo_id": backbone_cfg(backbone).hf_hub_id, "tensors_sha256": digest}
    (folder / "backbone.json").write_text(json.dumps(note, indent=2) + "\n")


def record_run(run: Path, config: TrainConfig, records: Path) -> None:
    """Keep the log, and every setting that decides the result. The free ones only hold this machine's paths."""
    recipe = {setting.name: getattr(config, setting.name) for setting in fields(config) if not setting.metadata["free"]}
    if (done := len((run / "summary.csv").read_bytes().splitlines()) - 1) < config.epochs:
        recipe["stop_epoch"] = done
    records.mkdir()
    (records / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None))
    shutil.copy(run / "summary.csv", records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("name", help="ARCHITECTURE.TAG")
    parser.add_argument("--after", nargs="+", type=Path, default=[], help="the runs that led to it, first to last")
    args = parser.parse_args()
    folder, records = weights.ROOT / args.name, Path(__file__).parent / args.name
    if records.exists() or (folder / "model.safetensors").exists():
        parser.error(f"{args.name} is taken: a tag names one set of weights for ever")
    if not all((run / name).is_file() for run in (*args.after, args.run) for name in ("args.yaml", "summary.csv")):
        parser.error("each run's folder must hold its args.yaml and summary.csv")
    config = load_config(str(args.run / "args.yaml"))
    if load_checkpoint(args.run / LAST, config)["epoch"] + 1 < config.epochs:
        parser.error(f"{args.run} has not finished")

    architecture = args.name.partition(".")[0]
    trained = open_model(f"local-dir:{args.run / 'export'}")
    model = open_model(architecture, pretrained=False, num_classes=trained.num_classes)
    model.load_state_dict(trained.state_dict())
    if not behaves_alike(model, trained):
        parser.error("the run's arguments or preprocessing are not the entry point's, which a tag would use")
    names, provenance, seen = label_names(trained), read_provenance(trained), read_seen_images(trained)
    save_folder(model, folder, label_names=names, provenance=provenance, seen=seen, dtype=torch.float16)
    if isinstance(model, GLP) and config.head_only:
        leave_out_backbone(folder, model, BACKBONES[architecture])
    digest = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    (folder / "model.sha256").write_text(f"{digest}  model.safetensors\n")

    record_run(args.run, config, records)
    for number, run in enumerate(args.after, 1):
        record_run(run, load_config(str(run / "args.yaml")), records / f"stage{number}")


if __name__ == "__main__":
    main()
