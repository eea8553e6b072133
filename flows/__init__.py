"""Prefect flows: the order of the steps. Each DVC stage runs one."""
