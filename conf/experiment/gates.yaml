# @package _global_
# model=tuned against ε, the paper's model and the baselines; and the gates.
# See docs/results/ldp.md.
dataset:
  repeats: ignore # so that Ads can stand beside the paper's figures
hydra:
  sweeper:
    params:
      dataset: heart,breast_cancer,ads,mnist_0v8,mnist_1v7,mnist_5v6
      model: tuned
      epsilon: 5
grids:
  - epsilon: inf,0.5,2,5
  # A gate that is trained by the mixture's loss alone is the cleaner test of one.
  - &unguided
    model: paper
    model.name: unguided
    model.experts: 4
    model.gate: response
    model.intercept: true
    train.epochs: 50
    train.batch_size: 64
    train.optimizer: lazy_adam
    train.gate_lr_ratio: 0.01
    train.schedule: cosine
    train.weight_decay: 0.005
    train.warmup: 0.3
    train.dropout: auto
    train.sharpen: 30
    epsilon: inf,0.5,2,5
  - {<<: *unguided, model.gate: "frobenius,box", epsilon: 5}
  - model: paper,linear,logistic,boosting,mlp
  # A pair of digits that played no part in developing the recipe.
  - dataset: mnist_3v8
    model: tuned,linear,logistic,mlp
  - {<<: *unguided, dataset: mnist_3v8, epsilon: 5}
