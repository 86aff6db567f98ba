"""Labels and masks from where a flag points, in a file of any format."""

from collections.abc import Sequence
from dataclasses import replace

from bacdl_cli.core.io.arrays.label_variables import label_variable, variable_labels
from bacdl_cli.core.io.arrays.mask_variables import mask_like, variable_marks
from bacdl_cli.core.io.arrays.members import saved_annotations, stored_ids
from bacdl_cli.core.io.arrays.variables import Files
from bacdl_cli.core.io.common import classes, names
from bacdl_cli.core.io.common.classes import Labels
from bacdl_cli.core.io.common.formats import Reading, format_of
from bacdl_cli.core.io.common.options import ReadOptions
from bacdl_cli.core.io.common.presence import Marks
from bacdl_cli.core.utils.errors import Ambiguous, InputError
from bacdl_cli.core.utils.wording import listed


def read_labels(source: str, files: Files, options: ReadOptions | None = None) -> Labels:
    """The labels that ``--labels`` or ``--truth`` points at. Of ``options``, only ``id_pattern`` counts."""
    path, variable = files.locate(source)
    if path is None:
        raise InputError(f"{source}: no such file")
    form, pattern = format_of(path), options.id_pattern if options else None
    if form.kind is Reading.TABLE:
        from bacdl_cli.core.io.per_sample.labels import table_labels

        return table_labels(path, variable, options)
    if form.kind is Reading.MODALITIES:
        modalities = form.read(path, [])
        if not (column := variable or modalities.label_column(None, [])):
            raise InputError(f"found no labels in {path}; name a column of obs as {path}:COLUMN")
        found: Labels = modalities.labels(column, pattern)
        return found
    file = files.open(path)
    variable = variable or label_variable(file, set()) or (next(iter(file.values)) if len(file.values) == 1 else None)
    if variable is None:
        raise InputError(f"found no labels in {path}, which has {file.listing()}; name them as {path}:VARIABLE")
    saved = saved_annotations(file)
    labels = (
        classes.encode(saved[variable], file.where(variable))
        if variable in saved
        else variable_labels(file, variable, options)
    )
    ids = stored_ids(file, pattern)
    return replace(labels, ids=ids) if ids and not labels.ids and len(ids) == len(labels.codes) else labels


def read_mask(
    options: ReadOptions, files: Files, views: int, ids: Sequence[str] | None, view_names: Sequence[str]
) -> Marks:
    """The mask that ``--mask`` points at."""
    path, variable = files.locate(str(options.mask))
    if path is None:
        raise InputError(f"{options.mask}: no such file")
    if format_of(path).kind is Reading.MODALITIES:
        raise InputError(f"--mask takes a table, or a .mat, .npz or .npy file, not {path}")
    if format_of(path).kind is Reading.TABLE:
        from bacdl_cli.core.io.per_sample.masks import table_marks

        return table_marks(path, variable, views, options.fold, ids, view_names, options)
    file = files.open(path)
    if variable is None:
        found = list(mask_like(file, set(), views)) if len(file.values) != 1 else list(file.values)
        found = [name for name in found if names.is_mask(name)] or found
        if len(found) > 1:
            raise Ambiguous(f"{path} has several masks ({listed(found)})", {"--mask": file.where(found[0])})
        if not found:
            raise InputError(f"{path} has no mask for {views} views ({file.listing()})")
        variable = found[0]
    return variable_marks(file, variable, views, options.fold)
