TESTS += %D%/guard.test
EXTRA_DIST += %D%/guard.test %D%/guard.pml
