# @package _global_
# The mixtures beside their rivals, on your regressions: dataset.path='tables/*'.
# See docs/results/regression.md.
defaults:
  - override /dataset: file

runs: 5
table:
  style: compact

grids:
  - model: moe,linear,boosting
  - model: tuned
    epsilon: inf,0.5,2,5
