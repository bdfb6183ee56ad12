# @package _global_
# Trains for the tightest strict certificate, bound_split. See docs/certificates.md.
model:
  name: certified
  kind: certified
  version: 2
  experts: auto
  hidden: 128
  gate: response
  network: tabular
  intercept: true
  prior_share: auto
train: # of the gate and the priors; the posterior then minimises the bound itself
  objective: guided
  epochs: auto
  batch_size: 128
  optimizer: lazy_adam
  lr: 0.7
  gate_lr_ratio: 0.015
  schedule: one_cycle
  run_decay: 8
  dropout: auto
  sharpen: 10
