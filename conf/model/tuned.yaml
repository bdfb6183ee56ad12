# @package _global_
# One recipe for all tables, with the best gate that ε allows. See docs/models.md.
model:
  name: tuned
  kind: mixture
  version: 3
  experts: auto
  hidden: 96
  gate: ranked
  network: tabular
  networks: by_task(2, auto) # they cut the features differently, and so err on different rows
  intercept: true
  robust_features: true # for heavy tails and gaps
train:
  objective: guided
  epochs: auto
  batch_size: 128
  optimizer: lazy_adam
  adam_beta2: 0.95 # as in RealMLP (Holzmüller et al., arXiv:2407.04491)
  lr: by_task(1.0, 0.05)
  gate_lr_ratio: by_task(0.015, 0.05)
  schedule: one_cycle
  run_decay: 6 # stated for the whole run, so that one value suits 50 steps and 10,000
  dropout: by_task(auto, 0)
  sharpen: 30 # the answers become nearly certain, so the loss falls to about the 0-1 error
