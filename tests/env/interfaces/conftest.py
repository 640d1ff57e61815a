import matplotlib

matplotlib.use("agg")  # render_mode="human" must not open windows on a developer's screen.
