# @package _global_
# The rival that every model must beat: it always answers with the largest class, or the mean.
model:
  name: majority
  estimator:
    _target_: by_task(sklearn.dummy.DummyClassifier, sklearn.dummy.DummyRegressor)
    strategy: by_task(most_frequent, mean)
