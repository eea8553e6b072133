"""`python -m flows FLOW [NAME]` runs one flow."""

import sys

from roadsentry.workflow import run_stage

run_stage(f"flows.{sys.argv[1]}:{sys.argv[1]}", sys.argv[2:])
