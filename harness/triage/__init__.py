"""Whose fault a finding is, and the evidence for that."""
