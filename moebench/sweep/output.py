"""`moebench.load`: an output folder's tables, and its saved models."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from moebench.core.errors import UserError
from moebench.core.strictness import with_caveat
from moebench.report.cells import cells_of
from moebench.report.frames import frame_of
from moebench.report.saved_models import find_model
from moebench.report.tables.sheets import runs_sheet, summary_sheet
from moebench.report.text import setting_text
from moebench.results.folder import Results
from moebench.results.record import Record


@dataclass(frozen=True, eq=False)
class Output:
    """`runs` and `summary` have the columns of runs.csv and summary.csv, from the folder `out`."""

    runs: pd.DataFrame
    summary: pd.DataFrame
    out: Path | None

    def model(
        self, run_id: str | None = None, *, trusted: Iterable[Any] = (), **settings: Any
    ) -> Any:
        """A saved model, as a fitted `LDPMixtureClassifier` or `LDPMixtureRegressor`.

        Of several, choose one by its `run_id`, or by settings such as ``epsilon=2, seed=0``.
        `trusted` is as in the estimators' `load`. Its certificate is the one in the tables, which
        know of a search, and pay for a choice by `select`.
        """
        from moebench.estimators.classifier import LDPMixtureClassifier  # loads torch
        from moebench.estimators.regressor import LDPMixtureRegressor
        from moebench.learners import saved

        if self.out is None:
            raise UserError("A dry run saves no model.")
        wanted = {key: setting_text(value) for key, value in settings.items()}
        how = "Give its run_id, or settings as keywords."
        folder, record = find_model(self.out, run_id, wanted, how)
        kind = LDPMixtureRegressor if saved.is_regression(folder) else LDPMixtureClassifier
        model = kind.load(folder, trusted=trusted)
        if record:
            model._predictor.certificate = _as_in_tables(model._predictor.certificate, record)
        return model


def _as_in_tables(certificate: dict[str, Any], record: Record) -> dict[str, Any]:
    if "bound_validation" in certificate:
        certificate = certificate | {"bound_validation": record.metrics["bound_validation"]}
    reasons = record.details.get("not_strict_because", "")
    own = certificate.get("not_strict_because", "")
    further = " ".join(reasons.replace(own, "").split())
    return with_caveat(certificate, further) if further else certificate


def load(folder: str | os.PathLike[str]) -> Output:
    """The results in an output folder, of this or an earlier release.

    It writes nothing, and imports nothing that the folder names. Raises ValueError if `folder` is
    no output folder.
    """
    out = Path(folder).expanduser()
    cells = cells_of(Results.read(out))
    return Output(frame_of(runs_sheet(cells)), frame_of(summary_sheet(cells)), out)
