"""OpenCL C as text: how it is preprocessed, parsed and printed, and what a kernel may compute."""
