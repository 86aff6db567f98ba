"""From lists of values to the runs of a sweep. No numerical imports, so that flags are checked at once."""

import hashlib
import json
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bacdl_cli.core.io.common.options import items
from bacdl_cli.core.methods.settings import AUTO, METHODS, Settings, flag_of, key_of, number, whole
from bacdl_cli.core.utils.errors import InputError

PLACEHOLDER = re.compile(r"\{(input|output|k|seed)\}")
"""What a command's words may hold. Other braces belong to the program."""

T = TypeVar("T")

AXES = ("clusters", "lam", "beta", "anchors", "without")
"""The fields of ``Settings`` that take lists, beside the method. Seeds, folds and missing ratios repeat their grid."""
PLAN_KEYS = (
    *("method", *AXES, "max_iter", "tol", "view_weights", "missing_ratio", "missing_scheme", "seeds", "fold"),
    *("resamples", "timeout", "command", "param", "missing_views"),
)
MAX_RUNS = 100_000
MAX_TIMEOUT = 1e9
HARDLY_MOVES = (
    "lambda and the ablations hardly move the default method's labels, since its partitions do nearly all of the work; "
    "to study them as the BACDL paper does, add --method paper"
)


@dataclass(frozen=True)
class UserMethod:
    """A Python function or class, or else a command."""

    name: str
    """As the tables show it."""
    module: str = ""
    """A module's name, or the path of a .py file."""
    attribute: str = ""
    words: tuple[str, ...] = ()
    """A command's program and arguments."""
    timeout: float | None = None
    folder: Path = field(default_factory=Path.cwd)
    """Where it runs."""
    code: str = ""
    """A digest of what it does, once it is ``identified``."""
    files: tuple[tuple[str, str], ...] = ()
    """The user's files behind ``code``, each with its digest."""
    parameters: tuple[tuple[str, str], ...] = ()
    """One run's values from ``--param``, as typed."""


Methods = Mapping[str, UserMethod | None]
"""Each method by its name, with None for a built-in one."""
Axes = dict[str, tuple[Any, ...]]
"""The values of each setting that a sweep varies."""


def names_code(method: object) -> bool:
    """Whether a value of ``--method`` points at Python code."""
    return ":" in str(method) or str(method).endswith(".py")


def python_method(entry: str, timeout: float | None) -> UserMethod:
    """``FILE.py:FUNCTION`` or ``MODULE:FUNCTION``, perhaps after ``NAME=``."""
    name, _, code = entry.partition("=") if re.match(r"[^/:=]+=", entry) else (entry, "", entry)
    if name in METHODS:
        raise InputError(f"--method {entry} has the name of a built-in method; choose another")
    module, _, attribute = code.rpartition(":")
    is_file = module.endswith(".py")
    if not attribute.isidentifier() or not (is_file or all(map(str.isidentifier, module.split(".")))):
        raise InputError(f"--method takes your own function or class as FILE.py:NAME or MODULE:NAME, not {entry!r}")
    if is_file:
        path = Path(module).expanduser()
        if not path.is_file():
            raise InputError(f"--method {entry}: there is no file {module}")
        module = str(path.absolute())
    return UserMethod(name, module, attribute, timeout=timeout)


def command_method(entry: str, timeout: float | None) -> UserMethod:
    """``NAME=PROGRAM ARGUMENTS``, split into words as a shell would, though none runs it."""
    name, _, line = (part.strip() for part in entry.partition("="))
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"--command {name}: {str(error).lower()}") from error
    if not name or not name.isprintable() or PLACEHOLDER.search(name) or "{input}" not in line:
        raise InputError(f"--command takes NAME='PROGRAM {{input}} {{k}} {{seed}}', not {entry!r}")
    if name in METHODS:
        raise InputError(f"--command {name} has the name of a built-in method; choose another")
    operators = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"} & set(words)
    if operators:
        raise InputError(
            f"--command {name} runs with no shell, so {min(operators)} would do nothing; put it in a script"
        )
    return UserMethod(name, words=tuple(words), timeout=timeout)


class Mask(NamedTuple):
    """The arguments of ``hide_views`` after the dataset."""

    ratio: float
    scheme: str
    seed: int
    only: tuple[str, ...]


