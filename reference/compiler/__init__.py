"""A small part of OpenCL C: its syntax tree, its text, its meaning and its structure."""
