"""A component of the wrong form stops the sweep at once. Its exceptions fail only its own runs."""

import re
from pathlib import Path

import numpy as np
import pytest

from moebench import LDPMixtureClassifier
from tests.components import parts

P = "tests.components.parts"
TUNED = "model=tuned runs=2 train.epochs=2"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.gate=nolab.Gate", "No module named 'nolab'. Modules are found if"),
        (f"model.gate={P}.Clampd", "has no attribute 'Clampd'"),
        ("model.gate=math.pi", "neither a class nor a function"),
        ("model.gate=Clamped", "a dotted path"),
        (f"model.gate={P}.Logits", "cannot be called with (in_features, experts, epsilon, hidden)"),
        ("model.gate=torch.nn.Identity", "must be a moebench.Gate"),
        ("model.gate=moebench.Gate", "must define ldp_log_probabilities"),
        (f"model.gate={P}.NoArgument", "ldp_log_probabilities cannot be called with (u)"),
        (f"model.gate={P}.Clamped model.gate.shar=1", "unexpected keyword argument 'shar'"),
        (f"model.gate={P}.Probabilities", "exponentials sum to"),
        (f"model.gate={P}.LooksAtTheBatch", "each row alone"),
        (f"model.network={P}.Narrow", "[rows, hidden], here [7, 96]; got [7, 95]"),
        (f"model.expert={P}.Unnormalised", "exponentials sum to"),
        (
            f"model.expert={P}.Transposed model.experts=4",
            "[rows, experts, classes], here [7, 4, 2]; got [7, 2, 4]",
        ),
        (f"model.expert={P}.OneKL", "kl() must give a tensor of shape [experts]"),
        (f"model.expert={P}.NegativeKL", "finite and ≥ 0"),
        (f"model.gate={P}.OwnForward", "a forward of its own"),
        ("model.expert=mlp model.expert.hiden=3", "unexpected keyword argument 'hiden'"),
        ("model=svm metrics=[neg_log_loss]", "needs predict_proba"),
        ("model=estimator", "model.estimator._target_=sklearn.svm.SVC"),
        ("model=svm model.estimator.c=3", "unexpected keyword argument 'c'"),
        ("model=svm model.estimator.C=-3", "The 'C' parameter of SVC"),
        ("model=svm model.estimator.C=inf", "finite numbers"),
        ("model=boosting +model.max_depth=3", "model.estimator.max_depth"),
        ("model=logistic model.estimator.estimator.tolerance=1", "an argument cannot be built"),
        ("model=estimator model.estimator=sklearn.svm.SVR", "is a regressor"),
        ("model=estimator model.estimator=sklearn.svm.OneClassSVM", "its class, 0 or 1"),
        ("model=estimator model.estimator=sklearn.decomposition.PCA", "has no predict"),
        (f"model=estimator model.estimator={P}.Overconfident", "sum to 1"),
        ("metrics=[roc_ac]", "Did you mean 'roc_auc'"),
        ("metrics=[sklearn.metrics.f1_score]", "cannot be called with (estimator, X, y)"),
        (f"metrics=[{P}.two_numbers]", "one number; got a ndarray of shape [2]"),
        (f"metrics=[{P}.loss]", "the column test_loss is taken"),
        ("metrics=[{_target_:accuracy,_name_:errors}]", "is taken"),
        ("dataset=python", "needs a function"),
        (f"dataset=python dataset.loader={P}.loss", "missing a required argument"),
        (f"dataset=python dataset.loader={P}.only_rows", "must return (X, y)"),
        (f"dataset=python dataset.loader={P}.too_few_labels", "got [30, 2] and [29]"),
    ],
)
def test_the_wrong_form_is_named_before_any_training(moebench, line, message):
    outcome = moebench(f"{TUNED} {line}")
    (error,) = [line for line in outcome.stderr.splitlines() if not line.startswith("Note")]
    assert (outcome.status, message in error) == (2, True)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent_library", "No module named 'absent_library'. At .*broken.py, line 1"),
        ("x = 1\ny = x / 0", "ZeroDivisionError.*broken.py, line 2, in <module>: y = x / 0"),
        ("def f(:", r"SyntaxError.*broken.py, line 1"),
    ],
)
def test_a_module_that_fails_to_import_shows_its_line(moebench, source, message):
    Path("broken.py").write_text(source)
    outcome = moebench("model.gate=broken.Gate dry_run=true")
    assert outcome.status == 2 and re.search(message, outcome.stderr)


@pytest.mark.parametrize(
    ("line", "theirs"),
    [
        (f"model.gate=box,{P}.Crashes", "u @ torch.ones(2, 2)"),
        (f"metrics=[accuracy],[{P}.divides_by_zero]", "return 1 / 0"),
        (
            f"dataset=python dataset.loader=sklearn.datasets.make_moons,{P}.unreadable",
            "raise OSError",
        ),
    ],
)
def test_an_exception_fails_its_own_runs_and_shows_the_users_line(moebench, line, theirs):
    outcome = moebench(f"-m {TUNED} {line}")
    reasons = outcome.csv("failures.csv").reason
    assert (outcome.status, len(outcome.csv()), len(reasons)) == (1, 2, 2)
    number = int(re.search(r"parts\.py, line (\d+)", reasons[0])[1])
    assert theirs in Path(parts.__file__).read_text().splitlines()[number - 1]
    assert theirs in outcome.stderr and "Traceback" not in outcome.stderr


def test_the_estimator_checks_the_form_too():
    with pytest.raises(ValueError, match="exponentials sum to"):
        LDPMixtureClassifier(expert=parts.Unnormalised).fit(np.eye(4), [0, 1, 0, 1])
