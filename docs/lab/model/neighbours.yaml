# @package _global_
model:
  name: neighbours
  estimator: {_target_: sklearn.neighbors.KNeighborsClassifier, n_neighbors: 15}
metrics: [roc_auc]
