"""Raw memory calls, without the engine."""
