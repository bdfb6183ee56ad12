# @package hydra.launcher
# Loaded with hydra/launcher=submitit_local, which would otherwise end each job after an hour.
timeout_min: 525600 # a year
