# The tests of contrib/pytorch.
