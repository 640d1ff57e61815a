"""Open-loop power control comparators: fixed power, the best pool and path loss compensation."""

from dataclasses import dataclass, field

import numpy as np

from gfnoma_baselines.comparators.base import Comparator
from gfnoma_baselines.learner import ActionFunction, Arrays
from gfnoma_baselines.open_loop.objective import validate_objective
from gfnoma_baselines.open_loop.policy import (
    ConstantPolicy,
    OpenLoopRule,
    require_known_layer,
    require_levels,
)
from gfnoma_baselines.open_loop.selection import select_best_rule_index
from gfnoma_baselines.power_pool.assignment import (
    Assignment,
    get_default_assignment,
    get_planning_objective,
    validate_assignment,
)
from gfnoma_baselines.power_pool.levels import convert_to_dbm, find_nearest_levels, get_powers_w
from gfnoma_baselines.power_pool.search import PoolSearch
from gfnoma_env import Config, InputError, validation
from gfnoma_env.search.optimum import find_optimal_actions
from gfnoma_env.search.partitions import read_device_layers
from gfnoma_env.spaces.actions import join_actions, split_actions

_DISTANCE_RING_COUNT = 101
_TARGET_POWER_COUNT = 64
_QUICK_SAMPLE_DIVISOR = 2
_FRACTIONAL_RING_COUNT = 1025
_ALPHAS = tuple(tenths / 10 for tenths in range(11))


@dataclass(frozen=True)
class PowerControlSettings:
    """Hyperparameters of the power control comparators.

    Attributes:
        subchannels: "planned" for the best fixed assignment, which requires a cell with an exact
            optimum, or "random" for a uniform sample in each slot.
        objective: What the search maximises, as in `power_pool.best_pool`.
    """

    subchannels: Assignment
    objective: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        validation.validate_fields(
            self, {"subchannels": validate_assignment, "objective": validate_objective}
        )


@dataclass(frozen=True)
class FixedPowerSettings(PowerControlSettings):
    """Hyperparameters of `fixed_power`.

    Attributes:
        power_w: One of `power_levels_w`, or None to search for the best.
    """

    power_w: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.validate_fields(
            self, {"power_w": validation.Nullable(validation.validate_power_w)}
        )


@dataclass(frozen=True)
class FractionalSettings(PowerControlSettings):
    """Hyperparameters of `fractional_power_control`. One that is None is tuned.

    Attributes:
        p0_dbm: The nominal power P0.
        alpha: The fraction α of the path loss that is compensated.
    """

    p0_dbm: float | None = None
    alpha: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_p0_dbm = validation.Nullable(validation.FloatRange(-500, 90, "dBm"))
        validate_alpha = validation.Nullable(validation.FloatRange(0, 1))
        validation.validate_fields(self, {"p0_dbm": validate_p0_dbm, "alpha": validate_alpha})


def compute_fractional_power_dbm(
    path_loss_db: np.ndarray, p0_dbm: float, alpha: float, max_power_dbm: float
) -> np.ndarray:
    """Return min(P_max, P0 + α·loss): 3GPP's open-loop power for one resource block.

    Args:
        path_loss_db: Positive path losses, of any shape.
        p0_dbm: The nominal power P0.
        alpha: The fraction α of the path loss that is compensated.
        max_power_dbm: The maximum transmit power P_max.
    """
    return np.minimum(max_power_dbm, p0_dbm + alpha * path_loss_db)


class _PowerControl(Comparator):
    """A comparator that gives each layer one power."""

    depends_on_layer = True

    def __init__(self, config: Config, settings: PowerControlSettings, seed: int) -> None:
        require_levels(config)
        super().__init__(config, settings, seed)
        self.is_planned = settings.subchannels == "planned"
        if self.depends_on_layer and not self.is_planned:
            require_known_layer(config)
        self.make_search()  # Rejects an assignment or an objective that the cell does not support.

    @property
    def sample_divisor(self) -> int:
        """The factor by which the searches reduce their samples."""
        return _QUICK_SAMPLE_DIVISOR if self.uses_quick_search else 1

    def make_search(self) -> PoolSearch:
        """Return the search among this cell's pools."""
        subchannels, objective = self.settings.subchannels, self.settings.objective
        return PoolSearch(self.config, subchannels, self.seed, None, objective, self.sample_divisor)

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> PowerControlSettings:
        return PowerControlSettings(get_default_assignment(config))

    @classmethod
    def get_privileges(cls, settings: PowerControlSettings) -> tuple[str, ...]:
        return ("a central plan of sub-channels",) if settings.subchannels == "planned" else ()

    @classmethod
    def is_stochastic(cls, settings: PowerControlSettings) -> bool:
        return settings.subchannels == "random"

    @classmethod
    def build_policy(
        cls, config: Config, settings: PowerControlSettings, weights: Arrays, seed: int
    ) -> ActionFunction:
        if settings.subchannels == "random":
            return super().build_policy(config, settings, weights, seed)
        return ConstantPolicy(weights["actions"].reshape(config.num_agents))

    def make_weights(self, pool: np.ndarray) -> Arrays:
        """Return the pool's levels and, if sub-channels are planned, its best joint action."""
        if not self.is_planned:
            return OpenLoopRule.from_levels(pool if self.depends_on_layer else pool[:1])._asdict()
        config = self.config
        deployed = config.replace(power_pool_w=get_powers_w(config, pool))
        objective = get_planning_objective(self.settings.objective)
        resource, _ = split_actions(
            deployed, find_optimal_actions(deployed, objective, self.seed, None)
        )
        level = np.where(resource < config.num_resources, pool[read_device_layers(config)], 0)
        return {"level": pool, "actions": join_actions(config, resource, level)}

    def compute_ring_gains(self, distance_ring_count: int) -> np.ndarray:
        """Return the path gain in the middle of each ring, or of each layer.

        Rings require that devices observe their distance, and that sub-channels are random.
        """
        config, edges_m = self.config, np.array(self.config.layer_bounds_m)
        observes_distance = config.positions_last and config.observation in ("local", "feedback")
        if observes_distance and not self.is_planned:
            ring_count = max(distance_ring_count, config.num_layers + 1)
            edges_m = np.linspace(0, config.cell_radius_m, ring_count + 1)
        return config.path_gain((edges_m[:-1] + edges_m[1:]) / 2)

    def select_best_rule(self, rules: OpenLoopRule) -> tuple[int, Arrays]:
        """Return the index and the weights of the best of `rules`."""
        if self.is_planned:
            index = self.make_search().select_best_index(rules.level)
            return index, self.make_weights(rules.level[index])
        index = select_best_rule_index(
            self.config,
            rules,
            self.settings.objective,
            self.seed,
            sample_divisor=self.sample_divisor,
        )
        return index, rules.select_candidates(index)._asdict()


