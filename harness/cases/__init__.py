"""The kinds of case. Importing a module of this package defines its kinds."""
