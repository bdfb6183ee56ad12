# @package _global_
hydra:
  sweeper:
    params:
      dataset: ring
      model: mine,sparse,tuned,neighbours,majority
      epsilon: 1,5
