"""Models turned into linear programs over pseudomarginals."""