@dataclass(frozen=True)
class Run:
    """One fit on one mask of one data set."""

    settings: Settings
    """Effective, with ``clusters`` a number or ``auto``. Its seed also draws the mask."""
    user_method: UserMethod | None = None
    """The user's method, which takes the place of ``settings.method`` and gets only k and the seed."""
    ratio: float = 0.0
    scheme: str = "samples"
    missing_views: tuple[str, ...] = ()
    resamples: int | None = None
    dataset: str = ""
    fold: int | None = None
    origin: str = ""
    """A digest of all else that decides the result: the data, the true labels, the scheme and bacdl's version."""

    @property
    def method(self) -> str:
        """The method's name in the tables."""
        return self.user_method.name if self.user_method else self.settings.method

    @property
    def mask(self) -> Mask:
        """Equal for runs of one data set and fold that see the same gaps."""
        return Mask(self.ratio, self.scheme, self.settings.seed if self.ratio else 0, self.missing_views)

    @property
    def stage(self) -> tuple[object, ...]:
        """Equal for runs of one data set and fold that share a ``PreparedFit``."""
        return self.ratio, self.settings.seed, self.method, self.settings.clusters

    @cached_property
    def setting(self) -> dict[str, Any]:
        """All that was asked but the seed and fold, under the tables' column names; None where it does not apply."""
        asked = self.settings
        names = ("lam", "beta", "anchors", "without", "max_iter", "tol", "view_weights")
        values = {name: getattr(asked, name) for name in names}
        has_parts = not self.user_method and "without" in METHODS[asked.method].defaults
        values["without"] = ("+".join(asked.without) or "none") if has_parts else None
        named = {key_of(name): value for name, value in values.items()}
        repeats = {"missing_ratio": self.ratio, "resamples": self.resamples}
        parameters = " ".join(map("=".join, self.user_method.parameters)) if self.user_method else None
        return {"method": self.method, "k": asked.clusters, **named, "parameters": parameters or None, **repeats}

    @cached_property
    def name(self) -> str:
        """Its folder's name: the same in every grid that holds this run, and another wherever the result can differ."""
        setting = self.setting | ({"method": self.user_method.code} if self.user_method else {})
        key = hashlib.sha256(json.dumps([setting, self.settings.seed, self.origin], sort_keys=True).encode())
        words = re.findall(r"[a-z0-9]+", ((self.user_method and self.user_method.attribute) or self.method).lower())
        return f"{'-'.join(words)[:30] or 'own'}-{key.hexdigest()[:12]}"


