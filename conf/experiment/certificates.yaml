# @package _global_
# The tightest certificates that we have, beside their rivals'. See docs/results/certificates.md.
table:
  columns: model
hydra:
  sweeper:
    params:
      model: conv
      epsilon: inf

# Each three cells share their rows: the mixture, its network alone, and the mixture trained for
# the split bound. Ten classes come first, at the δ of Pérez-Ortiz et al. (arXiv:2007.12911).
grids:
  - &ten
    # Without LDP a ranked gate leaves its experts nothing to learn. Here they train with the gate.
    <<: &joint
      model.gate: response
      model.experts: 16
      train.objective: loss
      train.warmup: 1
      train.lr: 0.1
      train.gate_lr_ratio: 0.06
      train.schedule: cosine
      train.weight_decay: 0.03
      train.run_decay: 0
    dataset: mnist_10,fashion_mnist
    runs: 3
    bounds.delta: 0.035
    val_size: 0.25
  - <<: [&alone {model.name: network_alone, model.expert: constant, model.experts: auto}, *ten]
  - <<: [&split {model.name: conv_split, model.kind: certified, val_size: 0}, *ten]
    model.prior_share: 0.75
  - {dataset: "mnist_10,fashion_mnist", runs: 3, bounds.delta: 0.035, val_size: 0.25, model: linear}

  - &shifted {<<: *ten, dataset: mnist_10, train.shift: 2}
  - <<: [*alone, *shifted]
  - {<<: [*split, *shifted], model.prior_share: 0.75}

  # A pair has a seventh of the rows, and gets a smaller network for more epochs.
  - &pairs
    <<: *joint
    dataset: mnist_0v8,mnist_1v7,mnist_4v9,mnist_5v6
    val_size: 0.4
    model.experts: auto
    model.hidden: 64
    model.network.channels: 16
    train.objective: guided
    train.warmup: 0
    train.schedule: one_cycle
    train.gate_lr_ratio: 0.1
    train.epochs: 16
    train.shift: 2
  - <<: [*alone, *pairs]
  - {<<: [*split, *pairs], model.prior_share: 0.6}
  - dataset: mnist_0v8,mnist_1v7,mnist_4v9,mnist_5v6
    val_size: 0.4
    model: linear,svm
