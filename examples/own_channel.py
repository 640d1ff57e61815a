"""User-defined channels: Rician fading, and positions with path gains from a file."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import gfnoma_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--file", type=Path, help="a CSV of distance_m,gain_db, under a header line")
parser.add_argument("--quick", action="store_true", help="fewer episodes")
args = parser.parse_args()


def sample_rician(u, k_factor=5.0):
    """Return |h|² with mean 1, from uniforms u[cells, agents, sub-channels, 2]."""
    scattered = np.sqrt(-np.log(u[..., 0])) * np.exp(2j * np.pi * u[..., 1])
    return np.abs(np.sqrt(k_factor) + scattered) ** 2 / (k_factor + 1)


def write_sample_survey(path):
    """Write synthetic measurements, used when --file is not given."""
    rng = np.random.default_rng(0)
    distance_m = rng.uniform(50, 1000, 500)
    gain_db = -5 - 36 * np.log10(distance_m) + rng.normal(0, 6, 500)
    np.savetxt(path, np.c_[distance_m, gain_db], delimiter=",", header="distance_m,gain_db")
    return path


with tempfile.TemporaryDirectory() as directory:
    path = args.file or write_sample_survey(Path(directory, "survey.csv"))
    survey = np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


def sample_survey(u):
    """Return the distances and linear path gains of random rows, from u[cells, agents, 1]."""
    rows = survey[(u[..., 0] * len(survey)).astype(int)]
    return rows[..., 0], 10 ** (rows[..., 1] / 10)


def select_actions(observations):
    """Pair a near and a far device on each sub-channel, all at 0.5 W (level 4)."""
    actions = gfnoma_env.encode_actions("layered", subchannel=[0, 1, 2, 3, 2, 3, 0, 1], level=4)
    return np.tile(actions, (len(observations), 1))


channels = {
    "Rayleigh": {},
    "Rician, K = 5": {"fading": gfnoma_env.Sampler(sample_rician, draws=2)},
    "from the file": {"placement": gfnoma_env.Sampler(sample_survey)},
}
for name, settings in channels.items():
    episodes = 8 if args.quick else 256
    report = gfnoma_env.evaluate(
        select_actions, "layered", episodes=episodes, with_optimum=False, **settings
    )
    print(f"{name}: {report.throughput_bps.describe(1e-3)} kbit/s")
