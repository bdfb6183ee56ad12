# @package _global_
# Rival from scikit-learn: logistic or ridge regression, with its penalty chosen by cross-validation.
model:
  name: logistic
  version: 1
  sparse: true
  scale_target: auto
  estimator:
    _target_: sklearn.model_selection.GridSearchCV
    estimator:
      _target_: by_task(sklearn.linear_model.LogisticRegression, sklearn.linear_model.Ridge)
      max_iter: by_task(1000, absent)
    param_grid:
      C: by_task([0.01, 0.1, 1, 10, 100], absent)
      alpha: by_task(absent, [0.001, 0.01, 0.1, 1, 10, 100, 1000])
    cv: 3
    scoring: by_task(neg_log_loss, neg_mean_squared_error)
