"""Showing generated code in a terminal or a notebook."""
