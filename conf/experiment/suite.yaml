# @package _global_
# model=tuned beside the rivals, on your own tables: dataset.path='tables/*'. See docs/comparing.md.
defaults:
  - override /dataset: file

table:
  style: compact

grids:
  - model: tuned
    epsilon: inf,1,5
  - model: linear,logistic,boosting,forest
