"""The stages of a slot. `simulator.slot` calls them in order."""
