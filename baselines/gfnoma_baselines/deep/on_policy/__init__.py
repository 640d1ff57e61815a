"""The components that PPO learners share."""
