# @package _global_
# Rival from scikit-learn: a random forest.
model:
  name: forest
  estimator:
    _target_: sklearn.ensemble.RandomForestClassifier
    n_estimators: 300
    max_depth: null
    max_features: sqrt
    min_samples_leaf: 1
