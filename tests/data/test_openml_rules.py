"""What OpenML says of targets, splits and status, against a loopback server."""

import json

import numpy as np
import pytest
from sklearn.model_selection import KFold, StratifiedKFold

from moebench.core.errors import UserError
from moebench.settings.data import DataUnavailableError
from tests.data.samples import load, said, train_and_test

ROWS = np.arange(200)
COINS = np.random.default_rng(0).integers(2, size=(len(ROWS), 9))
SHUFFLED = np.random.default_rng(1).permutation(ROWS)
HOLDOUT = [(SHUFFLED[60:], SHUFFLED[:60])]
RANDOM_FOLDS = list(KFold(4, shuffle=True, random_state=0).split(ROWS))
BALANCED_FOLDS = list(StratifiedKFold(4, shuffle=True, random_state=0).split(ROWS, COINS[:, 0]))
DEACTIVATED = "<oml:status>deactivated</oml:status>"


def arff(*names, sparse=False):
    """A coin for each of the names, and then the number x."""
    header = "".join(f'@attribute "{name}" {{no,yes}}\n' for name in names)
    x, lines = np.random.default_rng(2).normal(size=len(ROWS)), []
    for row in ROWS:
        values = [*(("no", "yes")[coin] for coin in COINS[row, : len(names)]), str(x[row])]
        numbered = ",".join(f"{at} {value}" for at, value in enumerate(values))
        lines.append(f"{{{numbered}}}" if sparse else ",".join(values))
    return f"@relation r\n{header}@attribute x real\n@data\n" + "\n".join(lines)


def openml(**keys):
    return load(source="openml", **keys)


@pytest.mark.parametrize(
    ("folds", "fault"),
    [
        ([(ROWS, ROWS)], "fold 0 tests on its training rows"),
        ([(SHUFFLED[59:], SHUFFLED[:60])], "fold 0 tests on its training rows"),
        ([*RANDOM_FOLDS[:3], (ROWS, RANDOM_FOLDS[3][1])], "fold 3 tests on its training rows"),
        ([([*SHUFFLED[60:], SHUFFLED[60]], SHUFFLED[:60])], "fold 0 repeats a row"),
        ([*HOLDOUT, (SHUFFLED[60:], [*SHUFFLED[:60], SHUFFLED[0]])], "fold 1 repeats a row"),
    ],
)
def test_a_fold_that_names_a_row_twice_is_refused(server, folds, fault):
    server.add_data(7, arff("class"))
    server.add_splits(70, 7, folds, stratified="false")
    for _ in ("downloaded", "cached"):
        with pytest.raises(UserError, match=rf"{fault}\. dataset\.id=7"):
            openml(task=70)
    assert len(openml(id=7).labels) == len(ROWS)


CUSTOM = '<oml:input name="custom_testset"><oml:rows>{}</oml:rows></oml:input>'


@pytest.mark.parametrize(
    ("folds", "about", "doubt"),
    [
        (RANDOM_FOLDS, {}, None),
        (HOLDOUT, {"procedure": "holdout"}, None),
        (HOLDOUT, {"procedure": "holdout", "extra": CUSTOM.format("")}, None),
        (HOLDOUT, {"procedure": "holdout", "extra": CUSTOM.format("1,2")}, "its author"),
        (HOLDOUT, {"procedure": "holdout", "stratified": "true"}, "are stratified"),
        (RANDOM_FOLDS, {"stratified": "True"}, "are stratified"),
        (BALANCED_FOLDS, {}, "seem to be stratified"),
        (HOLDOUT, {"procedure": "holdout_ordered"}, "holdout_ordered"),
        (HOLDOUT, {"procedure": "customholdout"}, "customholdout"),
        (HOLDOUT, {"procedure": "a_new_one"}, "a_new_one"),
        (HOLDOUT, {"procedure": ""}, "unknown"),
        ([(ROWS[:140], ROWS[140:])], {"procedure": "holdout"}, "the order of the data"),
        (list(KFold(4).split(ROWS)), {}, "the order of the data"),
        ([(SHUFFLED[90:], SHUFFLED[:60])], {"procedure": "holdout"}, "leave out"),
    ],
)
def test_only_plain_random_splits_are_free_of_doubt(server, folds, about, doubt):
    server.add_data(7, arff("class"))
    server.add_splits(70, 7, folds, **{"stratified": "false"} | about)
    task = openml(task=70)
    assert [doubt in each for each in task.caveats] == ([True] if doubt else [])
    assert sorted(train_and_test(task, 0)[1]) == sorted(folds[0][1])


def test_folds_that_may_be_stratified_by_another_target_are_in_doubt(server):
    server.add_data(7, arff("class", "other"))
    server.add_splits(70, 7, BALANCED_FOLDS, stratified="false")
    assert said(openml(task=70, target="other").caveats, "stratified")