@dataclass(frozen=True)
class Plan:
    """A request, validated."""

    grid: tuple[Run, ...]
    """A run per setting, as yet without a ratio, a seed or a data set."""
    ratios: tuple[float, ...]
    seeds: tuple[int, ...]
    folds: tuple[int | None, ...]
    scheme: str
    missing_views: tuple[str, ...]
    notices: tuple[str, ...]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, asked: Mapping[str, Any]) -> "Plan":
        """Read the values under ``PLAN_KEYS``. Each may be one value, a list, or comma-separated text."""
        from bacdl_cli.core.data.missing import scheme_of
        from bacdl_cli.core.runs.cluster import MAX_RESAMPLES

        methods = _methods(asked)
        axes = {name: _axis(name, asked[name]) for name in AXES if asked.get(name, []) != []}
        ratios = _values("--missing-ratio", asked.get("missing_ratio", 0), lambda x: number("--missing-ratio", x, 1))
        seeds = _numbers("--seeds", asked.get("seeds", 0), 0)
        folds = _numbers("--fold", asked["fold"], 1) if "fold" in asked else (None,)
        resamples = whole("--resamples", asked["resamples"], 2, MAX_RESAMPLES) if "resamples" in asked else None
        base = Settings(max_iter=asked.get("max_iter"), tol=asked.get("tol"), view_weights=asked.get("view_weights"))
        only = _values("--missing-views", asked["missing_views"], str) if "missing_views" in asked else ()
        if only and not any(ratios):
            raise InputError("--missing-views needs a --missing-ratio, the share to hide in each of them")
        scheme = scheme_of(str(asked["missing_scheme"]) if "missing_scheme" in asked else None, only)

        axes, notices = _completed_axes(axes, methods)
        given = [*axes, "view_weights"] if base.view_weights else list(axes)
        unused = [name for name in given if not _is_taken(name, methods)]
        warnings = [f"--method {','.join(methods)} has no {flag_of(name)}; it was ignored" for name in unused]
        if "timeout" in asked and not any(methods.values()):
            warnings.append("--timeout is for your own methods; it was ignored")

        keywords = _keywords(asked.get("param", []), methods)
        grid = _grid(methods, axes, keywords, base, repeats=len(ratios) * len(seeds))
        runs = tuple(replace(run, resamples=resamples) for run in grid)
        return cls(runs, ratios, seeds, folds, scheme, only, tuple(notices), tuple(warnings))

    @property
    def needs_k(self) -> bool:
        """Whether k is left to each data set."""
        return self.grid[0].settings.clusters is None

    @property
    def size(self) -> int:
        """The number of runs on one data set and fold."""
        return len(self.grid) * len(self.ratios) * len(self.seeds)

    @property
    def methods(self) -> dict[str, UserMethod | None]:
        """Each method by its name, with None for a built-in one."""
        return {run.method: run.user_method for run in self.grid}

    def runs(self, k: int | str = AUTO, **where: Any) -> list[Run]:
        """The runs on one data set and fold, with those that share a mask, and then a stage, side by side.

        ``k`` serves if none was asked. ``where`` are the fields of ``Run`` that name the data.
        """
        runs = []
        for ratio, seed, run in product(self.ratios, self.seeds, self.grid):
            settings = replace(run.settings, seed=seed, clusters=run.settings.clusters or k)
            run = replace(run, ratio=ratio, scheme=self.scheme, missing_views=self.missing_views)
            runs.append(replace(run, settings=settings, **where))
        return runs


def _settings_of(name: str, user_method: UserMethod | None) -> tuple[str, ...]:
    """The fields of ``Settings`` that a method takes."""
    return ("clusters",) if user_method else ("clusters", *METHODS[name].defaults)


def _is_taken(setting: str, methods: Methods) -> bool:
    return any(setting in _settings_of(name, user_method) for name, user_method in methods.items())


def _completed_axes(axes: Axes, methods: Methods) -> tuple[Axes, list[str]]:
    """The axes, with the usual grid if none was given and the full model beside ablations; and notices on that."""
    axes = dict(axes)
    notices = []
    built_in = [name for name, user_method in methods.items() if not user_method]
    is_one_cell = len(methods) == 1 and all(len(axis) == 1 for axis in axes.values())
    has_no_grid = is_one_cell and not {"lam", "beta", "without"} & axes.keys()
    if has_no_grid and built_in and (usual := METHODS[built_in[0]].grid):
        axes |= usual
        flags = [f"{flag_of(name)} {','.join(f'{value:g}' for value in values)}" for name, values in usual.items()]
        notices.append(f"no grid was given, so this one runs: {' '.join(flags)}")
    if "without" in axes and () not in axes["without"] and _is_taken("without", methods):
        axes["without"] = ((), *axes["without"])
        notices.append("the full model runs too, as --without none, to compare with")
    if "bacdl" in built_in and any(len(axes.get(name, ())) > 1 for name in ("lam", "without")):
        notices.append(HARDLY_MOVES)
    return axes, notices


def _grid(
    methods: Methods, axes: Axes, keywords: Mapping[str, list[list[tuple[str, str]]]], base: Settings, repeats: int
) -> list[Run]:
    """A run for each method under each combination of the values that it takes."""
    runs: list[Run] = []
    for name, user_method in methods.items():
        own_axes = {key: values for key, values in axes.items() if key in _settings_of(name, user_method)}
        size = prod(map(len, own_axes.values())) * prod(map(len, keywords[name]))
        require_few((len(runs) + size) * repeats)
        for combination in product(*own_axes.values()):
            values = dict(zip(own_axes, combination, strict=True))
            if user_method is None:
                runs.append(Run(replace(base, method=name, **values).effective()))
                continue
            for parameters in product(*keywords[name]):
                runs.append(Run(Settings(**values), replace(user_method, parameters=parameters)))
    return runs


