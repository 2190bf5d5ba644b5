#include "bench/report/ranking.h"

#include <gtest/gtest.h>

#include <random>

#include "bench/results/statistics.h"

namespace onset::bench {
namespace {

struct QueueCase {
  int requests = 0;
  double load = 0;    // Arrivals for each mean service time. With 0, all arrive at once.
  double spread = 0;  // Of the logarithm of a service time.
};

// The median latency at a server that takes one request at a time.
Estimate queue_median(const QueueCase& queue, double service_s, std::mt19937_64& random) {
  std::lognormal_distribution<double> service(-queue.spread * queue.spread / 2, queue.spread);
  std::exponential_distribution<double> gap;
  std::vector<float> latencies;
  double arrival_s = 0;
  double free_s = 0;
  for (int i = 0; i < queue.requests; ++i) {
    if (queue.load > 0) arrival_s += gap(random) / queue.load;
    free_s = std::max(free_s, arrival_s) + service_s * service(random);
    latencies.push_back(static_cast<float>(free_s - arrival_s));
  }
  Estimate median = describe(latencies).median;
  median.tenths = bound_tenths(latencies, queue.load > 0);
  return median;
}

// Of 200 comparisons with a server that takes `slowdown` times as long.
int count_outcome(Outcome outcome, const QueueCase& queue, double slowdown) {
  std::mt19937_64 random(queue.requests);
  const SavedRun run;
  int count = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const std::vector<Estimate> medians = {queue_median(queue, 1, random),
                                           queue_median(queue, slowdown, random)};
    count += rank({&run, &run}, medians, Better::kLower).outcome == outcome ? 1 : 0;
  }
  return count;
}

TEST(Ranking, EqualServersSeldomHaveAWinner) {
  for (const int requests : {20, 200}) {
    for (const double load : {0.0, 0.5, 1.0, 2.0}) {
      for (const double spread : {0.1, 0.8}) {
        EXPECT_LE(count_outcome(Outcome::kClear, {requests, load, spread}, 1), 16)
            << requests << " requests, load " << load << ", spread " << spread;
      }
    }
  }
}

TEST(Ranking, EqualServersThatKeepUpAreNoise) {
  EXPECT_GE(count_outcome(Outcome::kNoise, {200, 0.3, 0.3}, 1), 190);
}

TEST(Ranking, ASlowerServerLosesThoughItsQueueGrows) {
  EXPECT_GE(count_outcome(Outcome::kClear, {200, 0, 0.3}, 1.5), 190);
  EXPECT_GE(count_outcome(Outcome::kClear, {1000, 0, 0.3}, 1.2), 190);
  EXPECT_GE(count_outcome(Outcome::kClear, {20, 1, 0.1}, 5), 190);
}

}  // namespace
}  // namespace onset::bench
