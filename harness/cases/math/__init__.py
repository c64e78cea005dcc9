"""The cases of the math suite."""
