"""Deep multi-agent RL algorithms, with all agents' networks batched in one torch module."""
