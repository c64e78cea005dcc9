"""What OpenCL's memory calls mean, byte for byte."""
