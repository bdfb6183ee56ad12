# @package _global_
# Any scikit-learn classifier or regressor as a rival: model.estimator._target_=sklearn.svm.SVC.
model:
  name: estimator
  kind: estimator
