# docs/reference.md describes every key.
defaults:
  - schema # every dataset.*, model.*, train.* and limits.* key, with the default of its dataclass
  - _self_
  - dataset: heart
  - model: paper
  - cluster: null # slurm or local, with submitit's launcher of that name
  - experiment: null

epsilon: 2 # inf for no LDP
runs: null # 10, or one for each fold; run k has seed `seed + k`
seed: 0
test_size: 0.25
test_seed: null # draws one set of test rows for all runs; in a search it is `seed`
val_size: 0 # the share of the training rows that nothing is fitted on
folds: null # k-fold cross-validation in place of random splits
stratify: false
train_size: null # keep only so many of the training rows
label_noise: 0 # the chance that a training row gets the label of another class
metrics: [] # scikit-learn's scorers by name, or functions (estimator, X, y)
select: [] # swept keys to choose by val_loss, for each seed
bounds:
  delta: 0.05

device: auto # or cpu, cuda
engine: auto # or numba, triton, torch; eager or compiled, for torch in that form
workers: null # all the cores that the process may use

out: null # a new folder under outputs/
store: outputs/store
data_dir: ${oc.env:MOEBENCH_DATA_DIR,null}
rerun: false
dry_run: false
save_models: false
save_predictions: false

table:
  rows: dataset
  columns: epsilon
  digits: null # 5, or 3 in the compact style
  metric: loss # or error, gap, a name among `metrics`, a bound
  better: auto # or lower, higher: for a metric of your own
  style: paper # or compact

# For an experiment that is a union of grids: each item amends hydra.sweeper.params.
grids: []
# For a repeated sweep, in OUT/.hydra/config.yaml: each cell's own values.
cells: []
search: null # the sweeper that proposed them, if any; then no bound is strict

hydra:
  job:
    name: moebench
  run:
    dir: outputs # another name for `out`, as is the next
  sweep:
    dir: outputs
