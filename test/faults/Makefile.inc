check_PROGRAMS += test/faults/victim

test_faults_victim_SOURCES = \
	test/faults/calls.c \
	test/faults/extended_calls.c \
	test/faults/limits.c \
	test/faults/stranger.c \
	test/faults/victim.c \
	test/faults/victim.h
test_faults_victim_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
test_faults_victim_LDFLAGS = -no-install
test_faults_victim_LDADD = libzshard.la $(MPI_LIBS) -lrt

# It has the real library's soname, so it must depend on that by path. An empty library whose soname
# is the path makes the linker record it.
test/faults/libucp.so.0: test/faults/injector.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && \
	$(CC) -shared -x c /dev/null -Wl,-soname,$(UCX_LIBDIR)/libucp.so.0 -o $(@D)/real.so && \
	$(CC) $(DEFS) $(UCX_CFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -fPIC -shared \
		$(srcdir)/test/faults/injector.c $(LDFLAGS) -Wl,-soname,libucp.so.0 \
		-Wl,--no-as-needed $(@D)/real.so -ldl -o $@

check_DATA += test/faults/libucp.so.0
CLEANFILES += test/faults/libucp.so.0 test/faults/real.so

faults_tests = \
	test/faults/injected.test \
	test/faults/interruptions.test \
	test/faults/limits.test \
	test/faults/strangers.test

TESTS += $(faults_tests)
EXTRA_DIST += $(faults_tests) test/faults/common.sh test/faults/injector.c
