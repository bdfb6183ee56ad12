"""`test_size=0`, `moebench predict` and `moebench.load(OUT).model()`."""

import csv
import gzip
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.stats import norm

import moebench as package
from moebench.data.readers import pieces, unpacking
from moebench.evaluation.densities import Normals

FIT = "dataset=file dataset.path=t.csv train.epochs=3 test_size=0 model.hidden=8"
MOE = f"{FIT} model=moe model.experts=3 train.dropout=0 train.gate_scale=1"
FORMATS = Path(__file__).parents[1] / "formats"


def table(rows=120, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": random.normal(size=rows).round(3),
            "dose": random.uniform(1, 9, rows).round(3),
            "code": random.choice(["007", "7.0", "1E5", "other"], rows),
            "town": random.choice(["Zürich", "NA", "Oslo", ""], rows),
        }
    )
    frame.loc[::7, "size"] = np.nan
    return frame.assign(y=np.where(frame["dose"] > 6, "01", np.where(frame["size"] > 0, "=2", "x")))


def read(path="a.csv"):
    return pd.read_csv(path, dtype={"prediction": str, "id": str}, keep_default_na=False)


def chances(frame):
    return frame.filter(like="p_").to_numpy(float)


@pytest.fixture
def predict(moebench):
    return lambda line, *words: moebench(f"predict {line}", *words, out=None)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Its saved predictions never passed through the reader of new files."""
    folder = tmp_path_factory.mktemp("fitted")
    table().to_csv(folder / "t.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        package.run(*MOE.split(), "save_predictions=true", "out=final")
    return folder


@pytest.fixture
def expected(fitted, moebench, tmp_path):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    return chances(pd.read_csv(next(Path("final/predictions").iterdir())))


def test_a_fit_on_all_rows_is_the_estimators_and_is_saved(moebench):
    frame = table()[["size", "dose", "y"]]
    frame.to_csv("t.csv", index=False)
    done = moebench(f"{FIT} model=paper model.experts=3")
    (run,) = done.csv().to_dict("records")
    assert run["n_train"] == 120 and np.isnan([run["test_loss"], run["bound_holdout"]]).all()
    assert list(done.csv("table.csv")["risk"]) == ["R_S"]
    assert "R_T" not in done.stdout and "no test rows" in done.stdout
    assert "Warning" not in done.stderr and "moebench predict out FILE" in done.stderr
    X = frame.drop(columns="y")
    own = package.LDPMixtureClassifier(preset="paper", experts=3, hidden=8, epochs=3)
    saved = package.load("out").model()
    assert np.array_equal(saved.gate_proba(X), own.fit(X, frame["y"]).gate_proba(X))


def test_validation_rows_give_it_a_certificate(moebench):
    table().to_csv("t.csv", index=False)
    (run,) = moebench(f"{MOE} val_size=0.25").csv().to_dict("records")
    assert (run["n_train"], run["n_val"]) == (90, 30)
    bound = package.bounds.binomial_bound(int(run["val_errors"]), rows=30, delta=0.05)
    assert package.load("out").model().certificate()["bound_validation"] == bound


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("model=logistic", "model=logistic cannot be saved"),
        ("model=aggregate model.members=[linear,logistic]", "cannot be saved"),
        ("folds=3", "folds does not"),
        ("dataset=file dataset.path=t.csv dataset.test_path=u.csv", "its own test rows"),
    ],
)
def test_no_test_rows_is_refused_where_it_makes_no_sense(moebench, line, cause):
    table().to_csv("t.csv", index=False)
    table(seed=1).to_csv("u.csv", index=False)
    done = moebench(f"{line} test_size=0")
    assert done.status == 2 and cause in done.stderr and not done.out.exists()


def test_the_answers_and_the_loss_are_those_of_training(predict, expected):
    done = predict("final t.csv --out a.csv")
    found = read()
    assert list(found) == ["prediction", "p_01", "p_=2", "p_x"]
    assert np.allclose(chances(found), expected, rtol=0, atol=1e-12)
    assert list(found["prediction"]) == list(np.array(["01", "'=2", "x"])[expected.argmax(1)])
    loss = package.load("final").runs["train_loss"][0]
    assert f"On 120 labelled rows: loss {loss:.5f}" in done.stdout


WRITERS = {
    "reordered": lambda f: f.iloc[:, ::-1].assign(more="x").to_csv("new", index=False),
    "renamed": lambda f: f.rename(columns=str.upper).to_csv("new", index=False),
    "commas": lambda f: f.to_csv("new", index=False, sep=";", decimal=",", encoding="cp1252"),
    "utf-16": lambda f: f.to_csv("new", index=False, sep="\t", encoding="utf-16"),
    "packed": lambda f: Path("new").write_bytes(gzip.compress(f.to_csv().encode())),
    "parquet": lambda f: f.astype({"code": "category"}).set_index("town").to_parquet("new"),
    "excel": lambda f: f.to_excel("new", engine="openpyxl"),
}


@pytest.mark.parametrize("form", WRITERS)
def test_any_form_of_the_file_gives_the_same_answers(predict, expected, form):
    WRITERS[form](table().drop(columns="y"))
    done = predict("final new --out a.csv")
    assert done.status == 0 and not done.stdout
    assert np.allclose(chances(read()), expected, rtol=0, atol=1e-12)


def test_a_row_alone_is_read_as_it_was_among_the_others(predict, expected):
    frame = table()
    for row in {*frame.drop_duplicates("code").index, *frame.drop_duplicates("town").index}:
        frame.iloc[[row]].to_csv("new.csv", index=False)
        assert predict("final new.csv --out a.csv").status == 0
        assert np.allclose(chances(read()), expected[[row]], rtol=0, atol=1e-12)


def test_no_row_is_dropped_merged_or_moved(predict, expected, monkeypatch):
    monkeypatch.setattr("moebench.cli.predict._CELLS_AT_ONCE", 110)  # three rows
    rows = ["007,1,2,other,Oslo"] * 2 + ['"=1+1",,,,', ",,,,", '"a,""b""",,3,,', "-5,0,2,new,Oslo"]
    rows += ["id,size,dose,code,town", "12345678901234567890,2,9,other,Oslo", "Total,4,18,,"]
    Path("new.csv").write_text("A title\n\nid,size,dose,code,town\n" + "\n\n".join(rows) + "\n\n")
    done = predict("final new.csv --keep id --out a.csv")
    found = read()
    ids = ["007", "007", "'=1+1", "", 'a,"b"', "-5", "id", "12345678901234567890", "Total"]
    assert list(found["id"]) == ids
    assert list(found.index[found["prediction"] == ""]) == [6, 8]
    assert "No answer for row 16 of new.csv and 1 more" in done.stderr and "'new'" in done.stderr
    assert "a row of gaps, such as row 8" in done.stderr
    gaps = pd.DataFrame({"size": [np.nan], "dose": np.nan, "code": None, "town": None})
    model = package.load("final").model()
    assert np.allclose(chances(found.iloc[[3]]), model.predict_proba(gaps), rtol=0, atol=1e-12)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_file_in_many_pieces(predict, expected, monkeypatch, form):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 10_000)
    monkeypatch.setattr(unpacking, "_CHUNK_BYTES", 5_000)
    frame = pd.concat([table()] * 10, ignore_index=True)
    frame["id"] = [f"row\n{at}" for at in frame.index]
    getattr(frame, f"to_{form}")("new", index=False)
    done = predict("final new --keep id --out a.csv --workers 2")
    assert list(read()["id"]) == [f"row<U+000A>{at}" for at in frame.index]
    assert np.allclose(chances(read()), np.tile(expected, (10, 1)), rtol=0, atol=1e-12)
    assert f"loss {package.load('final').runs['train_loss'][0]:.5f}" in done.stdout

    before = Path("a.csv").read_bytes()
    frame["dose"] = frame["dose"].astype(str).mask(frame.index == 1100, "high")
    getattr(frame, f"to_{form}")("new", index=False)
    done = predict("final new --out a.csv")
    assert f"row {1101 + (form == 'csv')} of new has 'high'" in done.stderr
    assert Path("a.csv").read_bytes() == before and not list(Path().glob(".*.partial"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("final lacking.csv --out new/a.csv", "lacks the model's column 'dose'"),
        ("final twice.csv --out a.csv", "two columns named 'dose'"),
        ("final t.csv --keep nope --out a.csv", "no column 'nope'"),
        ("final t.csv --target nope --out a.csv", "no column 'nope'"),
        ("final t.csv --out lacking.csv", "did not write it"),
        ("final t.csv --out t.csv", "which is read"),
        ("final t.csv --out final", "must name a CSV file"),
        ("final t.csv epsilom=2 --out a.csv", "has a setting epsilom"),
        ("final t.csv seed=1 --out a.csv", "no saved model with seed=1"),
        ("final/records t.csv --out a.csv", "neither an output folder"),
    ],
)
def test_a_mistake_stops_it_with_nothing_written(predict, expected, line, cause):
    table().drop(columns="dose").to_csv("lacking.csv", index=False)
    table()[["dose", *table()]].to_csv("twice.csv", index=False)
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    done = predict(line)
    assert done.status == 2 and cause in done.stderr
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_it_replaces_its_own_answers_until_they_are_edited(predict, expected):
    assert [predict("final t.csv --out a.csv").status for _ in range(2)] == [0, 0]
    Path("a.csv").write_text(edited := Path("a.csv").read_text() + "checked\n")
    assert predict("final t.csv --out a.csv").status == 2 and Path("a.csv").read_text() == edited


