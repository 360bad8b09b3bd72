/* Memory limits and free memory, read from a made-up /proc and /sys in a temporary directory. */
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "test/support/unit.h"
#include "topology/free_memory.h"

static const char unified_mount[] = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                                    "30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";

static char root[PATH_MAX / 2];

static void create_root(void)
{
    const char *parent = getenv("TMPDIR");
    (void)snprintf(root, sizeof(root), "%s/zshard-cgroup-XXXXXX", parent ? parent : "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(root));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_root(void)
{
    ck_assert_int_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s/%s", root, name);
    for (char *at = strchr(path + strlen(root) + 1, '/'); at; at = strchr(at + 1, '/')) {
        *at = '\0';
        mkdir(path, S_IRWXU);
        *at = '/';
    }
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

START_TEST(the_lowest_ancestor_limit_wins)
{
    put("proc/self/mountinfo", unified_mount);
    put("proc/self/cgroup", "0::/job/step/task\n");
    put("cg/job/step/task/memory.max", "max\n");
    put("cg/job/step/memory.max", "9000000000\n");
    put("cg/job/memory.max", "6000000000\n");
    put("cg/other/memory.max", "1000\n");
    put("memory.max", "1000\n");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), 6000000000);
}
END_TEST

START_TEST(version_1_uses_only_the_memory_hierarchy)
{
    put("proc/self/mountinfo", "31 22 0:27 / /cpu rw - cgroup cgroup rw,cpu,name=memory\n"
                               "32 22 0:28 / /mem rw - cgroup cgroup rw,blkio,memory\n");
    put("proc/self/cgroup", "5:cpu:/other\n4:blkio,memory:/job\n0::/\n");
    put("mem/memory.limit_in_bytes", "9223372036854771712\n");
    put("mem/job/memory.limit_in_bytes", "4096000\n");
    put("mem/other/memory.limit_in_bytes", "1000\n");
    put("cpu/job/memory.limit_in_bytes", "1000\n");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), 4096000);
}
END_TEST

START_TEST(a_container_sees_only_its_own_group)
{
    put("proc/self/mountinfo", "32 22 0:28 /docker/abc /mem ro - cgroup cgroup rw,memory\n");
    put("mem/memory.limit_in_bytes", "8192000\n");
    put("mem/task/memory.limit_in_bytes", "4096000\n");
    put("proc/self/cgroup", "4:memory:/docker/abc\n");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), 8192000);
    put("proc/self/cgroup", "4:memory:/docker/abc/task\n");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), 4096000);
    put("proc/self/cgroup", "4:memory:/docker/abcd\n");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), SIZE_MAX);
}
END_TEST

START_TEST(a_namespace_limits_only_what_is_inside_it)
{
    put("proc/self/mountinfo", unified_mount);
    put("cg/memory.max", "4096000\n");
    put("proc/self/cgroup", "0::/\n");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), 4096000);
    put("proc/self/cgroup", "0::/../elsewhere\n");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), SIZE_MAX);
}
END_TEST

START_TEST(missing_or_malformed_files_mean_no_limit)
{
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), SIZE_MAX);
    put("proc/self/cgroup", "nonsense\n\n1:memory\n0::/job\n");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), SIZE_MAX);
    put("proc/self/mountinfo", "\n1 2 - cgroup2 none rw\n1 2 3 / /cg rw - cgroup2\n");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), SIZE_MAX);
    put("proc/self/mountinfo", unified_mount);
    put("cg/job/memory.max", "");
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), SIZE_MAX);
}
END_TEST

START_TEST(only_a_whole_positive_number_is_a_limit)
{
    static const char *const texts[] = {"12x\n",
                                        "4 096\n",
                                        "-4096\n",
                                        "1e9\n",
                                        "0\n",
                                        "0x10\n",
                                        "99999999999999999999999999999999999999\n"};

    put("proc/self/mountinfo", unified_mount);
    put("proc/self/cgroup", "0::/\n");
    put("cg/memory.max", texts[_i]);
    ck_assert_uint_eq(zs_cgroup_memory_limit(root), SIZE_MAX);
}
END_TEST

enum { NAME_BYTES = 8, ESCAPE_BYTES = 4 };

