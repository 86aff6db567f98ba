"""What the user should hear about how the default method has taken the views."""

from bacdl_cli.core.data.dataset import Dataset
from bacdl_cli.core.methods.default.survey import HEARD, Survey
from bacdl_cli.core.utils.wording import counted, listed


def notes(dataset: Dataset, survey: Survey) -> list[str]:
    """A sentence for each departure from taking every view as it is."""
    said = []
    for view, content in zip(dataset.views, survey.sources.contents, strict=True):
        if view.zero_rows is None and (zeros := int(view.all_zero.sum())):
            taken = "missing" if content.zero_is_missing else "values"
            said.append(f"view {view.name}: took {counted(zeros, 'all-zero sample')} as {taken}; --zero-rows sets it")
        if content.panels:
            said.append(f"view {view.name}: took whole blocks of empty cells as missing, and not as means")
    for source in survey.sources.reducers:
        if len(views := sorted({own["view"] for own in source})) > 1:
            said.append(f"views {listed(dataset.views[r].name for r in views)} repeat one another, and count as one")
    for view, trust in zip(dataset.views, survey.view_weights, strict=True):
        if trust < HEARD and all(own.weight == 1 for own in dataset.views):
            said.append(f"view {view.name} counts for little, as nothing bears it out; --view-weights overrules that")
    return said
