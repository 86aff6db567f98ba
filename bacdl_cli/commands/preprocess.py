"""``bacdl preprocess``: convert, hide views on purpose, normalise."""

from pathlib import Path
from typing import Annotated

import typer

from bacdl_cli.commands import console
from bacdl_cli.commands.options import Force, InputFlags, Inputs, Json, Quiet
from bacdl_cli.core.io.common.options import items
from bacdl_cli.core.utils.errors import InputError
from bacdl_cli.core.utils.messages import counted, listed


def preprocess(
    inputs: Inputs,
    target: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="An .npz, .mat, .zarr, .h5mu or folder of tables.")
    ],
    reading: InputFlags,
    normalize: Annotated[
        str,
        typer.Option(metavar="HOW", help="none, or paper: z-score the features, then softmax each sample."),
    ] = "none",
    missing_ratio: Annotated[float, typer.Option(metavar="R", help="Hide views until this share is missing.")] = 0.0,
    missing_scheme: Annotated[
        str | None,
        typer.Option(
            metavar="OF",
            help="What R is a share of. samples: those that lose some views. views: each view's samples. "
            "entries: all sample-view pairs.",
            show_default="samples",
        ),
    ] = None,
    missing_views: Annotated[
        str | None, typer.Option(metavar="A,B", help="Hide the share R of each of these views, and of no other.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides which views are hidden.")] = 0,
    force: Force = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Convert the input to another format, hide views on purpose, normalise.

    \b
    bacdl preprocess rna.csv protein.csv -o data.npz
    bacdl preprocess data.mat --missing-ratio 0.5 --seed 1 -o half.mat
    """
    from bacdl_cli.core.data.checks import check_clusterable
    from bacdl_cli.core.data.missing import hide_views, missing_shares, scheme_of
    from bacdl_cli.core.io.load import load, source_files
    from bacdl_cli.core.io.writers.export import check_target, write_dataset
    from bacdl_cli.core.utils.parallel import threads

    if normalize not in ("none", "paper"):
        raise InputError(f"--normalize takes none or paper, not {normalize!r}")
    only = items(missing_views)
    scheme = scheme_of(missing_scheme, only)
    if only and not missing_ratio:
        raise InputError("--missing-views needs a --missing-ratio, the share to hide in each of them")
    options = reading.options()
    check_target(target, source_files(inputs, options), force)
    with threads():
        dataset = load(inputs, options)
        console.notices(dataset.notices, quiet)
        check_clusterable(dataset)
        dataset = hide_views(dataset, missing_ratio, scheme, seed, only)
        try:
            check_clusterable(dataset)
        except InputError as error:
            raise InputError(f"--missing-ratio {missing_ratio:g} hides too much: {error}") from error
        scale = normalize == "paper" and dataset.normalized != "paper"
        if normalize == "paper" and not scale:
            console.notices(["the input is normalised already, and is not normalised again"], quiet)
        if options.batch:
            console.notices(["the batches are saved as an annotation, not removed; pass --batch to cluster too"], quiet)
        if options.kind:
            console.notices(["the kinds are not saved with the data; pass --kind to cluster too"], quiet)
        shares = missing_shares(dataset.mask)
        hiding = {"ratio": missing_ratio, "scheme": scheme, "seed": seed} if missing_ratio else None
        if hiding and only:
            hiding["views"] = only
        write_dataset(dataset, target, scale, {"hidden": hiding, "missing": shares}, force=force)

    views = [
        {"name": view.name, "features": view.width, "observed": int(view.observed.sum())} for view in dataset.views
    ]
    if as_json:
        result = {
            "output": str(target),
            "samples": dataset.samples,
            "classes": dataset.classes,
            "views": views,
        }
        normalized = "paper" if scale else dataset.normalized
        console.print_json(result | {"normalized": normalized, "hidden": hiding, "missing": shares})
        return
    print(f"wrote {target}: {counted(dataset.samples, 'sample')}, {counted(len(views), 'view')}")
    print("observed:", listed((f"{view['observed']} in {view['name']}" for view in views), 12))
    print(
        f"missing: {shares['samples']:.1%} of samples lack a view; {shares['entries']:.1%} of entries; "
        f"up to {shares['views']:.1%} of a view"
    )
