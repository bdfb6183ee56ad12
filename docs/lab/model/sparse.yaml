# @package _global_
defaults: [tuned, _self_]
model: {name: sparse, gate: mylab.BestTwo, experts: 4, network: mlp}
train:
  objective: {_target_: mylab.focal, gamma: 1}
  penalty: mylab.balance
  dropout: 0
