"""Each module but `options` holds the command of its name, and imports its work only when run."""