@pytest.mark.parametrize(("procedure", "strict"), [("holdout", True), ("holdout_ordered", False)])
def test_the_procedure_decides_whether_a_bound_is_strict(server, moebench, procedure, strict):
    server.add_data(7, arff("class"))
    server.add_splits(70, 7, HOLDOUT, procedure=procedure, stratified="false")
    runs = moebench("dataset=openml dataset.task=70 runs=1 model=logistic").csv()
    assert list(runs.rows_independent) == [strict]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("text", ["a,b", "a, b", '"a","b"', "'a', 'b'", "A,B,", '"a,b"'])
def test_of_several_targets_one_is_chosen_and_the_others_are_no_features(server, text, sparse):
    server.add_data(7, arff("a", "b", "c", sparse=sparse), target=text)
    server.add_splits(70, 7, RANDOM_FOLDS, target="b")
    server.add_splits(71, 7, RANDOM_FOLDS, target=text)
    for keys in ({"id": 7}, {"task": 71}):
        with pytest.raises(UserError, match=r"several targets: 'a', 'b'.*dataset\.target"):
            openml(**keys)
    for keys in ({"id": 7, "target": "B"}, {"task": 70}, {"task": 71, "target": "b"}):
        data = openml(**keys)
        assert np.array_equal(data.labels, COINS[:, 1])
        assert data.features.shape[1] == 2 if sparse else list(data.features) == ["c", "x"]
    assert openml(id=7, target="c").features.shape[1] == 1


def test_a_target_stays_a_feature_only_if_the_user_asks(server):
    server.add_data(7, arff("a", "b", "c"), target="a")
    server.add_splits(70, 7, RANDOM_FOLDS, target="b")
    assert list(openml(task=70, target="c").features) == ["x"]
    assert list(openml(id=7, target="b").features) == ["c", "x"]
    assert list(openml(id=7, target="b", categorical="a").features) == ["a", "c", "x"]


@pytest.mark.parametrize("text", ["a,b", '"a,b"'])
def test_a_target_may_have_a_comma_in_its_name(server, text):
    server.add_data(7, arff("a", "b", "a,b"), target=text)
    data = openml(id=7)
    assert list(data.features) == ["a", "b", "x"] and np.array_equal(data.labels, COINS[:, 2])


@pytest.mark.parametrize("tag", ["row_id_attribute", "ignore_attribute"])
@pytest.mark.parametrize(
    ("texts", "left_out"),
    [
        (["a,c"], ["a", "c"]),
        (['"a","c"'], ["a", "c"]),
        (['"a', 'c"'], ["a", "c"]),
        (["a,b"], ["a,b"]),
        (['"a,b",c'], ["a,b", "c"]),
        (["it's, absent", "b"], ["it's", "b"]),
        (["C"], ["C"]),
    ],
)
def test_row_ids_and_ignored_columns_are_lists(server, tag, texts, left_out):
    names = ["a", "b", "a,b", "c", "C", "it's"]
    extra = "".join(f"<oml:{tag}>{text}</oml:{tag}>" for text in texts)
    server.add_data(7, arff("class", *names), extra=extra)
    assert list(openml(id=7).features) == [n for n in (*names, "x") if n not in left_out]


@pytest.mark.parametrize("keys", [{"id": 7}, {"task": 70}])
def test_a_deactivated_data_set_needs_the_users_word(server, keys):
    server.add_data(7, arff("class"), extra=DEACTIVATED)
    server.add_splits(70, 7, RANDOM_FOLDS)
    for _ in ("downloaded", "cached"):
        with pytest.raises(UserError, match=r"7 has been deactivated.*dataset\.deactivated=true"):
            openml(**keys)
        assert said(openml(**keys, deactivated=True).warnings, "deactivated")


@pytest.fixture
def earlier_cache(server, cache):
    """Data set 7 and task 70, as release 0.2 kept them."""
    server.add_data(7, arff("class"))
    server.add_splits(70, 7, HOLDOUT, procedure="holdout", stratified="false")
    cache.mkdir(parents=True)
    task = {"data_id": 7, "target": "class", "stratified": False, "n_folds": 1}
    for name, path, facts in [
        ("data-7", "/download/7", {"name": "sample", "target": "class", "unused": []}),
        ("task-70", "/splits/70", task),
    ]:
        content = np.frombuffer(server.replies[path], "u1")
        np.savez(cache / f"openml-{name}.npz", arff=content, facts=json.dumps(facts))


def test_an_earlier_releases_entries_are_replaced_once(server, earlier_cache):
    server.add_data(7, arff("class"), extra=DEACTIVATED)
    with pytest.raises(UserError, match="has been deactivated, as"):
        openml(task=70)
    assert not openml(task=70, deactivated=True).caveats
    assert server.requests.count("/splits/70") == server.requests.count("/download/7") == 1


def test_offline_they_serve_at_the_users_word_and_in_doubt(server, earlier_cache):
    server.faults = dict.fromkeys(server.replies, "hang up")
    with pytest.raises(DataUnavailableError, match=r"once online.*dataset\.deactivated=true"):
        openml(task=70)
    task = openml(task=70, deactivated=True)
    assert np.array_equal(task.labels, COINS[:, 0]) and said(task.caveats, "not known to be random")
