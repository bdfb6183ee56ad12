import pytest

from moebench.core.errors import UserError
from moebench.report.analysis import analyses_of
from moebench.report.figures.charts import charts_of
from moebench.report.table_checks import check_table_options
from moebench.report.write import write_report
from moebench.results.folder import Results
from moebench.settings.table import TableSettings
from tests.report import synthetic
from tests.report.synthetic import add_cell, analysis_of, read_csv, save, settings
from tests.report.test_terminal import fields, printed

FUNCTIONS = {"f1": "mylab.f1", "roc_auc": "roc_auc"}  # a user's, under the name of a scorer


def scored(**options):
    """On each of three data sets, mlp has the higher loss and the higher scores."""
    results = Results([], table=TableSettings(**options))
    for name in "abc":
        for model, losses in (("logistic", [0.1, 0.2, 0.3]), ("mlp", [0.4, 0.51, 0.59])):
            add_cell(results, settings(name, model, None, metrics=[*FUNCTIONS.values()]), losses)
    for record in results.records.values():
        record.details["metrics"] = list(FUNCTIONS)
        loss = record.metrics["test_loss"]
        record.metrics.update({f"{s}_{n}": loss for s in ("train", "test") for n in FUNCTIONS})
    return results


@pytest.mark.parametrize(
    ("metric", "better", "column", "winner"),
    [
        ("error", "auto", "test_error", "logistic"),
        ("roc_auc", "auto", "test_roc_auc", "mlp"),
        ("f1", "lower", "test_f1", "logistic"),
        ("test_f1", "higher", "test_f1", "mlp"),
    ],
)
def test_the_metric_and_its_direction_reach_every_output(tmp_path, metric, better, column, winner):
    results = scored(metric=metric, better=better)
    write_report(analyses_of(results), tmp_path, draw=False)
    assert {(r["metric"], r["winner"]) for r in read_csv(tmp_path / "pairs.csv")} == {
        (column, winner)
    }
    assert read_csv(tmp_path / "ranks.csv")[0]["model"] == winner
    assert read_csv(tmp_path / "table.csv")[2]["risk"] == column
    is_bold = [field.endswith("*") for field in fields(printed(results), column)[0]]
    assert is_bold == [model == winner for model in ("logistic", "mlp")]
    assert charts_of(analysis_of(results))[1].y_label == column.replace("_", " ", 1).replace(
        "roc_auc", "ROC AUC"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "roc_au"}, "Did you mean 'roc_auc'"),
        ({"metric": "f1"}, "no known direction. Add table.better"),
        ({"metric": "roc_auc", "better": "lower"}, "contradicts"),
        ({"better": "up"}, "table.better must be one of"),
        ({"metric": "bound_validation"}, "needs a val_size"),
        ({"metric": "bound_envelope"}, "needs a single mixture"),
    ],
)
def test_a_metric_that_cannot_be_shown(options, message):
    cell = settings(model="svm", epsilon=None, model__estimator="sklearn.svm.SVC")
    with pytest.raises(UserError, match=message):
        check_table_options(TableSettings.parse(options), [cell], FUNCTIONS)


@pytest.mark.parametrize("bound", ["bound_envelope", "bound_split"])
def test_an_aggregate_has_no_bound_on_its_training_rows(moebench, bound):
    outcome = moebench(f"model=aggregate model.members=certified table.metric={bound} dry_run=true")
    assert outcome.status and "needs a single mixture" in outcome.stderr


def test_another_metric_does_not_inherit_the_plans_direction(moebench, tmp_path):
    save(scored(metric="f1", better="lower"), tmp_path / "out")
    assert moebench("report out").csv("ranks.csv").model[0] == "logistic"
    assert moebench("report out table.metric=roc_auc").csv("ranks.csv").model[0] == "mlp"
    assert "no known direction" in moebench("report out table.metric=f1").stderr


def test_a_bound_in_the_table_is_rounded_up_and_marked():
    results = Results([], table=TableSettings(metric="bound_envelope", style="compact"))
    add_cell(results, settings(), [0.1, 0.1], bound_envelope=0.3001, bounds_strict=False)
    add_cell(results, settings(epsilon=4.0), [0.1, 0.1], bound_envelope=1.0)
    assert fields(printed(results), "Heart") == [["0.301", "±", "0.000†", "vacuous"]]


def test_the_compact_style_has_a_line_a_data_set_above_the_mean_ranks(tmp_path):
    results = scored(style="compact")
    write_report(analyses_of(results), tmp_path, draw=False)
    assert [[*row.values()][:3] for row in read_csv(tmp_path / "table.csv")] == [
        *([name, "0.200 ± 0.100", "0.500 ± 0.095"] for name in "abc"),
        ["mean rank", "1.00", "2.00"],
    ]
    latex = (tmp_path / "table.tex").read_text()
    assert r"a & \textbf{0.200}{\scriptsize$\pm$0.100} & 0.500{\scriptsize$\pm$0.095} \\" in latex
    assert r"Mean rank & 1.00 & 2.00 \\" in latex
    text = printed(results)
    assert fields(text, "mean rank") == [["1.00", "2.00"]]
    assert "logistic has the best mean rank (1.00)" in text


def test_a_model_that_is_no_better_than_the_largest_class_is_named(moebench, tmp_path):
    results = synthetic.suite(2, runs=2)
    warnings = moebench(f"report {save(results, tmp_path / 'out')}").stderr
    assert warnings.count("Warning") == 1
    assert "table_00: mlp does no better" in warnings
    assert "try train.class_weight=balanced" in warnings
    for entry in results.entries:
        entry.settings["train.class_weight"] = "balanced"
    [warning] = analysis_of(results).warnings["table_00"]
    assert "try train.class_weight" not in warning
    assert analysis_of(synthetic.table1(runs=1)).warnings == {}  # records without majority_error
