"""The passes that cut a launch of an OpenCL C kernel down."""