typedef struct {
    char plain[NAME_BYTES + 1];
    char escaped[NAME_BYTES * ESCAPE_BYTES + 1]; /* as mountinfo has it */
} name_t;

static name_t random_name(uint64_t *random)
{
    static const char letters[] = "a04- \t\\:,.";
    name_t name = {0};
    char *end = name.escaped;

    for (int i = 0; i < NAME_BYTES; i++) {
        char letter = name.plain[i] = letters[zs_test_random(random) % strlen(letters)];
        end += snprintf(end, ESCAPE_BYTES + 1, strchr(" \t\\", letter) ? "\\%03o" : "%c", letter);
    }
    return name;
}

/* systemd's names for groups have backslashes. */
START_TEST(groups_and_mounts_may_have_any_names)
{
    uint64_t random = 1;
    char text[256];

    for (size_t limit = 1; limit <= 200; limit++) {
        name_t group = random_name(&random);
        name_t point = random_name(&random);
        name_t task = random_name(&random);
        (void)snprintf(text, sizeof text, "30 22 0:26 /%s /%s rw - cgroup2 none rw\n",
                       group.escaped, point.escaped);
        put("proc/self/mountinfo", text);
        (void)snprintf(text, sizeof text, "0::/%s/%s\n", group.plain, task.plain);
        put("proc/self/cgroup", text);
        char number[32];
        (void)snprintf(number, sizeof number, "%zu\n", limit);
        (void)snprintf(text, sizeof text, "%s/%s/memory.max", point.plain, task.plain);
        put(text, number);
        ck_assert_uint_eq(zs_cgroup_memory_limit(root), limit);
    }
}
END_TEST

/* Replaces a few short stretches with other characters, or now and then with more than a path
 * holds. */
static void put_mutated(const char *name, const char *original, uint64_t *random)
{
    enum { MOST_CHANGES = 3, LONG_RUN = PATH_MAX + 16 };
    static const char letters[] = " \n:/-,.\\047\xff";
    static char text[(MOST_CHANGES + 1) * LONG_RUN];

    (void)snprintf(text, sizeof text, "%s", original);
    for (unsigned left = zs_test_random(random) % (MOST_CHANGES + 1); left > 0; left--) {
        char *at = text + zs_test_random(random) % (strlen(text) + 1);
        size_t removed = strnlen(at, zs_test_random(random) % 8);
        size_t added = zs_test_random(random) % 16 ? zs_test_random(random) % 3
                                                   : LONG_RUN - zs_test_random(random) % 96;
        memmove(at + added, at + removed, strlen(at + removed) + 1);
        memset(at, letters[zs_test_random(random) % strlen(letters)], added);
    }
    put(name, text);
}

START_TEST(mutated_files_give_a_limit_that_is_there_or_none)
{
    uint64_t random = 1;
    int found = 0;

    put("cg/job/memory.max", "5000\n");
    put("mem/job/memory.limit_in_bytes", "7000\n");
    for (int i = 0; i < 600; i++) {
        put_mutated("proc/self/mountinfo",
                    "30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"
                    "32 22 0:28 /a\\040b /mem rw - cgroup cgroup rw,blkio,memory\n",
                    &random);
        put_mutated("proc/self/cgroup", "4:blkio,memory:/a b/job/task\n0::/job/task\n", &random);
        size_t limit = zs_cgroup_memory_limit(root);
        ZS_REQUIRE(limit == 5000 || limit == 7000 || limit == SIZE_MAX, "round %d: %zu", i, limit);
        found |= limit == SIZE_MAX ? 1 : 2 + 2 * (limit == 7000);
    }
    ck_assert_int_eq(found, 7);
}
END_TEST

static size_t free_memory(void)
{
    zs_cgroup_t *groups = zs_cgroups_find(root);
    size_t bytes = zs_free_memory(root, groups);
    zs_cgroups_destroy(groups);
    return bytes;
}

START_TEST(the_host_has_what_the_kernel_calls_available)
{
    ck_assert_uint_eq(free_memory(), SIZE_MAX);
    put("proc/meminfo", "MemTotal:  9000 kB\nMemFree:     10 kB\nMemAvailable:    700 kB\n");
    ck_assert_uint_eq(free_memory(), 700 << 10);
    put("proc/meminfo", "MemAvailable: 0 kB\n");
    ck_assert_uint_eq(free_memory(), 0);
}
END_TEST

