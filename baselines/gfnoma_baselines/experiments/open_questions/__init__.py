"""The questions that Fayaz et al. leave open: antennas, fairness, drift and computational cost."""
