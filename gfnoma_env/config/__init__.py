"""Settings: the `Config` schema, the named scenarios, and wrappers of user callbacks."""
