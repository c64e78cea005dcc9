"""A user's inputs for a model: read from files, or made up."""
