# @package _global_
# model=tuned against ε, its first version, the paper's model and the baselines; and the gates.
# See docs/models.md.
dataset:
  repeats: ignore # so that Ads can stand beside the paper's figures
hydra:
  sweeper:
    params:
      dataset: heart,breast_cancer,ads,mnist_0v8,mnist_1v7,mnist_5v6
      model: tuned
      epsilon: 5
grids:
  - model: tuned,tuned_v1
    epsilon: inf,0.5,2,5
  # Version 1 trains a gate by the mixture's loss alone, and so is the cleaner test of one.
  - model: tuned_v1
    model.gate: frobenius,box
  - model: paper,linear,logistic,boosting,mlp
  # A pair of digits that played no part in developing the recipe.
  - dataset: mnist_3v8
    model: tuned,tuned_v1,linear,logistic,mlp
