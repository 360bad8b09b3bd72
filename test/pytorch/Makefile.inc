# The tests of contrib/pytorch.
pytorch_tests = \
	test/pytorch/collectives.test \
	test/pytorch/hosts.test \
	test/pytorch/huge.test \
	test/pytorch/training.test

TESTS += $(pytorch_tests)
EXTRA_DIST += $(pytorch_tests) \
	test/pytorch/cases/collectives.py \
	test/pytorch/cases/errors.py \
	test/pytorch/cases/huge.py \
	test/pytorch/cases/messages.py \
	test/pytorch/cases/other_backends.py \
	test/pytorch/cases/overlap.py \
	test/pytorch/cases/training.py \
	test/pytorch/common.sh \
	test/pytorch/harness.py \
	test/pytorch/run_cases.py
