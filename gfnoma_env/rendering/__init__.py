"""Rendering of one slot as an image or as text. Only images import matplotlib, on first use."""

from gfnoma_env.rendering.renderer import RENDER_MODES, Renderer, save_gif

__all__ = ["RENDER_MODES", "Renderer", "save_gif"]
