# @package _global_
# The same question for gates that are free to overfit: dataset.path='tables/*'. See docs/results/ldp.md.
defaults:
  - override /dataset: file

runs: 5
train_size: 500
val_size: 0.2
table:
  style: compact

grids:
  # One wide network, for twice as long, with no pilots to stop it early and nothing to restrain it.
  - model: tuned
    model.name: large_gate
    model.gate: ranked,response
    model.networks: 1
    model.hidden: 256
    model.network.dropout: 0
    train.epochs: 200
    train.dropout: 0
    train.run_decay: 0
    epsilon: inf,0.5,2,5
  - model: paper
    epsilon: inf,2
  - model: tuned,linear
    epsilon: inf
