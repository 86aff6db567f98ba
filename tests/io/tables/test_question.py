"""One question for all doubts, with answers that were tried; and flags that act once, on the file as it lies."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bacdl_cli.core.io.question import read_or_ask
from bacdl_cli.core.utils.errors import Ambiguous, InputError

RNG = np.random.default_rng(0)
SAMPLES = [f"m{301 + 2 * row}" for row in range(12)]
SPECIES = [first + second for first in ("Abi", "Bet", "Cor", "Fag", "Pin") for second in "abcdefgh"]
COVER = pd.DataFrame(np.exp(RNG.normal(0, 0.3, (12, 40)) + RNG.normal(5, 1, 40)).round(1), SAMPLES, SPECIES)


def test_the_doubts_of_all_stages_make_one_question(bacdl):
    table = COVER.mask(np.random.default_rng(1).random((12, 40)) < 0.02, "n.d.").T
    table.assign(Total=COVER.sum()).to_csv("a.csv")
    done = bacdl("inspect", "a.csv", "--json")
    assert done.refused("samples in columns", "holds totals", "'n.d.' is not a number")
    assert "if its rows are the samples, --samples-in rows --na n.d. gives 40 samples x 13 features" in done.err
    assert "the likeliest reading gives 12 samples x 40 features; run: " in done.err
    seen = bacdl(*shlex.split(done.err.partition("; run: bacdl ")[2])).json
    assert (seen["samples"], seen["views"][0]["features"]) == (12, 40)


def test_an_answer_that_fails_is_not_offered(frame, read):
    frame.to_csv("a.csv")

    def reader(works):
        def reading(flags):
            if not flags:
                raise Ambiguous("a doubt", {"--first": ""}, {"it is not so": {"--second": ""}})
            if works not in flags:
                raise InputError("the true cause")
            return read("a.csv")

        return reading

    with pytest.raises(Ambiguous) as caught:
        read_or_ask(reader("--second"))
    assert caught.value.flags == {"--second": ""} and "--first" not in str(caught.value)
    with pytest.raises(InputError, match="a doubt; even with --first, the true cause") as caught:
        read_or_ask(reader(None))
    assert not isinstance(caught.value, Ambiguous)


def test_nothing_is_asked_where_both_readings_give_the_same_matrices(frame, read, holds):
    for name in "ab":
        frame.add_prefix(name).assign(mouse=frame.index).to_csv(f"{name}.csv", index=False)
    assert holds(read("a.csv", "b.csv"), frame.add_prefix("b"), 1)


def test_batches_with_unlike_columns_are_not_transposed(frame, refusal):
    frame = (frame + 10 ** np.arange(5)).rename_axis(None)
    frame[:12].to_csv("a.csv"), frame[12:].to_csv("b.csv")
    assert refusal("a.csv", "b.csv").endswith("24 samples x 5 features; pass --stack")


def test_an_empty_row_is_a_sample_or_spacing(read, refusal):
    Path("a.csv").write_text("u,v\n1.5,2\n,\n3.5,4\n")
    assert "--ignore-rows a:3 gives 2 samples" in refusal("a.csv")
    assert read("a.csv", ignore_rows="none").mask[:, 0].tolist() == [True, False, True]


GLOBS = st.lists(st.sampled_from(["C*", "*1", "g*", "T?", "CD4", "C2"]), max_size=2, unique=True)


@settings(derandomize=True, database=None, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(samples=GLOBS, features=GLOBS, seed=st.integers(0, 99))
def test_a_table_and_its_transpose_give_the_same_view(samples, features, seed, read):
    rows, columns = ["C1", "C2", "g7", "T1", "T2", "CD4", "x", "y"], ["CD4", "CDK1", "gdf", "TK", "C2", "u", "v"]
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(8, 7)).round(3), rows, columns)
    table.to_csv("a.csv", index_label="sample_id"), table.T.to_csv("b.csv", index_label="gene")
    samples, features = ",".join(samples) or None, ",".join(features) or None
    one = read("a.csv", samples_in="rows", ignore_rows=samples, ignore_columns=features)
    other = read("b.csv", samples_in="columns", ignore_rows=features, ignore_columns=samples)
    assert (one.ids, one.views[0].features) == (other.ids, other.views[0].features)
    np.testing.assert_array_equal(other.views[0].values, table.loc[list(one.ids), list(one.views[0].features)])


def test_replicates_are_merged_after_the_pattern(frame, read, refusal, holds):
    pd.concat([frame.add_suffix("_a", axis=0) - 1, frame.add_suffix("_b", axis=0) + 1]).to_csv("a.csv")
    assert refusal("a.csv", id_pattern=r"K-\d+").endswith("--repeats mean")
    np.testing.assert_allclose(read("a.csv", id_pattern=r"K-\d+", repeats="mean").views[0].values, frame, atol=1e-9)


def test_under_stack_one_file_may_have_the_column(frame, read, refusal, holds):
    frame[:12].assign(extra=1.5).to_csv("a.csv"), frame[12:].to_csv("b.csv")
    assert holds(read("a.csv", "b.csv", stack=True, ignore_columns="extra"), frame)
    assert "extar is no column" in refusal("a.csv", "b.csv", stack=True, ignore_columns="extar")


def test_a_second_column_of_values_names_no_views(frame, refusal):
    rows = frame.stack().rename_axis(["who", "what"]).reset_index(name="mean")
    rows.assign(sd=rows["mean"].abs()).to_csv("a.csv", index=False)
    assert refusal("a.csv", long="who,what,mean,sd").endswith("24 samples x 5 features; pass --long who,what,mean")


def test_views_go_by_number(frame, read, save):
    for name in "abc":
        frame.add_prefix(name).to_csv(f"{name}.csv")
    assert [view.name for view in read("a.csv", "b.csv", "c.csv", views="3,1").views] == ["c", "a"]
    assert [view.name for view in read(save("d.npz", [frame.to_numpy()] * 3), views="1,2").views] == ["X0", "X1"]


def test_preprocess_makes_no_folder_called_dash(frame, bacdl):
    frame.to_csv("a.csv")
    assert bacdl("preprocess", "a.csv", "-o", "-").refused("standard output") and not Path("-").exists()


def test_infinite_cells_can_be_taken_as_gaps(frame, bacdl):
    frame.iloc[3, 1:3] = np.inf, -np.inf
    frame.to_csv("a.csv")
    done = bacdl("inspect", "a.csv")
    assert done.refused("an infinite value in sample 'K-03'")
    assert "has 2 empty cells" in bacdl(*shlex.split(done.err.partition("; run: bacdl ")[2])).err


def test_z_scores_below_numbered_samples_are_asked_about(read):
    columns = [f"{group}{101 + at}" for at, group in enumerate(["PKU", "MSUD", "None"] * 5)]
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 15)).round(2), SPECIES, columns)
    scores.iloc[0, 0] = 1e14
    scores.to_csv("a.csv")
    with pytest.raises(Ambiguous) as caught:
        read("a.csv")
    assert caught.value.flags == {"--samples-in": "columns"}


def test_a_table_of_peaks_has_its_samples_in_columns(read):
    samples = ["DMSO", "DMSO.1", "DMSO.2", "Drug", "Drug.1", "Drug.2"]
    peaks = pd.DataFrame(np.random.default_rng(0).lognormal(9, 1, (40, 6)).round(), SPECIES, samples)
    peaks.insert(0, "row m/z", np.linspace(100, 900, 40).round(3))
    peaks.rename_axis("Compound").to_csv("a.csv")
    assert read("a.csv").ids == tuple(samples)


def test_a_setting_that_recurs_is_no_code_for_missing(frame, read, holds):
    table = pd.DataFrame(np.tile([[250], [2], [3], [4]], (6, 5)), frame.index, frame.columns)
    table.to_csv("a.csv")
    assert holds(read("a.csv"), table)


def test_reaction_times_do_not_make_a_table_of_peaks(read):
    table = pd.DataFrame(np.random.default_rng(0).normal(9, 1, (60, 4)), columns=["age", "rt_min", "rt_max", "score"])
    table.rename(index="p{}".format).rename_axis("subject").to_csv("a.csv")
    assert read("a.csv").views[0].values.shape == (60, 4)


def test_the_largest_byte_among_scores_is_asked_about(read):
    scores = np.random.default_rng(0).integers(1, 6, (200, 8))
    scores.flat[::21] = 255
    pd.DataFrame(scores).add_prefix("q").to_csv("a.csv", index=False)
    assert question(read, "a.csv").flags == {"--na": "255"}


def question(read, path):
    with pytest.raises(Ambiguous) as caught:
        read(path)
    return caught.value


@pytest.mark.parametrize(("second", "sheets"), [("same features", "raw"), ("other features", "raw,more")])
def test_sheets_are_offered_as_views_only_if_their_features_differ(frame, read, second, sheets):
    more = frame.assign(u=frame["p"] * 2)
    with pd.ExcelWriter("a.xlsx") as book:
        frame.to_excel(book, sheet_name="raw")
        (more if second == "same features" else more.add_prefix("x_")).to_excel(book, sheet_name="more")
    assert question(read, "a.xlsx").flags == {"--sheet": sheets}


def test_bounds_among_percentages_cost_no_column(frame, read, holds):
    shares = (frame.abs() * 10).round(1)
    cells = shares.astype(str) + "%"
    bounds = [f"<{limit}%" for limit in range(1, 9)]
    cells.iloc[:10, 0] = [*bounds, "*", "0"]
    shares.iloc[:10, 0] = [np.nan] * 9 + [0]
    cells.to_csv("a.csv")
    asked = question(read, "a.csv")
    assert "'<1%' is not a number" in asked.doubt
    assert asked.flags == {"--na": ",".join([*bounds, "*"])}
    assert holds(read("a.csv", na=asked.flags["--na"]), shares)


def test_spectra_beside_their_wavelengths_are_asked_about(read):
    spectra = pd.DataFrame(np.random.default_rng(0).random((30, 40))).add_prefix("absorption_")
    spectra.set_axis(pd.RangeIndex(400, 430, name="Wavelength (nm)")).to_csv("a.csv")
    assert question(read, "a.csv").flags == {"--samples-in": "columns"}
