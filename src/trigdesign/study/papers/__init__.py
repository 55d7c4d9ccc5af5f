"""The claims of the papers P1 and P2 (Sugiyama and Ogawa), tested on the results of a run.

P1 is their paper on optimal sampling in trigonometric polynomial spaces, and P2 that on two-stage
incremental active learning.
"""