START_TEST(the_fullest_ancestor_counts_and_not_the_lowest_limit)
{
    put("proc/meminfo", "MemAvailable: 100 kB\n");
    put("proc/self/mountinfo", unified_mount);
    put("proc/self/cgroup", "0::/job/task\n");
    put("cg/job/task/memory.max", "5000\n");
    put("cg/job/task/memory.current", "1000\n");
    put("cg/job/memory.max", "90000\n");
    put("cg/job/memory.current", "89000\n");
    ck_assert_uint_eq(free_memory(), 1000);
    put("cg/job/memory.current", "95000\n");
    ck_assert_uint_eq(free_memory(), 0);
    put("cg/job/memory.max", "max\n");
    ck_assert_uint_eq(free_memory(), 4000);
    put("cg/job/task/memory.high", "3000\n");
    ck_assert_uint_eq(free_memory(), 2000);
    put("proc/meminfo", "MemAvailable: 1 kB\n");
    ck_assert_uint_eq(free_memory(), 1024);
}
END_TEST

/* A job that has read its data set is at its limit for good. */
START_TEST(cached_files_are_free_but_shared_memory_is_not)
{
    put("proc/self/mountinfo", unified_mount);
    put("proc/self/cgroup", "0::/\n");
    put("cg/memory.max", "9000\n");
    put("cg/memory.current", "9000\n");
    put("cg/memory.stat",
        "anon 1000\nfile 8000\nshmem 4500\ninactive_file 3000\nactive_file 500\n");
    ck_assert_uint_eq(free_memory(), 3500);

    put("proc/self/mountinfo", "32 22 0:28 / /mem rw - cgroup cgroup rw,memory\n");
    put("proc/self/cgroup", "4:memory:/job\n");
    put("mem/memory.limit_in_bytes", "9223372036854771712\n");
    put("mem/job/memory.limit_in_bytes", "9000\n");
    put("mem/job/memory.usage_in_bytes", "8900\n");
    put("mem/job/memory.stat",
        "inactive_file 1\ntotal_cache 8000\ntotal_inactive_file 2000\ntotal_active_file 30\n");
    ck_assert_uint_eq(free_memory(), 2130);
}
END_TEST

/* Far above what a sanitizer maps. */
START_TEST(a_limit_on_address_space_counts)
{
    struct rlimit before;

    ck_assert_int_eq(getrlimit(RLIMIT_AS, &before), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){(rlim_t)1 << 50, before.rlim_max}), 0);
    put("proc/self/status", "VmPeak:\t 1099511627775 kB\nVmSize:\t 1099511627770 kB\n");
    ck_assert_uint_eq(free_memory(), 6 << 10);
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &before), 0);
}
END_TEST

Suite *zs_test_suite(void)
{
    TCase *tests = tcase_create("cgroup");
    tcase_add_checked_fixture(tests, create_root, remove_root);
    tcase_add_test(tests, the_lowest_ancestor_limit_wins);
    tcase_add_test(tests, version_1_uses_only_the_memory_hierarchy);
    tcase_add_test(tests, a_container_sees_only_its_own_group);
    tcase_add_test(tests, a_namespace_limits_only_what_is_inside_it);
    tcase_add_test(tests, missing_or_malformed_files_mean_no_limit);
    tcase_add_loop_test(tests, only_a_whole_positive_number_is_a_limit, 0, 7);
    tcase_add_test(tests, groups_and_mounts_may_have_any_names);
    tcase_add_test(tests, mutated_files_give_a_limit_that_is_there_or_none);
    tcase_add_test(tests, the_host_has_what_the_kernel_calls_available);
    tcase_add_test(tests, the_fullest_ancestor_counts_and_not_the_lowest_limit);
    tcase_add_test(tests, cached_files_are_free_but_shared_memory_is_not);
    tcase_add_test(tests, a_limit_on_address_space_counts);
    Suite *suite = suite_create("cgroup");
    suite_add_tcase(suite, tests);
    return suite;
}