def test_several_models_are_listed_and_none_gives_the_command(moebench, predict):
    line = "-m dataset=file dataset.path=t.csv model.experts=2 train.epochs=1 runs=1 epsilon=1,inf"
    table().to_csv("t.csv", index=False)
    moebench(line)
    command = shlex.split(predict("out t.csv --out a.csv").stderr.splitlines()[-1])
    runs = moebench("", *command[1:], out=None) and package.load("out").runs
    listed = predict("out t.csv --out a.csv").stderr
    X = table().drop(columns="y").replace("", None)
    for run_id, epsilon in zip(runs["run_id"], runs["epsilon"], strict=True):
        assert f"{run_id}  epsilon={epsilon:g}" in listed
        model = package.LDPMixtureClassifier.load(f"out/models/{run_id}")
        assert package.load("out").model(epsilon=epsilon).epsilon == model.epsilon
        for choice in (f"out epsilon={epsilon}", f"out --run {run_id[:8]}", f"out/models/{run_id}"):
            folder, _, words = choice.partition(" ")
            assert predict(f"{folder} t.csv {words} --out a.csv").status == 0
            assert np.allclose(chances(read()), model.predict_proba(X), rtol=0, atol=1e-12)
    with pytest.raises(ValueError, match="2 saved models"):
        package.load("out").model()


