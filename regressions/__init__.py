"""Reported faults, replayed on whatever device is at hand. One file for each report."""
