"""Rows in clusters: row i of cluster j is μ + b_j + e_ij, with b ~ N(0, Σ_B) and e ~ N(0, Σ_W).

Given b_j the rows are independent, so the conditional pass at Σ_W does all the work on rows. What
it leaves is one small solve for each cluster. A cluster's own variables have no e, and a variable
that varies only within clusters has no b.
"""
