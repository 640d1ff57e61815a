"""The components that deep Q-learners share."""
