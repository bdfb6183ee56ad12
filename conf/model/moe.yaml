# @package _global_
# The field's usual mixture, trained by its likelihood. See docs/models.md.
model:
  name: moe
  kind: mixture
  version: 1
  experts: 16
  hidden: 96
  gate: softmax
  network: tabular
  # With many classes, logistic experts are far cheaper than the paper's. But they have no KL.
  expert: by_task(logistic, linear)
  networks: by_task(1, auto)
  calibration_share: 0.1
  mixing: average
  intercept: true
  robust_features: true
train:
  objective: likelihood
  epochs: auto
  batch_size: 128
  optimizer: lazy_adam
  adam_beta2: 0.95
  lr: by_task(0.6, 0.05)
  # A quicker gate can send all rows to one expert before the others have learned, above all Switch.
  gate_lr_ratio: by_task(0.025, 0.05)
  schedule: one_cycle
  run_decay: by_task(12, 6)
  gate_scale: by_task(auto, 1)
  balance: by_task(0.01, 0) # keeps the experts in use
  mean_error: 1
  dropout: by_task(auto, 0)
