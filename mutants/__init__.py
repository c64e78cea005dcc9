"""Plants faults in the engine by rule, and measures how many the suites find."""
