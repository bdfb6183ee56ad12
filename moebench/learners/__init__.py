"""Training rows in, a predictor out: the one path of the command line and the estimator."""
