# @package _global_
# Does an LDP gate help on your tables? Give dataset.path='tables/*'. See docs/results/ldp.md.
defaults:
  - override /dataset: file

runs: 5
val_size: 0.2
select: [model.estimator]
table:
  style: compact

grids:
  - model: tuned
    model.gate: ranked,response
    epsilon: inf,0.5,2,5
  - model: linear,logistic # logistic chooses its penalty by cross-validation
  - model: boosting
    model.estimator.learning_rate: 0.03,0.1
    model.estimator.max_leaf_nodes: 7,31
  - model: forest
    model.estimator.n_estimators: 100
    model.estimator.min_samples_leaf: 1,5
  - model: mlp
    model.estimator.alpha: 0.0001,1
