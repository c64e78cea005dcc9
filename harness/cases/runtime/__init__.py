"""Cases for what lies around the kernels: discovery, fallback, caches and tuning."""
