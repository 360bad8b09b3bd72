TESTS += test/spin/guard.test
EXTRA_DIST += test/spin/guard.test test/spin/guard.pml
