"""Passes from IR to IR, and the registry that names them along with the steps of lifting."""
