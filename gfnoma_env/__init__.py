"""Grant-free NOMA as a multi-agent reinforcement-learning environment."""

from gfnoma_env import registration
from gfnoma_env.aec import env
from gfnoma_env.batch.env import BatchEnv, Situation, Step, batch_env
from gfnoma_env.batch.receiver_hook import Transmissions
from gfnoma_env.config.constants import FAILURE_CAUSES
from gfnoma_env.config.hooks import Observer, Sampler
from gfnoma_env.config.scenarios import SCENARIOS, scenario
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import EpisodeError, InputError, NoEffectWarning, NoOptimumError
from gfnoma_env.evaluation.evaluator import evaluate
from gfnoma_env.evaluation.report import Report
from gfnoma_env.evaluation.statistics import Estimate
from gfnoma_env.parallel import parallel_env
from gfnoma_env.search.optimum import Optimum, optimum
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.spaces.actions import decode_actions, decode_pilots, encode_actions
from gfnoma_env.spaces.observations import observation_layout, state_layout

__version__ = "0.2.0"

__all__ = [
    "FAILURE_CAUSES",
    "SCENARIOS",
    "BatchEnv",
    "Config",
    "EpisodeError",
    "Estimate",
    "InputError",
    "NoEffectWarning",
    "NoOptimumError",
    "Observer",
    "Optimum",
    "Outcome",
    "Report",
    "Sampler",
    "Situation",
    "Step",
    "Transmissions",
    "batch_env",
    "decode_actions",
    "decode_pilots",
    "encode_actions",
    "env",
    "evaluate",
    "observation_layout",
    "optimum",
    "parallel_env",
    "scenario",
    "state_layout",
]

registration.register()
