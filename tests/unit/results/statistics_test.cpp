#include "bench/results/statistics.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace onset::bench {
namespace {

constexpr int kTrials = 300;
constexpr double kNormalP90 = 1.28155;
constexpr double kNormalP99 = 2.32635;

// Counts how often the intervals that are given hold the true value.
struct Coverage {
  int given = 0;
  int held = 0;
  double widths = 0;

  void add(const Estimate& estimate, double truth) {
    if (!estimate.ci95) return;
    ++given;
    held += estimate.ci95->low <= truth && truth <= estimate.ci95->high ? 1 : 0;
    widths += estimate.ci95->high - estimate.ci95->low;
  }
  double share() const { return static_cast<double>(held) / given; }
  double mean_width() const { return widths / given; }
};

// Standard normal values, each correlated with the one before.
std::vector<double> correlated_normals(int count, double correlation, std::mt19937_64& random) {
  std::normal_distribution<double> normal;
  std::vector<double> values = {normal(random)};
  while (std::ssize(values) < count) {
    values.push_back(correlation * values.back() + std::sqrt(1 - correlation * correlation) * normal(random));
  }
  return values;
}

// Log-normal, with a median of 100 ms.
double latency_ms(double normal) { return 100 * std::exp(0.5 * normal); }

class CorrelatedRequests : public testing::TestWithParam<double> {};

TEST_P(CorrelatedRequests, IntervalsHoldTheTruth) {
  std::mt19937_64 random(1);
  Coverage mean, median, p90, p99, share, naive;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<float> seconds, good;
    for (const double normal : correlated_normals(1000, GetParam(), random)) {
      seconds.push_back(static_cast<float>(latency_ms(normal) / 1000));
      good.push_back(normal <= kNormalP90 ? 1 : 0);
    }
    const Distribution found = describe(seconds);
    const double true_mean = 100 * std::exp(0.125);
    mean.add(found.mean, true_mean);
    median.add(found.median, 100);
    p90.add(found.p90, latency_ms(kNormalP90));
    p99.add(found.p99, latency_ms(kNormalP99));
    share.add(estimate_share(good), 0.9);
    const double margin = 1.96 * found.deviation / std::sqrt(1000);
    naive.add({found.mean.value, Interval{found.mean.value - margin, found.mean.value + margin}}, true_mean);
  }
  for (const Coverage* coverage : {&mean, &median, &p90, &share}) {
    EXPECT_GT(coverage->given, 0.95 * kTrials);
    EXPECT_GT(coverage->share(), 0.91);
  }
  // Under strong correlation, most runs of this size rightly give no interval for it.
  EXPECT_LT(p99.given - p99.held, 0.05 * kTrials);
  if (GetParam() == 0) {
    EXPECT_GT(p99.given, 0.9 * kTrials);
    EXPECT_LT(mean.mean_width(), 1.4 * naive.mean_width());
  } else {
    EXPECT_LT(naive.share(), 0.8);
  }
}

INSTANTIATE_TEST_SUITE_P(Correlations, CorrelatedRequests, testing::Values(0.0, 0.7, 0.9));

TEST(Statistics, GapsOfOneRequestAreNotIndependent) {
  std::mt19937_64 random(2);
  std::normal_distribution<float> normal;
  Coverage mean, median;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<std::vector<float>> requests(40);
    for (std::vector<float>& gaps : requests) {
      const float pace = 0.05F + 0.005F * normal(random);
      gaps.resize(5 + random() % 40);
      for (float& gap : gaps) gap = pace + 0.001F * normal(random);
    }
    const Distribution found =
        describe(std::vector<std::span<const float>>(requests.begin(), requests.end()));
    mean.add(found.mean, 50);
    median.add(found.median, 50);
  }
  EXPECT_EQ(median.given, kTrials);
  EXPECT_GT(mean.share(), 0.91);
  EXPECT_GT(median.share(), 0.91);
}

TEST(Statistics, RateIntervalHoldsThePoissonRate) {
  std::mt19937_64 random(3);
  std::exponential_distribution<double> gap(10);
  Coverage rate;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<Work> work;
    double at = gap(random);
    while (at < 50) {
      work.push_back({at, at + 0.3, 1});
      at += gap(random);
    }
    rate.add(estimate_rate(work, 50), 10);
  }
  EXPECT_GT(rate.share(), 0.91);
  EXPECT_LT(rate.mean_width(), 2.5);
}

TEST(Statistics, SmallSamplesGetNoInterval) {
  std::mt19937_64 random(4);
  const auto sample = [&](int count) {
    std::vector<float> seconds(count);
    for (float& value : seconds) value = std::uniform_real_distribution<float>()(random);
    return describe(seconds);
  };
  EXPECT_TRUE(std::isnan(sample(0).mean.value));
  EXPECT_FALSE(sample(4).mean.ci95);
  EXPECT_FALSE(sample(5).median.ci95);
  EXPECT_TRUE(sample(6).median.ci95);
  EXPECT_FALSE(sample(kValuesForP99 - 1).p99.ci95);
  EXPECT_TRUE(describe(std::vector<float>(kValuesForP99, 1)).p99.ci95);
}

TEST(Statistics, AllPassingLeavesRoomForMisses) {
  const Estimate share = estimate_share(std::vector<float>(50, 1));
  EXPECT_EQ(share.value, 1);
  EXPECT_LT(share.ci95.value().low, 0.95);
  EXPECT_DOUBLE_EQ(share.ci95.value().high, 1);
}

}  // namespace
}  // namespace onset::bench
