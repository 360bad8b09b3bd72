check_PROGRAMS += %D%/victim

%C%_victim_SOURCES = \
	%D%/calls.c \
	%D%/extended_calls.c \
	%D%/limits.c \
	%D%/stranger.c \
	%D%/victim.c %D%/victim.h
%C%_victim_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
%C%_victim_LDFLAGS = -no-install
%C%_victim_LDADD = libzshard.la $(MPI_LIBS) -lrt

# It has the real library's soname, so it must depend on that by path. An empty library whose soname
# is the path makes the linker record it.
%D%/libucp.so.0: %D%/injector.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && \
	$(CC) -shared -x c /dev/null -Wl,-soname,$(UCX_LIBDIR)/libucp.so.0 -o $(@D)/real.so && \
	$(CC) $(DEFS) $(UCX_CFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -fPIC -shared \
		$(srcdir)/%D%/injector.c $(LDFLAGS) -Wl,-soname,libucp.so.0 \
		-Wl,--no-as-needed $(@D)/real.so -ldl -o $@

check_DATA += %D%/libucp.so.0
CLEANFILES += %D%/libucp.so.0 %D%/real.so

faults_tests = \
	%D%/injected.test \
	%D%/interruptions.test \
	%D%/limits.test \
	%D%/strangers.test

TESTS += $(faults_tests)
EXTRA_DIST += $(faults_tests) %D%/common.sh %D%/injector.c
