import pytest

from bacdl_cli.core.methods.settings import ABLATIONS
from bacdl_cli.core.runs.config import read_config
from bacdl_cli.core.sweep.plan import PLAN_KEYS, Plan
from bacdl_cli.core.utils.errors import InputError


@pytest.mark.parametrize(
    ("asked", "count"),
    [
        ({}, 5),
        ({"clusters": "4"}, 5),
        ({"seeds": "0,1,2"}, 15),
        ({"missing_ratio": "0.2,0.5"}, 10),
        ({"method": "paper"}, 25),
        ({"method": "cbg"}, 4),
        ({"method": "kmeans"}, 1),
        ({"lam": "1"}, 1),
        ({"lam": ["1,1.0", "1e0", 2]}, 2),
        ({"clusters": "3,4,auto"}, 3),
        ({"method": "bacdl,cbg"}, 2),
        ({"without": "shared,rotation"}, 3),
        ({"without": "none,shared+rotation,rotation+shared"}, 2),
        ({"method": "bacdl,cbg,kmeans", "lam": "1,2", "beta": "1,2,3", "anchors": "6,9"}, 6 + 4 + 1),
        ({"lam": 1, "seeds": ["0-3", 2, "7"]}, 5),
        ({"method": "some.module:fit"}, 1),
        ({"method": "cbg,some.module:fit", "lam": "1,2", "clusters": "3,4"}, 4 + 2),
        ({"command": ["mine=run {input}"]}, 1),
        ({"method": "mine,kmeans", "command": ["mine=run {input}", "other=run -x {input}"]}, 3),
    ],
)
def test_the_number_of_runs(asked, count):
    runs = Plan.of(asked).runs()
    assert len(runs) == len({(run.name, run.method) for run in runs}) == count


def test_a_run_has_one_name_however_it_is_asked_for():
    (short,) = Plan.of({"lam": 1}).runs(3)
    assert short.name in {run.name for run in Plan.of({"clusters": "3", "seeds": "0-1"}).runs()}
    assert short.name != Plan.of({"lam": 1, "max_iter": 2}).runs(3)[0].name


def test_a_list_that_no_method_has_is_named():
    plan = Plan.of({"method": "cbg,kmeans", "beta": "1,2"})
    assert len(plan.runs()) == 2
    assert plan.warnings == ("--method cbg,kmeans has no --beta; it was ignored",)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"lam": "1,x"}, "--lambda takes a number"),
        ({"beta": ","}, "--beta is empty"),
        ({"seeds": "4-2"}, "write 2-4"),
        ({"seeds": "-1"}, "--seeds takes a whole number"),
        ({"seeds": "0-" + "9" * 30}, "shorten a list"),
        ({"lam": list(range(1000)), "beta": list(range(1000))}, "1,000,000 runs"),
        ({"missing_ratio": "20"}, "from 0 to 1"),
        ({"without": "shared+specific"}, "keep one"),
        ({"method": "bacdl,spectral"}, "spectral"),
        ({"max_iter": [1, 2]}, "--max-iter"),
        ({"fold": "0-3"}, "--fold takes a whole number from 1"),
        ({"resamples": 1}, "--resamples"),
        ({"timeout": 0}, "above 0"),
        ({"method": "mine.py"}, "FILE.py:NAME"),
        ({"method": "absent.py:fit"}, "no file absent.py"),
        ({"command": ["run {input} --k={k}"]}, "NAME="),
        ({"command": ["mine=run"]}, "NAME="),
        ({"command": ["mine=run '{input}"]}, "closing quotation"),
        ({"command": ["mine=run {input} | tail"]}, "no shell"),
        ({"command": ["cbg=run {input}"]}, "built-in"),
        ({"command": ["mine=a {input}", "mine=b {input}"]}, "two commands"),
    ],
)
def test_bad_lists(asked, words):
    with pytest.raises(InputError, match=words):
        Plan.of(asked)


def test_the_protocol_has_every_ratio_weight_and_ablation(sample_data):
    plan = Plan.of(read_config(sample_data / "paper_protocol.yaml", PLAN_KEYS))
    assert len(plan.runs()) == 3 * 25 * 8
    assert {run.settings.without for run in plan.grid} == {(), *((part,) for part in ABLATIONS)}


def test_yaml_numbers_read_as_flags_do(tmp_path):
    path = tmp_path / "grid.yaml"
    path.write_text("seeds: [007, 010, 1-2]\nlambda: 1e-2, 3\n")
    plan = Plan.of(read_config(path, PLAN_KEYS))
    assert plan.seeds == (7, 10, 1, 2)
    assert [run.settings.lam for run in plan.grid] == [0.01, 3]
    path.write_text("seeds: 1:5\n")
    with pytest.raises(InputError, match="a range such as 0-4"):
        Plan.of(read_config(path, PLAN_KEYS))
    path.write_text("k: 3\nseeds:\N{NO-BREAK SPACE}1\nbeta: 1\n", encoding="utf-8")
    with pytest.raises(InputError, match="no-break spaces"):
        read_config(path, PLAN_KEYS)
