"""What each domain provides, so that the rest of the code never asks which one it has."""
