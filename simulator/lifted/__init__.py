"""The default engine: the lifted form, run tile by tile as NumPy broadcasting."""
