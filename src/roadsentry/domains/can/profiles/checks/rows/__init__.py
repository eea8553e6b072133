"""The rows of the table of checks, by subject. A new check is one row in one of these modules."""
