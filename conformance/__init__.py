"""The generated suites. Each `test_<suite>.py` is one `--suite`."""
