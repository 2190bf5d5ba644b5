#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <latch>
#include <random>

namespace onset {
namespace {

TEST(ThreadPool, RunsEveryTaskOnce) {
  std::mt19937 random(1);
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 2000; ++round) {
      std::vector<int> runs(random() % 20);
      pool.run(static_cast<int>(runs.size()), [&](int task, int worker) { runs[task] += worker < threads; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1)) << threads << " threads, round " << round;
    }
  }
}

TEST(ThreadPool, SleepingWorkersWakeForTheNextLoop) {
  ThreadPool pool(3);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    // No task can end until three threads hold one each.
    std::latch together(3);
    std::vector<int> tasks_of_worker(3);
    pool.run(3, [&](int, int worker) {
      together.arrive_and_wait();
      ++tasks_of_worker[worker];
    });
    EXPECT_EQ(tasks_of_worker, std::vector<int>(3, 1));
  }
}

}  // namespace
}  // namespace onset
