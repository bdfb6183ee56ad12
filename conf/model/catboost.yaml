# @package _global_
# Rival: CatBoost (Prokhorenkova et al., arXiv:1706.09516) at its defaults. It needs the extra of that name.
model:
  name: catboost
  version: 1
  scale_target: auto
  estimator:
    _target_: by_task(catboost.CatBoostClassifier, catboost.CatBoostRegressor)
    thread_count: 1 # runs fill the cores
    silent: true
    allow_writing_files: false
