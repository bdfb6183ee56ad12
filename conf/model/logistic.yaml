# @package _global_
# Rival from scikit-learn: logistic regression, with its penalty chosen by cross-validation.
model:
  name: logistic
  version: 1
  sparse: true
  estimator:
    _target_: sklearn.model_selection.GridSearchCV
    estimator: {_target_: sklearn.linear_model.LogisticRegression, max_iter: 1000}
    param_grid: {C: [0.01, 0.1, 1, 10, 100]}
    cv: 3
    scoring: neg_log_loss
