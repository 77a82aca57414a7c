"""The methods text and the speed hints."""

import pytest
from sklearn.model_selection import ShuffleSplit

from rfesvm import RFESVM
from rfesvm.core.folds import KFold
from rfesvm.selection.strategy import list_speed_hints
from rfesvm.settings.search import SearchSettings
from tests.classic import make_classic_selector
from tests.synthetic import make_classification_data


def get_methods_text(selector, n_features=6):
    selector.fit(*make_classification_data(24, n_features, shift=2))
    return " ".join(selector.description_.sentences)


@pytest.mark.parametrize(
    ("parameters", "phrase"),
    [
        ({}, "chosen by backward elimination [@wrapper]"),
        ({"strategy": "weights", "step": 2}, "removed the 2 features of smallest squared weight"),
        ({"strategy": "floating"}, "floating backward elimination [@floating]"),
        ({"strategy": "forward", "size": 3}, "highest ANOVA F), up to 3 features"),
        ({"ties": "first", "size": (2, 4)}, "the leftmost), down to 2 features"),
        ({"size": 6}, "All features were retained"),
        ({"C": [1, 0.1]}, "for each setting (C = 0.1; C = 1)"),
        ({"cv": KFold(20, 2)}, "stratified 12-fold cross-validation, repeated 2 times"),
        ({"cv": ShuffleSplit(3, random_state=0)}, "3 splits (ShuffleSplit)"),
    ],
)
def test_description_classic_states_each_setting(parameters, phrase):
    text = get_methods_text(make_classic_selector(**parameters))
    assert phrase in text
    assert "inner" not in text


def test_description_default_states_inner_choice_and_both_phases():
    selector = RFESVM()
    text, size = get_methods_text(selector, 40), selector.support_.sum()
    assert "5-fold inner cross-validation" in text
    assert f"chose {size} features (from 1 to 40) and C = {selector.C_ * size:g} / size" in text
    assert text.index("ranked last") < text.index("backward elimination")
    assert f"down to {size} features" in text
    assert len(text.split()) < 140


def test_description_fixed_size_does_not_claim_to_choose_it():
    text = get_methods_text(RFESVM(size=2))
    assert "chose C = " in text
    assert "The final SVM used the best subset of size 2" in text


@pytest.mark.parametrize(
    ("parameters", "expected_keys"),
    [
        ({}, []),
        ({"strategy": "backward"}, ["strategy=hybrid", "strategy=weights strategy.step=0.1"]),
        ({"size": "best"}, ["size=cv", "strategy=weights strategy.step=0.1"]),
        (
            {"backend": "sklearn", "strategy": "weights"},
            ["backend=native", "strategy.step=0.1", "cv=kfold"],
        ),
    ],
)
def test_speed_hints_name_only_applicable_settings(parameters, expected_keys):
    hints = list_speed_hints(SearchSettings(**parameters), n_features=500)
    assert [hint.partition(":")[0] for hint in hints] == expected_keys
