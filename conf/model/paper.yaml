# @package _global_
# Akretche, LeBlanc and Marchand (arXiv:2410.10397), Section 5. See docs/results/reproduction.md.
model:
  name: paper
  kind: mixture
  experts: 100
  hidden: 64
  gate: frobenius
  intercept: false
train:
  epochs: ${dataset.paper_epochs}
  optimizer: sgd
  lr: 0.1
  batch_size: 1