def _methods(asked: Mapping[str, Any]) -> dict[str, UserMethod | None]:
    """Those of ``--method``, then the commands that it does not place."""
    timeout = number("--timeout", asked["timeout"], MAX_TIMEOUT) if "timeout" in asked else None
    if timeout == 0:
        raise InputError("--timeout takes a number of seconds above 0")
    commands: dict[str, UserMethod | None] = {}
    for entry in asked.get("command", ()):
        command = command_method(entry, timeout)
        if commands.setdefault(command.name, command) != command:
            raise InputError(f"two commands are called {command.name}; give each a name of its own")
    if asked.get("method", []) == []:
        return commands or {Settings.method: None}
    methods: dict[str, UserMethod | None] = {}
    for name in _values("--method", asked["method"], str):
        if name not in commands and not names_code(name) and name not in METHODS:
            raise InputError(f"--method takes {', '.join(METHODS)}, FILE.py:NAME or MODULE:NAME, not {name!r}")
        method = commands.get(name) or (python_method(name, timeout) if names_code(name) else None)
        if methods.setdefault(method.name if method else name, method) != method:
            raise InputError(f"two methods are called {name.partition('=')[0]}; give each a name of its own")
    return methods | commands


def _keywords(
    given: list[str] | str, methods: Mapping[str, UserMethod | None]
) -> dict[str, list[list[tuple[str, str]]]]:
    """Per method, the axes of ``--param``: each is a keyword paired with each of its values."""
    axes: dict[str, dict[str, list[str]]] = {name: {} for name in methods}
    for entry in [given] if isinstance(given, str) else given:
        target, _, values = entry.partition("=")
        name, _, key = target.rpartition(".")
        if not (method := methods.get(name)) or not key.isidentifier():
            raise InputError(f"--param takes NAME.KEY=V,... for a method of your own in this sweep, not {entry!r}")
        if method.words and (f"{{{key}}}" not in "".join(method.words) or PLACEHOLDER.match(f"{{{key}}}")):
            raise InputError(f"--param {entry}: the command {name} needs a {{{key}}} of its own to put the value in")
        axes[name].setdefault(key, []).extend(_values(f"--param {name}.{key}", values, str))
    return {
        name: [[(key, value) for value in dict.fromkeys(values)] for key, values in sorted(keys.items())]
        for name, keys in axes.items()
    }


def _axis(name: str, given: Any) -> tuple[Any, ...]:
    def checked(entry: Any) -> Any:
        return getattr(Settings(**{name: entry}), name)

    values = _values(flag_of(name), given, checked)
    if name != "clusters":
        return values
    ks: list[int | str] = []
    for value in values:
        ks += [AUTO] if value == AUTO else Settings(clusters=value).span
    return tuple(dict.fromkeys(ks))


def _values(flag: str, given: Any, parse: Callable[[str], T]) -> tuple[T, ...]:
    """The distinct values, in the order given."""
    lists = given if isinstance(given, list) else [given]
    entries = [item for text in lists for item in items(str(text))]
    if not entries:
        raise InputError(f"{flag} is empty; give a value or a comma-separated list")
    require_few(len(entries))
    return tuple(dict.fromkeys(map(parse, entries)))


def _numbers(flag: str, given: Any, least: int) -> tuple[int, ...]:
    """Whole numbers, and ranges of them."""
    spans = _values(flag, given, lambda entry: _span(flag, entry, least))
    require_few(sum(span.stop - span.start for span in spans))
    return tuple(dict.fromkeys(value for span in spans for value in span))


def _span(flag: str, entry: str, least: int) -> range:
    ranged = re.fullmatch(r"(\d+) *- *(\d+)", entry)
    ends = ranged.groups() if ranged else (entry, entry)
    first, last = (whole(flag, end, least, besides=f", or a range such as {least}-4") for end in ends)
    if last < first:
        raise InputError(f"{flag} {entry} counts down; write {last}-{first}")
    return range(first, last + 1)


def require_few(runs: int) -> None:
    """Refuse a sweep past the limit."""
    if runs > MAX_RUNS:
        raise InputError(f"the grid has {runs:,} runs or more, and the limit is {MAX_RUNS:,}; shorten a list")
