# @package _global_
# The rival that every model must beat: it always answers with the largest class.
model:
  name: majority
  estimator:
    _target_: sklearn.dummy.DummyClassifier
    strategy: most_frequent
