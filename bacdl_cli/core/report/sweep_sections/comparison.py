"""The comparison table in the page."""

from markupsafe import Markup

from bacdl_cli.core.report.comparison import Cell, Comparison
from bacdl_cli.core.report.page import PageTable, Section
from bacdl_cli.core.report.phrases import chance, joined
from bacdl_cli.core.utils.wording import counted


def comparison_section(comparison: Comparison) -> Section:
    """The table, with each test's p-value and each picked setting behind a fold."""
    stub, methods = comparison.stub, comparison.methods
    rows = [[*names, *map(_cell, cells)] for names, cells in comparison.rows()]
    if ranks := comparison.rank_row():
        rows.append(["mean rank", *[""] * (len(stub) - 1), *map(_cell, ranks)])
    header = [*stub, *methods]
    tests, picks = [], []
    for problem, (names, _) in zip(comparison.problems, comparison.rows(), strict=True):
        p_values = {name: chance(standing.p) for name, standing in problem.standings.items() if standing.p is not None}
        if p_values:
            tests.append([*names, *(p_values.get(name, "") for name in methods)])
        if problem.picks:
            picks.append([*names, *(problem.picks[name].words if name in problem.picks else "" for name in methods)])
    details = (("The tests' corrected p-values.", tests), ("The settings that were picked.", picks))
    folds = [(said, PageTable(header, lines, range(len(header)))) for said, lines in details if lines]
    about = " ".join(comparison.caption()) + " For a paper, add --table latex or --table markdown to bacdl report."
    table = PageTable(header, rows, range(len(header)))
    return Section("comparison", "The comparison", _findings(comparison), about, table=table, folds=folds)


def _cell(cell: Cell) -> str:
    numbers = Markup("<strong>{}</strong>" if cell.bold else "{}").format(
        "\xa0±\xa0".join(filter(None, (cell.mean, cell.sd)))
    )
    return Markup("{}{} {}").format(numbers, cell.marks, cell.remark)


def _findings(comparison: Comparison) -> list[str]:
    ranks, problems = comparison.ranks
    if len(ranks) < 2:
        return []
    leaders = [name for name in ranks if ranks[name] == min(ranks.values())]
    words = comparison.measure.words
    if problems > 1:
        wins = sum(leaders[0] in each.standings and each.standings[leaders[0]].best for each in comparison.problems)
        rank = f"the best mean rank by {words}, {ranks[leaders[0]]:.2f}"
        if len(leaders) > 1:
            return [f"{joined(leaders)} share {rank}."]
        return [f"{leaders[0]} has {rank}, and is best in {wins} of {counted(len(comparison.problems), 'row')}."]
    tested = {
        name: standing
        for each in comparison.problems
        for name, standing in each.standings.items()
        if standing.p is not None
    }
    close = [name for name, standing in tested.items() if not standing.worse]
    lead = f"By {words}, {joined(leaders)} {'lead' if len(leaders) > 1 else 'leads'}"
    return [f"{lead}, but the paired test cannot tell that from {joined(close)}." if close else f"{lead}."]
