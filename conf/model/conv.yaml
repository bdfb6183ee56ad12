# @package _global_
# For images: a convolutional network in the gate, and linear experts. See docs/models.md.
model:
  name: conv
  kind: mixture
  version: 2
  experts: auto
  hidden: 128
  gate: ranked
  network: conv
  intercept: true
train:
  objective: guided
  epochs: 6
  batch_size: 128
  optimizer: adam
  lr: 0.2
  gate_lr_ratio: 0.03
  schedule: one_cycle
  run_decay: 0.2
  sharpen: 30
