tools_tests = \
	%D%/bench_checks_results.test \
	%D%/bench_compares.test \
	%D%/bench_on_gpus.test \
	%D%/bench_options.test \
	%D%/bench_output.test \
	%D%/bench_sees_zshard.test \
	%D%/bench_tunes.test \
	%D%/bundle.test \
	%D%/configure_finds_cuda.test \
	%D%/configure_names_packages.test \
	%D%/demo.test \
	%D%/dist.test \
	%D%/example.test \
	%D%/fatbin.test \
	%D%/info.test \
	%D%/info_cuda.test \
	%D%/info_memory.test \
	%D%/info_open_mpi.test \
	%D%/info_search_path.test \
	%D%/install.test \
	%D%/install_hosts.test \
	%D%/install_man_pages.test \
	%D%/ompi_source.test \
	%D%/quickstart_names_packages.test \
	%D%/rooms.test \
	%D%/slow_network.test \
	%D%/spack_recipe.test \
	%D%/symbols.test
TESTS += $(tools_tests)
EXTRA_DIST += $(tools_tests) %D%/bare_root.sh %D%/common.sh %D%/info_common.sh \
	%D%/install_common.sh %D%/tuning-1.conf

# Without -rpath, libtool makes no shared object of a library that is not installed.
check_LTLIBRARIES += %D%/one_wrong_bit.la
%C%_one_wrong_bit_la_CPPFLAGS = $(MPI_CFLAGS)
%C%_one_wrong_bit_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
%C%_one_wrong_bit_la_LIBADD = $(MPI_LIBS)

check_LTLIBRARIES += %D%/nccl_over_mpi.la
%C%_nccl_over_mpi_la_CPPFLAGS = $(MPI_CFLAGS)
%C%_nccl_over_mpi_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
%C%_nccl_over_mpi_la_LIBADD = $(MPI_LIBS)
