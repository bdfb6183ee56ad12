"""Logs each cell to MLflow, which you install yourself.

moebench --config-dir lab -m epsilon=1,2 +hydra.callbacks.mlflow._target_=tracking.ToMLflow
"""

import mlflow
from hydra.experimental.callback import Callback


class ToMLflow(Callback):
    def on_job_end(self, config, job_return, **others):
        summary = job_return.return_value
        with mlflow.start_run(run_name=" ".join(job_return.overrides)):
            mlflow.log_params({"data": summary["dataset"], "model": summary["model"]})
            mlflow.log_metrics({k: v for k, v in summary.items() if k.endswith("_mean")})
