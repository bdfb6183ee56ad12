# @package _global_
# Rival: CatBoost (Prokhorenkova et al., arXiv:1706.09516) at its defaults. It needs the extra of that name.
model:
  name: catboost
  version: 1
  estimator:
    _target_: catboost.CatBoostClassifier
    thread_count: 1 # runs fill the cores
    silent: true
    allow_writing_files: false
