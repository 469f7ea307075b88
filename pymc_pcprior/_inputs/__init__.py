"""Checks that turn data, as people hold it, into arrays, or name what is wrong with it."""
