# @package _global_
# What model=tuned is scored by, on your own tables: dataset.path='tables/*'. See docs/results/ldp.md.
defaults:
  - override /dataset: file

runs: 5
metrics: by_task([neg_log_loss], []) # a regression has test_nll
table:
  style: compact

grids:
  - model: tuned
    epsilon: inf,0.5,2,5
  - model: linear,boosting
