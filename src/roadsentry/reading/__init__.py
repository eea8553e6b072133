"""From paths to recordings: archives, blocks of lines and delimited text, for every domain."""
