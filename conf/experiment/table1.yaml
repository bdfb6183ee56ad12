# @package _global_
# Table 1 of Akretche, LeBlanc and Marchand (arXiv:2410.10397): 360 runs.
dataset:
  repeats: ignore # as the paper splits, though rows of Ads repeat
hydra:
  sweeper:
    params:
      dataset: heart,breast_cancer,ads,mnist_0v8,mnist_1v7,mnist_5v6
      epsilon: inf,0.5,2,4,5,10
