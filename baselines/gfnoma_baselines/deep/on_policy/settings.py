"""The hyperparameters of the PPO learners."""

# `declare_setting` returns a `dataclasses.field`, which is a valid default.

from dataclasses import dataclass

from gfnoma_baselines.deep.settings import DeepSettings, make_condition
from gfnoma_env.config.fields import declare_setting
from gfnoma_env.validation import Choice, FloatRange, IntRange, Nullable, validate_bool

_IS_FEED_FORWARD = make_condition(lambda s: not s.recurrent, "recurrent is False")
_HAS_NO_HISTORY = make_condition(
    lambda s: not (s.recurrent and s.symmetric), "recurrent or symmetric is False"
)


@dataclass(frozen=True, kw_only=True)
class PPOSettings(DeepSettings):
    """Hyperparameters of `ippo`, `mappo` and `optimistic_ppo`."""

    architecture_fields = (
        *DeepSettings.architecture_fields,
        "symmetric",
        "recurrent",
        "recurrent_size",
        "frame_slots",
        "window_slots",
    )

    rollout_steps: int = declare_setting(1, IntRange(1, 1 << 16), "Steps between updates.")
    epochs: int = declare_setting(1, IntRange(1, 1000), "The actor's passes over each rollout.")
    minibatches: int = declare_setting(1, IntRange(1, 1000), "Adam steps in each pass.")
    clip: float = declare_setting(
        0.2,
        FloatRange(1e-6, 10),
        "The clipping range of the probability ratio.",
        ignored_if=make_condition(
            lambda s: not s.reuses_samples, "epochs and minibatches are both 1"
        ),
    )
    gae_lambda: float = declare_setting(
        0.9,
        FloatRange(0, 1),
        "The trace decay λ of generalised advantage estimation.",
        ignored_if=make_condition(
            lambda s: not s.gamma or s.rollout_steps == 1, "gamma is 0 or rollout_steps is 1"
        ),
    )
    initial_entropy: float = declare_setting(
        0.05, FloatRange(0, 100), "The initial entropy coefficient, for normalised advantages."
    )
    final_entropy: float = declare_setting(
        0.0, FloatRange(0, 100), "The entropy coefficient that the linear schedule ends at."
    )
    credit: str = declare_setting(
        "reward",
        Choice(("reward", "difference", "subchannel")),
        "The learning signal: the environment's reward, `DifferenceCredit`, or the privileged "
        "`compute_subchannel_credit`.",
    )
    critic_input: str = declare_setting(
        "observation",
        Choice(("observation", "reward")),
        "What the local critic reads: the actor's inputs and state, or with `reward='age'` only "
        "the previous slot's reward, which sums all devices' ages.",
    )
    normalize_rewards: bool = declare_setting(
        False, validate_bool, "Standardise the learning signal with its running moments."
    )
    initial_transmit_probability: float | None = declare_setting(
        None,
        Nullable(FloatRange(1e-6, 0.999)),
        "With `allow_idle`, the untrained actor's probability of not being idle.",
    )
    initial_repeat_logit: float = declare_setting(
        0.0,
        FloatRange(-20, 20),
        "With `symmetric` and feedback, the untrained actor's logit for its last resource, after "
        "success and failure alike. It makes exploration persistent.",
        ignored_if=make_condition(lambda s: not s.symmetric, "symmetric is False"),
    )
    symmetric: bool = declare_setting(
        False, validate_bool, "Make the actor independent of agent and resource indices."
    )
    greedy: bool = declare_setting(
        False,
        validate_bool,
        "The trained policy takes the mode. With `symmetric`, it still samples the resource.",
    )
    recurrent: bool = declare_setting(
        False,
        validate_bool,
        "Add a GRU, and with `symmetric` and the feedback observation a `FeedbackHistory`.",
    )
    recurrent_size: int = declare_setting(
        16, IntRange(1, 4096), "Units of the GRU.", ignored_if=_IS_FEED_FORWARD
    )
    sequence_steps: int = declare_setting(
        10,
        IntRange(1, 1024),
        "The consecutive steps of a rollout that gradients propagate through.",
        ignored_if=_IS_FEED_FORWARD,
    )
    frame_slots: int = declare_setting(
        1,
        IntRange(1, 256),
        "The period over which the actor records each resource's feedback. 1 is no frame.",
        ignored_if=_HAS_NO_HISTORY,
    )
    window_slots: int = declare_setting(
        0,
        IntRange(0, 256),
        "The past slots whose feedback is an input of the network.",
        ignored_if=_HAS_NO_HISTORY,
    )

    @property
    def reuses_samples(self) -> bool:
        """Whether a rollout has several Adam steps, so that probability ratios differ from 1."""
        return self.epochs * self.minibatches > 1
