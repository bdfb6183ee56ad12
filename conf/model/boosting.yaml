# @package _global_
# Rival from scikit-learn: histogram gradient boosting.
model:
  name: boosting
  version: 1
  scale_target: auto
  estimator:
    _target_: by_task(sklearn.ensemble.HistGradientBoostingClassifier, sklearn.ensemble.HistGradientBoostingRegressor)
