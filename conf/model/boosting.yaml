# @package _global_
# Rival from scikit-learn: histogram gradient boosting.
model:
  name: boosting
  version: 1
  estimator:
    _target_: sklearn.ensemble.HistGradientBoostingClassifier
