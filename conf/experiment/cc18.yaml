# @package _global_
# The 35 two-class tasks of OpenML-CC18 (Bischl et al., arXiv:1708.03731), on their own ten folds.
defaults:
  - override /dataset: openml
  - override /model: tuned

dataset:
  problem: classification

hydra:
  sweeper:
    params:
      dataset.task: >-
        3, 15, 29, 31, 37, 3021, 43, 49, 219, 3902, 3903, 3904, 3913, 3917, 3918, 14965, 10093,
        10101, 9971, 9976, 9977, 9978, 9952, 9957, 9946, 7592, 9910, 14952, 14954, 125920,
        167120, 167141, 167125, 146820, 146819
