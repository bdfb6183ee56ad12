# @package _global_
# Rival from scikit-learn: a perceptron with two hidden layers of 64, like the gate.
model:
  name: mlp
  version: 1
  sparse: true
  scale_target: auto
  estimator:
    _target_: by_task(sklearn.neural_network.MLPClassifier, sklearn.neural_network.MLPRegressor)
    hidden_layer_sizes: [64, 64]
