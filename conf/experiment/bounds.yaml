# @package _global_
# The paper's bounds as numbers, and the tightest certificates. See docs/results/certificates.md.
hydra:
  sweeper:
    params:
      dataset: mnist_1v7 # scaled without looking at the rows, so its bounds are strict
grids:
  - epsilon: 0,0.1,0.5,1,2,4
    train.epochs: 20
  - model.experts: 1,3,10,30,100,300,1000
    epsilon: 0.5
    train.epochs: 20
  # Nobody knows whether its repeats are copies, so its bounds are not strict.
  - dataset: ads
    dataset.repeats: ignore # as PBGNet's authors split
    model: certified
    epsilon: inf
  - dataset: breast_cancer,mnist_0v8,mnist_1v7,mnist_4v9,mnist_5v6,mnist_3v8
    model: certified
    epsilon: inf
