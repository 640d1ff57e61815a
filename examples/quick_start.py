"""Run one episode through PettingZoo's parallel API, and print the last slot."""

import gfnoma_env

env = gfnoma_env.parallel_env("layered", render_mode="ansi")
observations, infos = env.reset(seed=0)
for index, agent in enumerate(env.agents):
    env.action_space(agent).seed(index)

episode_return = 0.0
while env.agents:
    actions = {agent: env.action_space(agent).sample() for agent in env.agents}
    observations, rewards, terminations, truncations, infos = env.step(actions)
    episode_return += rewards["device_0"]  # Every device gets the cell's throughput, in Mbit/s.

print(env.render())
print(f"Random:  {episode_return / env.max_cycles:.3f} Mbit/s")
print(f"Optimum: {gfnoma_env.optimum('layered').throughput_bps / 1e6:.3f} Mbit/s")
