# @package _global_
# Rival from scikit-learn: a support vector machine. Its time grows with the square of the rows.
model:
  name: svm
  estimator:
    _target_: sklearn.svm.SVC
    C: 1
    kernel: rbf
    gamma: scale
