"""Frontends turn source text into facts."""
