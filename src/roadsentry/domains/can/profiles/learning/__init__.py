"""From the normal frames of a bus to its profile. The frames may have holes anywhere."""
