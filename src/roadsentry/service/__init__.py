"""The scoring service: one detector over HTTP, with a watch for each source that calls it."""
