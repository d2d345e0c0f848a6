import sys
from pathlib import Path

import pytest

from rlfb.config.validate import validate
from rlfb.training.launch import resolve

sys.path.append(str(Path(__file__).parents[1] / "experiments" / "benchmarks"))
import combinations
import compatibility
import tiny_runs

SAMPLE = combinations.covering_sample()
TRICKY = [
    combinations.Combination("MultiDiscrete", "Discrete", "recurrent_ppo", "env"),
    combinations.Combination("Box", "Box with equal bounds", "sac", "gail"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("combinations")


@pytest.mark.parametrize("combination", SAMPLE + TRICKY, ids=", ".join)
def test_a_combination_trains_or_is_refused_as_the_docs_say(root, combination):
    refusal = combinations.attempt(combination, root)
    assert (refusal is None) == compatibility.fits(*combination), refusal
    assert refusal is None or " needs " in refusal or "env.wrappers" in refusal


def test_the_sample_has_every_space_and_every_pair_of_algorithm_and_reward():
    for fields in (slice(0, 1), slice(1, 2), slice(2, 4)):
        assert {c[fields] for c in SAMPLE} == {c[fields] for c in combinations.every_combination()}


def test_a_combination_has_the_values_that_the_command_line_gives(root):
    combination = combinations.Combination("Box", "Box", "sac", "mix")
    typed = resolve(tiny_runs.as_overrides(combination.typed(root)))
    assert validate(combination.values(root)).config == typed.config


def test_the_page_of_what_goes_with_what_is_current():
    page = compatibility.PAGE.read_text("utf-8")
    assert page == compatibility.current_page(), "run experiments/benchmarks/compatibility.py"


def test_a_refusal_offers_only_what_fits(root):
    refusal = combinations.attempt(combinations.Combination("Box", "Box", "bc", "rnd"), root)
    offered = refusal.partition("Choose from: ")[2].rstrip(".").split(", ")
    assert "env" in offered and "preference" not in offered
