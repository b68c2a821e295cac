"""Prize-collecting Steiner trees with costs on edges, by branch and bound on the dual ascent."""
