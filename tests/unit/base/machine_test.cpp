#include "base/machine.h"

#include <gtest/gtest.h>
#include <sched.h>

#include "temp_folder.h"

namespace onset {
namespace {

int cpus_in_mask() {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof mask, &mask);
  return CPU_COUNT(&mask);
}

TEST(Machine, CoresFollowTheTightestQuota) {
  const TempFolder root;
  root.write("proc/self/cgroup", "0::/pod/box\n");
  root.write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  EXPECT_EQ(usable_cores(root.path()), cpus_in_mask());
  root.write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  EXPECT_EQ(usable_cores(root.path()), 1);
  root.write("sys/fs/cgroup/pod/cpu.max", "20000 100000\n");
  EXPECT_EQ(usable_cores(root.path()), 1);
}

TEST(Machine, ThreadsOfOneCoreCountOnce) {
  const TempFolder root;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    root.write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu), "0-1023\n");
  }
  EXPECT_EQ(usable_cores(root.path()), 1);
}

TEST(Machine, MemoryFollowsTheCgroupAndCountsItsCacheAsFree) {
  const TempFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  root.write("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 8000 * 1024);
  root.write("sys/fs/cgroup/memory.max", "1000\n");
  root.write("sys/fs/cgroup/memory.current", "900\n");
  root.write("sys/fs/cgroup/memory.stat", "anon 400\ninactive_file 300\nactive_file 200\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 600);
}

}  // namespace
}  // namespace onset
