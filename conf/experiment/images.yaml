# @package _global_
# Ten classes of images, fitted on three quarters of the training rows. See docs/results/ldp.md.
runs: 1
val_size: 0.25
bounds:
  delta: 0.035 # as in experiment=certificates
hydra:
  sweeper:
    params:
      dataset: mnist_10
      model: conv
      epsilon: inf
grids:
  - dataset: mnist_10,fashion_mnist
    model: conv,tuned,linear
  - epsilon: 5
