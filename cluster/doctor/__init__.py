"""The checks of `randori doctor`, for one machine or for each node of a cluster.

The checks that run on every node import few libraries, so that they can report a missing one.
"""
