"""The plugin contract, the registry that finds plugins, and capability negotiation."""
