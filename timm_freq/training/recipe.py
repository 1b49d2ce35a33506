"""Recipes: YAML files of `TrainConfig` settings, read with the same rules as command-line values."""

import difflib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import yaml

from timm_freq.errors import InputError
from timm_freq.training.config import TrainConfig

RECIPES = Path(__file__).parent / "recipes"
_HINTS = get_type_hints(TrainConfig, include_extras=True)


def packaged_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def setting_type(name: str) -> Any:
    """The type of a setting, without its `| None`."""
    hint = _HINTS[name]
    return get_args(hint)[0] if get_origin(hint) in (Union, UnionType) else hint


def load_config(recipe: str | None = None, overrides: Mapping[str, Any] | None = None) -> TrainConfig:
    """Read a YAML path or a packaged recipe's name, and apply `overrides` on top."""
    settings = {**(_read_recipe(recipe) if recipe else {}), **(overrides or {})}
    for name in settings:
        if name not in _HINTS:
            near = difflib.get_close_matches(str(name), _HINTS, n=1)
            advice = f"did you mean {near[0]!r}?" if near else "`timm-freq train --help` lists them"
            raise InputError(f"unknown recipe key {name!r}; {advice}")
    return TrainConfig(**{name: _convert_setting(name, value) for name, value in settings.items()})


def dump_config(config: TrainConfig) -> str:
    """YAML that `load_config` reads back."""
    return yaml.safe_dump(asdict(config), sort_keys=False, allow_unicode=True)


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would silently drop a setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        names = [key.value for key, _ in node.value]
        for name in names:
            if names.count(name) > 1:
                raise yaml.YAMLError(f"the key {name!r} appears twice")
        return super().construct_mapping(node, deep)


def _read_recipe(recipe: str) -> dict[str, Any]:
    path = RECIPES / f"{recipe}.yaml" if recipe in packaged_recipes() else Path(recipe)
    if not path.is_file():
        raise InputError(f"the recipe {recipe!r} is neither a file nor one of: {', '.join(packaged_recipes())}")
    try:
        settings = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return settings


def _convert_setting(name: str, value: Any) -> Any:
    if value is None and NoneType in get_args(_HINTS[name]):
        return None
    try:
        return _convert(setting_type(name), value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _convert(kind: Any, value: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return arguments[1](value)
    if origin is Literal:
        if value not in arguments:
            raise InputError(f"expected one of {', '.join(arguments)}; got {value!r}")
        return value
    if origin is tuple:
        return tuple(_convert(arguments[0], item) for item in (value if isinstance(value, list | tuple) else [value]))
    if origin is dict or kind is bool:
        if not isinstance(value, origin or kind):
            raise InputError(f"expected {'a mapping' if origin else 'true or false'}; got {value!r}")
        return yaml.safe_load(yaml.safe_dump(value))  # As args.yaml will hold it: tuples become lists.
    if isinstance(value, list | dict | bool | NoneType):
        raise InputError(f"expected one {kind.__name__} value; got {value!r}")
    try:
        return kind(str(value))  # Through text, since YAML reads 1e-3 as a string and int(1.5) would round.
    except ValueError:
        raise InputError(f"expected {'a whole number' if kind is int else 'a number'}; got {value!r}") from None
