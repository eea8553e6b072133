"""The steps of the pipeline, as plain functions. The flows put them in order."""
