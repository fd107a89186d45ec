"""`log.to`: copies of a run's curves, settings and result, for MLflow, W&B or a spreadsheet."""
