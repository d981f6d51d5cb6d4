"""Capabilities that need a shared commit with a turn. Each plugs in through `interface`, and knows no other."""
