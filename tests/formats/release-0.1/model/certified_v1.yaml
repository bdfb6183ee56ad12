# @package _global_
# Version 1 of model=certified, for repeating what was measured with it.
model:
  name: certified_v1
  kind: certified
  version: 1
  experts: 3
  gate: response
  intercept: true
  prior_share: auto
train: # of the gate and the priors; the posterior then minimises the bound itself
  epochs: 120
  batch_size: 64
  optimizer: lazy_adam
  lr: 0.07
  gate_lr_ratio: 0.012
  schedule: cosine
  weight_decay: 0.005
  warmup: 0.1
  dropout: auto
  sharpen: 3
