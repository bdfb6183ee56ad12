# @package _global_
defaults: [tuned, _self_]
model:
  name: mine
  gate: mylab.ClampedGate
  network: {_target_: mylab.SineNetwork, frequency: 3}
  expert: mylab.QuadraticExperts
train: {dropout: 0, sharpen: 1}
metrics: [mylab.worst_expert_bound, roc_auc]
