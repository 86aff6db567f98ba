"""YAML files that stand in for flags."""

import difflib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from bacdl_cli.core.io.common.options import LISTED_SOURCES, SOURCES, Input, ReadOptions, items, split_source, switch
from bacdl_cli.core.methods.settings import Settings, flag_of, key_of
from bacdl_cli.core.utils.errors import InputError

READ_KEYS = tuple(field.name for field in fields(ReadOptions))
SETTING_KEYS = tuple(field.name for field in fields(Settings))
MAX_BYTES = 1 << 20

_ALIASES = {"k": "clusters", "lambda": "lam", "inputs": "input"}
_NULLS = ("", "~", "null", "Null", "NULL")


class _Loader(yaml.BaseLoader):
    """Every scalar is text, as a flag's value is: YAML would read 007 as 7, 2024_01_15 as 20240115 and NO as false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key, drop those without a value, and take in what ``<<`` points at."""
        mapping = super().construct_mapping(node, True)
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"the key {key.value} is given twice")
            seen.add(key.value)
            if isinstance(value, yaml.ScalarNode) and not value.style and value.value in _NULLS:
                del mapping[key.value]
        return {**mapping.pop("<<", {}), **mapping}


def read_config(path: Path | None, allowed: Collection[str]) -> dict[str, Any]:
    """The file's values under the fields' names, as text or lists of text; nothing if there is no file.

    Keys are the long flags' names. ``input`` becomes a list of paths, with an ``Input`` for a file that has flags of
    its own, and ``output`` a path. Paths count from the file's own folder.
    """
    if path is None:
        return {}
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than 1 MB, so it cannot be a config file")
    try:
        with path.open("rb") as file:
            loaded = yaml.load(file, _Loader)
    except (yaml.YAMLError, TypeError, RecursionError) as error:
        pasted = "; retype its no-break spaces" if "\N{NO-BREAK SPACE}".encode() in path.read_bytes() else ""
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}{pasted}") from error
    if loaded and not isinstance(loaded, dict):
        raise InputError(f"{path} must hold keys and values, such as 'lambda: 1'")
    try:
        return _values(loaded or {}, allowed, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def with_flags(path: Path | None, flags: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Merge a config file with the flags, which overrule it. Returns all values, and those that came from the file.

    ``flags`` has every flag of the command, and a config takes just those. A switch that is off was not given.
    """
    switches = [name for name, value in flags.items() if isinstance(value, bool) and name not in READ_KEYS]
    given = {
        name: value for name, value in flags.items() if value not in (None, []) and (value or name not in switches)
    }
    whole = read_config(path, flags)
    written = {name: value for name, value in whole.items() if name not in given}
    _require_local_scheduler(path, written)
    inputs = [entry.without(given) if isinstance(entry, Input) else entry for entry in whole.get("input", [])]
    asked = written | {"input": inputs} | given
    return asked | {name: switch(flag_of(name), asked.get(name, False)) for name in switches}, written


def _require_local_scheduler(path: Path | None, config: dict[str, Any]) -> None:
    """A config may be a stranger's, and a scheduler gets the data and can run code in its clients."""
    if not re.fullmatch(r"(\w+://)?(localhost|127\.0\.0\.1)(:\d+)?", str(config.get("scheduler", "localhost"))):
        raise InputError(f"{path} names a scheduler on another machine; if you trust it, give it with --scheduler")


def picked(values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """The values under these keys."""
    return {key: value for key, value in values.items() if key in keys}


def config_text(inputs: Sequence[Input | Path], options: ReadOptions, settings: dict[str, Any]) -> str:
    """A config that repeats a command from any folder."""
    entries: list[Any] = []
    for source in map(Input.of, inputs):
        file = str(source.path.resolve())
        about = _keyed({"name": source.name} | _absolute(source.options))
        entries.append({"file": file} | about if about else file)
    values = _keyed({"input": entries} | _absolute(options) | settings)
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def _keyed(values: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("_", "-"): value for key, value in values.items() if value is not None}


def _absolute(options: ReadOptions) -> dict[str, Any]:
    """The flags that are set, as they would be typed in any folder."""
    given = options.with_sources(lambda source: _from_folder(source, Path.cwd())).given()
    return {name: ",".join(value) if isinstance(value, tuple) else value for name, value in given.items()}


def _values(written: dict[str, Any], allowed: Collection[str], folder: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in written.items():
        name = key.lstrip("-").replace("-", "_")
        name = _ALIASES.get(name, name)
        if name not in allowed:
            close = difflib.get_close_matches(key.lower(), [key_of(field).replace("_", "-") for field in allowed], 1)
            raise InputError(f"unknown key {key!r}; " + (f"did you mean {close[0]}?" if close else "see --help"))
        if name in values:
            raise InputError(f"the key {key} is given twice")
        entries = value if isinstance(value, list) else [value]
        if name == "input":
            values[name] = [_input(entry, folder) for entry in entries]
            continue
        if name in ("view_weights", "command", "kind") and isinstance(value, dict):
            value = entries = [
                f"{key_name}={text}" if isinstance(text, str) else text for key_name, text in value.items()
            ]
        if not all(isinstance(entry, str) for entry in entries):
            raise InputError(f"{key} takes a value or a flat list of values")
        if name == "output":
            values[name] = folder / _expanded(_single(name, entries))
        elif name in SOURCES:
            values[name] = _located(name, entries, folder)
        else:
            values[name] = ",".join(entries) if name == "view_weights" else value
    return values


def _input(entry: Any, folder: Path) -> Input | Path:
    if isinstance(entry, str):
        return folder / _expanded(entry)
    if not isinstance(entry, dict) or not isinstance(entry.get("file"), str):
        raise InputError("an entry of input is a file's name, or a mapping such as {file: rna.csv, name: rna}")
    flags = _values(entry, ("file", "name", *READ_KEYS), folder)
    name = flags.get("name")
    if name is not None and (not isinstance(name, str) or items(name) != (name,)):
        raise InputError(f"name takes one name without a comma, not {name!r}")
    return Input(folder / _expanded(flags["file"]), ReadOptions(**picked(flags, READ_KEYS)), name)


def _single(name: str, entries: list[str]) -> str:
    if len(entries) != 1:
        raise InputError(f"the key {name} takes one value, not {len(entries)}")
    return entries[0]


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))


def _located(name: str, entries: list[str], folder: Path) -> str:
    """Sources, with those that are files counted from ``folder``."""
    sources = items(",".join(entries)) if name in LISTED_SOURCES else [_single(name, entries)]
    return ",".join(_from_folder(source, folder) for source in sources)


def _from_folder(source: str, folder: Path) -> str:
    path, variable = split_source(os.path.expanduser(source), folder)
    return ":".join(str(part) for part in (path, variable) if part)