class FixedPower(_PowerControl):
    """Every device transmits at the same power."""

    depends_on_layer = False

    def __init__(self, config: Config, settings: FixedPowerSettings, seed: int) -> None:
        super().__init__(config, settings, seed)
        if settings.power_w not in (None, *config.power_levels_w):
            allowed = f"None or one of power_levels_w, {config.power_levels_w}"
            raise validation.make_value_error("power_w", settings.power_w, allowed)
        if settings.power_w and settings.power_w > (config.max_subchannel_power_w or np.inf):
            raise InputError(
                f"power_w={settings.power_w:g} exceeds max_subchannel_power_w="
                f"{config.max_subchannel_power_w:g}, so no packet can be decoded."
            )

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> FixedPowerSettings:
        return FixedPowerSettings(get_default_assignment(config))

    def search_parameters(self) -> Arrays:
        if self.settings.power_w is None:
            return self.make_weights(self.make_search().best_uniform_pool)
        level = self.config.power_levels_w.index(self.settings.power_w)
        return self.make_weights(np.full(self.config.num_layers, level))


class BestPool(_PowerControl):
    """The best pool by exhaustive search or, if there are too many pools, local search."""

    def search_parameters(self) -> Arrays:
        return self.make_weights(self.make_search().find_best_pool())


class ChannelInversion(_PowerControl):
    """Each device uses the level that brings its mean received power nearest to one target.

    It uses its distance if it observes that, and otherwise the middle of its layer. With random
    sub-channels and `allow_idle=True`, devices that cannot reach the target may stay idle
    (truncated inversion). The search selects the target, and whether to truncate.
    """

    def search_parameters(self) -> Arrays:
        config, gain = self.config, self.compute_ring_gains(_DISTANCE_RING_COUNT)
        min_power_w, max_power_w = min(config.power_levels_w), max(config.power_levels_w)
        target_w = np.geomspace(
            min_power_w * gain[-1], max_power_w * gain[len(gain) // 8], _TARGET_POWER_COUNT
        )
        required_w = target_w[:, None] / gain
        level = find_nearest_levels(config, required_w)
        rules = OpenLoopRule.from_levels(np.unique(level, axis=0) if self.is_planned else level)
        if config.allow_idle and not self.is_planned:
            probability = np.concatenate([rules.probability, required_w <= max_power_w])
            rules = OpenLoopRule(np.tile(level, (2, 1)), probability)
        return self.select_best_rule(rules)[1]


class FractionalPowerControl(_PowerControl):
    """Each device uses the level nearest, in decibels, to min(P_max, P0 + α·loss).

    P_max is the highest level. The loss is the path loss without shadowing, at the device's
    distance if it observes that, and otherwise in the middle of its layer. The weights include
    `p0_dbm` and `alpha`.
    """

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> FractionalSettings:
        return FractionalSettings(get_default_assignment(config))

    def search_parameters(self) -> Arrays:
        config, levels_dbm = self.config, convert_to_dbm(self.config.power_levels_w)
        loss_db = -10 * np.log10(self.compute_ring_gains(_FRACTIONAL_RING_COUNT))
        parameters = [
            (p0_dbm, alpha)
            for alpha in (_ALPHAS if self.settings.alpha is None else [self.settings.alpha])
            for p0_dbm in self._list_nominal_powers_dbm(alpha, loss_db, levels_dbm)
        ]
        levels = []
        for p0_dbm, alpha in parameters:
            power_dbm = compute_fractional_power_dbm(loss_db, p0_dbm, alpha, levels_dbm.max())
            levels.append(find_nearest_levels(config, 10 ** (power_dbm / 10 - 3)))
        distinct = np.sort(np.unique(levels, axis=0, return_index=True)[1])
        index, weights = self.select_best_rule(OpenLoopRule.from_levels(np.array(levels)[distinct]))
        p0_dbm, alpha = parameters[distinct[index]]
        return weights | {"p0_dbm": np.array([p0_dbm]), "alpha": np.array([alpha])}

    def _list_nominal_powers_dbm(
        self, alpha: float, loss_db: np.ndarray, levels_dbm: np.ndarray
    ) -> list[float]:
        """Return the candidates for P0, from the lowest level at the edge to P_max nearby."""
        if self.settings.p0_dbm is not None:
            return [self.settings.p0_dbm]
        if not alpha:
            return levels_dbm.tolist()
        lowest_dbm = np.floor(levels_dbm.min() - alpha * loss_db[-1])
        highest_dbm = np.ceil(levels_dbm.max() - alpha * loss_db[len(loss_db) // 8])
        return np.arange(lowest_dbm, highest_dbm + 1).tolist()
