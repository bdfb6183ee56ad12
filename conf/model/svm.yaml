# @package _global_
# Rival from scikit-learn: a support vector machine. Its time grows with the square of the rows.
model:
  name: svm
  scale_target: auto
  estimator:
    _target_: by_task(sklearn.svm.SVC, sklearn.svm.SVR)
    C: 1
    kernel: rbf
    gamma: scale
