"""A fitted rival that saw only some of the classes, made to answer about all of them."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if


class WithAllClasses(ClassifierMixin, BaseEstimator):
    """`classifier` knows the classes `seen` as 0, 1, and so on: XGBoost, for one, allows no gap."""

    def __init__(self, classifier: Any, seen: np.ndarray, classes: int) -> None:
        self.classifier, self.seen, self.classes = classifier, seen, classes
        self.classes_ = np.arange(classes)

    def fit(self, X: Any, y: Any) -> NoReturn:
        raise TypeError("This rival is fitted already. Fit its `classifier` instead.")

    def predict(self, X: Any) -> np.ndarray:
        return self.seen[np.asarray(self.classifier.predict(X)).astype(int)]

    @available_if(lambda self: hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        known = np.asarray(self.classifier.predict_proba(X))
        found = np.zeros((X.shape[0], self.classes), known.dtype)
        found[:, self.seen] = known
        return found
