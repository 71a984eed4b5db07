"""Hosts package artifacts for the programs that call them."""
