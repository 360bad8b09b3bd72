/* Memory limits, read from a made-up /proc and /sys in a temporary directory. */
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "test/unit/unit.h"
#include "topology/cgroup.h"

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

Suite *zs_test_suite(void)
{
    TCase *tests = tcase_create("cgroup");
    tcase_add_checked_fixture(tests, create_root, remove_root);
    tcase_add_test(tests, the_lowest_ancestor_limit_wins);
    tcase_add_test(tests, version_1_uses_only_the_memory_hierarchy);
    tcase_add_test(tests, a_container_sees_only_its_own_group);
    tcase_add_test(tests, a_namespace_limits_only_what_is_inside_it);
    tcase_add_test(tests, missing_or_malformed_files_mean_no_limit);
    Suite *suite = suite_create("cgroup");
    suite_add_tcase(suite, tests);
    return suite;
}
