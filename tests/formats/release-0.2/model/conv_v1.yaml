# @package _global_
# Version 1 of model=conv, for repeating what was measured with it.
model:
  name: conv
  kind: mixture
  version: 1
  experts: 16
  hidden: 128
  gate: response
  network: conv
  intercept: true
train:
  epochs: 6
  batch_size: 128
  optimizer: adam
  lr: 0.1
  gate_lr_ratio: 0.06
  schedule: cosine
  weight_decay: 0.03
  warmup: 1
  sharpen: 30
