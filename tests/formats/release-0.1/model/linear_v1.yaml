# @package _global_
# Version 1 of model=linear, for repeating what was measured with it.
model:
  name: linear_v1
  kind: linear
  version: 1
  intercept: true
train:
  epochs: 50
  batch_size: 64
  optimizer: lazy_adam
  lr: 0.1
  schedule: cosine
  weight_decay: 0.005
  warmup: 0.3
  dropout: auto
  sharpen: 30
