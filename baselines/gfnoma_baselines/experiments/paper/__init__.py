"""Figs. 5 to 10 of Fayaz et al., "Transmit Power Pool Design for Grant-Free NOMA-IoT Networks"."""
