# @package _global_
# The field's usual mixture, trained by its likelihood. See docs/routing.md.
model:
  name: moe
  kind: mixture
  version: 1
  experts: 16
  hidden: 96
  gate: softmax
  network: tabular
  expert: logistic
  mixing: average
  intercept: true
  robust_features: true
train:
  objective: likelihood
  epochs: auto
  batch_size: 128
  optimizer: lazy_adam
  adam_beta2: 0.95
  lr: 0.6
  gate_lr_ratio: 0.025
  schedule: one_cycle
  run_decay: 12
  gate_scale: auto
  balance: 0.01
  dropout: auto
