"""MLflow: runs, versions and aliases. Only `lookup` is on the path of detection."""
