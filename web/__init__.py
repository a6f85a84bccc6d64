"""The HTTP API: thin blueprints over the rules, one package for each protocol."""
