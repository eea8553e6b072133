"""What Roadsentry is measured against, set up as an expert or as a notebook would."""
