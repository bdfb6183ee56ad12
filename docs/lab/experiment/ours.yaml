# @package _global_
hydra:
  sweeper:
    params:
      dataset: moons
      model: mine,tuned,neighbours,majority
      epsilon: 1,5
