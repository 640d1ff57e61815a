"""Neural networks and their inputs."""
