tools_tests = \
	test/tools/bench_checks_results.test \
	test/tools/bench_compares.test \
	test/tools/bench_on_gpus.test \
	test/tools/bench_options.test \
	test/tools/bench_output.test \
	test/tools/bench_sees_zshard.test \
	test/tools/bench_tunes.test \
	test/tools/bundle.test \
	test/tools/configure_finds_cuda.test \
	test/tools/configure_names_packages.test \
	test/tools/demo.test \
	test/tools/dist_clone.test \
	test/tools/dist_tarball.test \
	test/tools/example.test \
	test/tools/fatbin.test \
	test/tools/info.test \
	test/tools/info_cuda.test \
	test/tools/info_memory.test \
	test/tools/info_open_mpi.test \
	test/tools/info_search_path.test \
	test/tools/install.test \
	test/tools/install_hosts.test \
	test/tools/install_man_pages.test \
	test/tools/ompi_source.test \
	test/tools/quickstart_names_packages.test \
	test/tools/spack_recipe.test \
	test/tools/symbols.test \
	test/tools/without_cuda.test
TESTS += $(tools_tests)
EXTRA_DIST += $(tools_tests) test/tools/common.sh test/tools/info_common.sh \
	test/tools/install_common.sh test/tools/tuning-1.conf

# Without -rpath, libtool makes no shared object of a library that is not installed.
check_LTLIBRARIES += test/tools/one_wrong_bit.la
test_tools_one_wrong_bit_la_SOURCES = test/tools/one_wrong_bit.c
test_tools_one_wrong_bit_la_CPPFLAGS = $(MPI_CFLAGS)
test_tools_one_wrong_bit_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
test_tools_one_wrong_bit_la_LIBADD = $(MPI_LIBS)
