"""Distributed medium access protocols. A device acts on its own observation history alone."""
