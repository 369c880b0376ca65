# A table of action values, for the tabular algorithms.

_target_: table
# The initial value of every entry.
initial_value: 0.0
