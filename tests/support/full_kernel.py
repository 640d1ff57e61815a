"""A pytest plugin under which every config uses the kernel with all stages: one compilation."""

from gfnoma_env.simulator import parameters

parameters.select_stage_groups = lambda *_: parameters.STAGE_GROUPS
