# @package _global_
# Rival from scikit-learn: a perceptron with two hidden layers of 64, like the gate.
model:
  name: mlp
  version: 1
  sparse: true
  estimator:
    _target_: sklearn.neural_network.MLPClassifier
    hidden_layer_sizes: [64, 64]
