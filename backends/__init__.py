"""Backends turn checked IR into artifacts, and may run them."""
