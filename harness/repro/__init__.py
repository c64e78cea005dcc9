"""From a case to its trace, and from the trace to `repro.c`."""
