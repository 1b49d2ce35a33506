"""What this folder holds for each released model."""

from pathlib import Path

import timm
import yaml

from timm_freq import load_records
from timm_freq.hub import About
from timm_freq.hub.figures import Run

HUB = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.parent.name for path in HUB.glob("*/recipe.yaml"))


def default_name() -> str:
    return f"fpcm_resnet18.{timm.get_pretrained_cfg_value('fpcm_resnet18', 'tag')}"


def runs(name: str) -> list[Run]:
    """The model's evaluations, from the weakest attack to the strongest."""
    found: list[Run] = [load_records(path) for path in sorted((HUB / name).glob("eval*.json"))]
    return sorted(found, key=lambda run: len(run[0].attacks))


def about(name: str) -> About:
    text = yaml.safe_load((HUB / name / "about.yaml").read_bytes())
    return About(trained_on=text["dataset_name"], scored_on=text["dataset_name"], notes=text["notes"])
