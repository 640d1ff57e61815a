"""Open-loop policies, in which a device's position alone sets its power."""
