#include "support.h"

#include "core/limits.h"
#include "core/outfile.h"
#include "core/place.h"

#include <string.h>

static char root[PATH_MAX];

static int make_root(void **state) {
    static const char *const slurm[] = {"SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_NODE",
                                        "SLURM_MEM_PER_CPU"};
    for (size_t i = 0; i < sizeof slurm / sizeof *slurm; i++)
        unsetenv(slurm[i]);
    snprintf(root, sizeof root, "%s/rootXXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return mkdtemp(root) ? 0 : -1;
}

static void put(const char *name, const char *text) {
    char path[2 * PATH_MAX];
    ws_error err;
    snprintf(path, sizeof path, "%s/%s", root, name);
    assert_true(ws_make_parents(path, &err) && ws_write_file(path, text, strlen(text), &err));
}

static void assert_limits(int cores, size_t memory_left) {
    const ws_limits limits = ws_read_limits(root);
    assert_int_equal(limits.cores, cores);
    assert_int_equal(limits.memory_left, memory_left);
}

static void version_2_takes_the_least_of_the_groups_above(void **state) {
    put("proc/self/cgroup", "0::/job/step\n");
    put("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/job/step/memory.max", "max\n");
    assert_limits(INT_MAX, SIZE_MAX);
    put("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
    put("sys/fs/cgroup/memory.max", "5000\n");
    put("sys/fs/cgroup/memory.stat", "anon_thp 7\nanon 1000\nfile 3900\n");
    assert_limits(3, 4000);
}

/* A container sees its own group as the top, under the name that it has outside. */
static void version_1_in_a_container(void **state) {
    put("proc/self/cgroup", "5:pids:/docker/a\n4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_limits(INT_MAX, SIZE_MAX);
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
    put("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 2000\n");
    assert_limits(1, 7000);
}

static void slurm_counts_without_control_groups(void **state) {
    setenv("SLURM_CPUS_ON_NODE", "8", 1);
    setenv("SLURM_MEM_PER_CPU", "100", 1);
    assert_limits(8, (size_t)800 << 20);
    setenv("SLURM_CPUS_PER_TASK", "4", 1);
    setenv("SLURM_MEM_PER_NODE", "0", 1); /* all of the node's */
    assert_limits(4, (size_t)800 << 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(version_2_takes_the_least_of_the_groups_above, make_root),
        cmocka_unit_test_setup(version_1_in_a_container, make_root),
        cmocka_unit_test_setup(slurm_counts_without_control_groups, make_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