def test_a_users_class_runs_only_if_trusted(moebench, predict):
    Path("ourlab.py").write_text(
        "import pathlib, torch\npathlib.Path('ran').touch()\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self, in_features, hidden):\n"
        "        super().__init__(in_features, hidden)\n"
    )
    table().to_csv("t.csv", index=False)
    package.run(*FIT.split(), "model.network=ourlab.Net", "model.experts=2", "out=out")
    Path("ran").unlink()
    done = predict("out t.csv --out a.csv")
    assert done.status == 2 and "add --trust ourlab.Net" in done.stderr
    assert not Path("ran").exists() and not Path("a.csv").exists()
    assert predict("out t.csv --out a.csv --trust ourlab.Net").status == 0 and len(read()) == 120


def test_a_regression_of_one_column_with_decimal_commas(moebench, predict):
    x = np.random.default_rng(0).uniform(1, 9, 80).round(2)
    frame = pd.DataFrame({"x": x, "y": np.sin(x).round(4)})
    frame.to_csv("t.csv", index=False, sep=";", decimal=",")
    (run,) = moebench(f"{MOE} model.networks=1").csv().to_dict("records")
    done = predict("out t.csv --out a.csv")
    assert f"(RMSE) {run['train_loss']:.6g}" in done.stdout
    assert f"coverage {run['train_coverage']:.3f}" in done.stdout
    model, new = package.load("out").model(), pd.DataFrame({"x": [1.234, np.nan, 2.5]})
    wanted = np.c_[model.predict(new), model.predict_interval(new)]
    for text, rows in {"x\n1,234\n\n2,5\n": 3, "x;id\n1,234;a\n": 1, "x\n1,234\n": 1}.items():
        Path("new.csv").write_text(text)
        assert predict("out new.csv --out a.csv").status == 0
        assert list(found := pd.read_csv("a.csv")) == ["prediction", "low", "high"]
        assert np.allclose(found, wanted[:rows], rtol=0, atol=1e-9)


def test_a_column_is_called_empty_only_if_all_its_pieces_are(predict, expected, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1000)
    monkeypatch.setattr(unpacking, "_CHUNK_BYTES", 500)
    frame = table()
    frame.assign(dose=np.nan, code="").to_csv("none.csv", index=False)
    done = predict("final none.csv --out a.csv")
    assert "No row has a value in the columns 'dose', 'code'." in done.stderr and len(read()) == 120
    frame.assign(dose=frame["dose"].where(frame.index == 60)).to_csv("one.csv", index=False)
    assert "No row has" not in predict("final one.csv --out a.csv").stderr


def test_a_target_that_is_no_number_is_named_and_a_gap_is_not(moebench, predict):
    frame = table()[["size", "dose"]].assign(size=np.linspace(0, 1, 120))
    frame.to_csv("t.csv", index=False)
    moebench(f"{MOE} model.networks=1")
    targets = ["", "5 kg", "n/a", "inf", *frame["dose"][4:]]
    frame.assign(dose=targets, id=range(120)).to_csv("new.csv", index=False)
    done = predict("out new.csv --out a.csv")
    assert "No loss for 2 rows whose target is no number, such as '5 kg'." in done.stderr
    rmse = np.sqrt(np.mean((read()["prediction"].astype(float) - frame["dose"])[4:] ** 2))
    assert f"On 116 labelled rows: loss (RMSE) {rmse:.6g}," in done.stdout


