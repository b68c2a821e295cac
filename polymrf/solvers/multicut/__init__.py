"""Minimum-cost multicut, also called correlation clustering: any number of clusters, and the weight that is cut."""
