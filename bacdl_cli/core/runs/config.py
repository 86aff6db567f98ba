"""YAML files that stand in for flags."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import yaml

from bacdl_cli.core.io.arrays.variables import split_source
from bacdl_cli.core.io.options import ReadOptions, items
from bacdl_cli.core.methods.settings import Settings, key_of
from bacdl_cli.core.utils.errors import InputError

READ_KEYS = tuple(field.name for field in fields(ReadOptions))
SETTING_KEYS = tuple(field.name for field in fields(Settings))
MAX_BYTES = 1 << 20

_ALIASES = {"k": "clusters", "lambda": "lam", "inputs": "input"}
_SOURCES = ("views", "labels", "mask")


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"the key {key} is given twice")
        return super().construct_mapping(node, deep)

    def construct_whole(self, node: yaml.ScalarNode) -> int | str:
        """Decimal, as a flag is. PyYAML would read 010 as 8 and 1:30 as 90."""
        try:
            return int(node.value)
        except ValueError:
            return str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole)


def read_config(path: Path | None, allowed: Collection[str]) -> dict[str, Any]:
    """The file's values under the fields' names, without the empty ones; nothing if there is no file.

    Keys are the long flags' names. ``input`` becomes a list of paths and ``output`` a path. Paths count from the
    file's own folder.
    """
    if path is None:
        return {}
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than 1 MB, so it is no config file")
    try:
        with path.open("rb") as file:
            loaded = yaml.load(file, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        pasted = "; retype its no-break spaces" if "\N{NO-BREAK SPACE}".encode() in path.read_bytes() else ""
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}{pasted}") from error
    if not isinstance(loaded, dict | None):
        raise InputError(f"{path} must hold keys and values, such as 'lambda: 1'")
    values: dict[str, Any] = {}
    for key, value in (loaded or {}).items():
        name = str(key).lstrip("-").replace("-", "_")
        name = _ALIASES.get(name, name)
        if name not in allowed:
            known = [key_of(field).replace("_", "-") for field in allowed]
            close = difflib.get_close_matches(str(key).lower(), known, 1)
            raise InputError(
                f"{path}: unknown key {key!r}; " + (f"did you mean {close[0]}?" if close else "see --help")
            )
        if name in values:
            raise InputError(f"{path}: the key {key} is given twice")
        entries = value if isinstance(value, list) else [value]
        if any(isinstance(entry, list | dict) for entry in entries):
            raise InputError(f"{path}: {key} takes a value or a flat list of values")
        if value is not None:
            values[name] = _located(name, entries, path.parent) if name in ("input", "output", *_SOURCES) else value
    return values


def overridden(config: dict[str, Any], **flags: Any) -> dict[str, Any]:
    """The config's values, with each flag that was given in the place of its key."""
    return config | {name: value for name, value in flags.items() if value is not None and value != []}


def picked(values: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """The values under these keys."""
    return {key: value for key, value in values.items() if key in keys}


def config_text(inputs: Sequence[Path], options: ReadOptions, settings: dict[str, Any]) -> str:
    """A config that repeats a command from any folder."""
    sources = {name: getattr(options, name) for name in _SOURCES if getattr(options, name)}
    located = {name: _located(name, [source], Path.cwd()) for name, source in sources.items()}
    values = {"input": [str(path.resolve()) for path in inputs], **asdict(replace(options, **located)), **settings}
    given = {key.replace("_", "-"): value for key, value in values.items() if value is not None}
    return yaml.safe_dump(given, sort_keys=False, allow_unicode=True)


def _located(name: str, entries: list[Any], folder: Path) -> Any:
    if name == "input":
        return [folder / Path(str(entry)).expanduser() for entry in entries]
    if name != "views" and len(entries) != 1:
        raise InputError(f"the key {name} takes one value, not {len(entries)}")
    if name == "output":
        return folder / Path(str(entries[0])).expanduser()
    sources = items(",".join(map(str, entries))) if name == "views" else [str(entries[0])]
    return ",".join(str(folder / source) if split_source(source)[0] else source for source in sources)