def test_the_keys_of_training_hold_for_a_file_without_a_header(moebench, predict):
    frame = table()[["y", "dose", "size"]].assign(size=lambda f: f["size"].fillna(-999))
    frame = frame.astype({"dose": object})
    frame.loc[5, "dose"] = "lost"
    frame.to_csv("t.csv", index=False, header=False)
    keys = "dataset.target=1 dataset.missing=-999 dataset.numeric=2 dataset.positive=x"
    (run,) = moebench(f"{MOE} {keys} save_predictions=true").csv().to_dict("records")
    wanted = chances(pd.read_csv(next(Path("out/predictions").iterdir())))
    assert f"loss {run['train_loss']:.5f}" in predict("out t.csv --out a.csv").stdout
    frame.iloc[:8, 1:].to_csv("new.csv", index=False, header=False)
    assert predict("out new.csv --out a.csv").status == 0
    assert np.allclose(chances(read()), wanted[:8], rtol=0, atol=1e-12)


def test_a_sparse_file_counts_its_indices_as_training_did(moebench, predict):
    random = np.random.default_rng(0)
    lines = [
        f"{random.integers(2)} "
        + " ".join(f"{k}:{random.random():.3f}" for k in range(at % 2, 4 + at % 3))
        for at in range(60)
    ]
    Path("t.csv").write_text("\n".join(lines))
    moebench(f"{MOE} save_predictions=true")
    wanted = chances(pd.read_csv(next(Path("out/predictions").iterdir())))
    for row, more in ((3, ""), (5, " 9:1")):  # neither has the index 0
        Path("new").write_text(lines[row] + more)
        assert predict("out new --out a.csv").status == 0
        assert np.allclose(chances(read()), wanted[[row]], rtol=0, atol=1e-12)


@pytest.mark.parametrize("folder", sorted(FORMATS.glob("format-*/models/*")), ids=lambda p: p.name)
def test_the_models_of_earlier_releases_predict(predict, folder):
    rows = folder.parents[1] / "test.csv"
    done = predict("--out a.csv", str(folder.parents[1]), str(rows), f"--run={folder.name}")
    model = package.LDPMixtureClassifier.load(folder)
    found = read()[[f"p_{label}" for label in model.classes_]]
    assert done.status == 0
    assert np.allclose(found, model.predict_proba(pd.read_csv(rows)), rtol=0, atol=1e-12)


def test_a_model_of_an_array_takes_columns_by_position(predict):
    X, y = table()[["size", "dose"]].to_numpy(), table()["dose"] > 5
    model = package.LDPMixtureClassifier(preset="paper", experts=2, epochs=1).fit(X, y)
    model.save("model")
    with Path("new.csv").open("w") as file:
        csv.writer(file).writerows(X.tolist())
    pd.DataFrame(X, columns=["a", "b"]).assign(y=y).to_csv("named.csv", index=False)
    for line in ("new.csv", "named.csv --target y"):
        assert predict(f"model {line} --out a.csv").status == 0
        assert np.allclose(chances(read()), model.predict_proba(X), rtol=0, atol=1e-12)


@pytest.mark.parametrize("share", [1e-4, 0.05, 0.5, 0.95])
def test_an_intervals_end_leaves_its_tail_even_between_far_modes(share):
    random = np.random.default_rng(0)
    weights = random.dirichlet(np.full(5, 0.3), 300)
    means = random.normal(size=(300, 5)) * np.geomspace(0.01, 30, 300)[:, None]
    sigmas = 10 ** random.uniform(-3, 1, (300, 5))
    ends = Normals(*map(torch.from_numpy, (np.log(weights), means, sigmas))).quantile(share)
    below = (weights * norm.cdf(ends.numpy()[:, None], means, sigmas)).sum(1)
    assert np.allclose(below, share, rtol=0, atol=1e-8)


def test_a_chosen_model_has_the_certificate_that_paid_for_the_choice(moebench):
    line = "-m model=certified train.lr=0.1,0.3,1 runs=1 train.epochs=2 val_size=0.3"
    outcome = moebench(line, "select=[train.lr]", "save_models=true")
    (chosen,) = outcome.csv("selection.csv").itertuples()
    run = outcome.csv().set_index("run_id").loc[chosen.run_id]
    certificate = package.load("out").model().certificate()
    paid = stats.beta.isf(0.05 / 3, run.val_errors + 1, run.n_val - run.val_errors)
    assert certificate["bound_validation"] == pytest.approx(paid) and paid > run.bound_validation
    assert run.bounds_strict and not certificate["bounds_strict"]
    assert "chosen among several" in certificate["not_strict_because"]
