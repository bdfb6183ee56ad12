# @package _global_
# Rival from scikit-learn: a random forest.
model:
  name: forest
  scale_target: auto
  estimator:
    _target_: by_task(sklearn.ensemble.RandomForestClassifier, sklearn.ensemble.RandomForestRegressor)
    n_estimators: 300
    max_depth: null
    max_features: by_task(sqrt, 1.0) # scikit-learn's defaults
    min_samples_leaf: 1
