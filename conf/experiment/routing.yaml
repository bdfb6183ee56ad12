# @package _global_
# The field's routers beside the LDP gates, on your tables: dataset.path='tables/*'.
# See docs/results/routing.md.
defaults:
  - override /dataset: file

runs: 5
val_size: 0.2
select: [train.gate_lr_ratio, model.estimator.learning_rate]
metrics: by_task([neg_log_loss], []) # a regression has test_nll
table:
  style: compact

# Every router has one network, 16 experts, the same three pilot runs and the same two rates.
grids:
  - &router
    model: moe
    model.name: Dense
    model.networks: 1
    train.gate_scale: 1
    train.gate_lr_ratio: by_task(0.005,0.015),by_task(0.025,0.05)
  - {<<: *router, model.name: Top-2, model.gate: top_k}
  - {<<: *router, model.name: Switch, model.gate: switch, train.balance: "0,0.01,0.1"}
  # ε is studied under `draw`, and keeps every expert in use without a balance.
  - &private
    <<: *router
    model.name: Box
    model.gate: box
    model.mixing: draw
    train.balance: 0
    train.sharpen: 30
    epsilon: 2,5
  - {<<: *private, model.name: Response, model.gate: response}
  # The only gate that is taught the labels.
  - {<<: *private, model: tuned, model.name: Ranked, model.gate: ranked, model.experts: 16}
  - model: linear
  - model: boosting
    model.estimator.learning_rate: 0.03,0.1
