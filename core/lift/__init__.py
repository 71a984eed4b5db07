"""Lifting: grid axes and loops become array axes, so a per-thread kernel becomes array code."""
