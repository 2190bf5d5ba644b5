#include "bench/results/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace onset::bench {
namespace {

using Groups = std::span<const std::span<const float>>;

constexpr size_t kBatches = 10;
constexpr size_t kFewestRequests = 5;
constexpr double kTailShare = 0.025;
constexpr double kMsPerSecond = 1000;

// The 97.5th percentile of Student's t, for the spread of this many batches.
double student_t(size_t batches) {
  constexpr std::array<double, kBatches - 1> kByFreedom = {12.706, 4.303, 3.182, 2.776, 2.571,
                                                           2.447,  2.365, 2.306, 2.262};
  return kByFreedom[batches - 2];
}

struct BatchMean {
  double mean = 0;
  double variance = 0;  // Of that mean.
  double count = 0;
  size_t batches = 0;
};

// The mean of score(value) over all values. No group is empty.
template <class Score>
BatchMean batch_mean(Groups groups, Score score) {
  const size_t batches = std::min(kBatches, groups.size());
  std::array<double, kBatches> sums{};
  std::array<double, kBatches> counts{};
  for (size_t i = 0; i < groups.size(); ++i) {
    const size_t batch = i * batches / groups.size();
    for (const float value : groups[i]) sums[batch] += score(value);
    counts[batch] += static_cast<double>(groups[i].size());
  }
  const double count = std::accumulate(counts.begin(), counts.end(), 0.0);
  const double mean = std::accumulate(sums.begin(), sums.end(), 0.0) / count;

  double squares = 0;
  double products = 0;
  double previous = 0;
  for (size_t batch = 0; batch < batches; ++batch) {
    const double residual = (sums[batch] - mean * counts[batch]) / count;
    squares += residual * residual;
    products += residual * previous;
    previous = residual;
  }
  if (batches < 2 || squares == 0) return {mean, 0, count, batches};
  // Where even neighbouring batches move together, widen as for a first-order autoregression.
  const double correlation = std::clamp(products / squares, 0.0, 0.8);
  const double widening = (1 + correlation) / (1 - correlation);
  return {mean, squares * widening * static_cast<double>(batches) / static_cast<double>(batches - 1), count,
          batches};
}

// How many independent draws would give a share this variance.
double effective_count(const BatchMean& share) {
  if (share.variance == 0) return share.count;
  return std::min(share.count, share.mean * (1 - share.mean) / share.variance);
}

// Woodruff's method: bound the share of values below the estimate, and read the sample at those shares.
Estimate estimate_percentile(Groups groups, std::span<const float> sorted, double percent) {
  const double value = percentile(sorted, percent);
  Estimate estimate{value * kMsPerSecond, {}};
  if (groups.size() < kFewestRequests) return estimate;

  const auto share_up_to = [&](double limit) {
    return batch_mean(groups, [limit](float other) { return other <= limit ? 1.0 : 0.0; });
  };
  const BatchMean below = share_up_to(value);
  const double share = percent / 100;
  double count = effective_count(below);
  // A run that happened to miss a burst shows no correlation in its tail, but still does around its median.
  // A tail is the less correlated of the two, hence the root.
  if (percent > 50)
    count = std::min(count, std::sqrt(below.count * effective_count(share_up_to(percentile(sorted, 50)))));
  // Too few draws may all have fallen below the true value.
  if (std::pow(share, std::max(count, static_cast<double>(below.batches))) > kTailShare) return estimate;

  const double margin = student_t(below.batches) * std::sqrt(share * (1 - share) / count);
  const auto last = static_cast<double>(sorted.size() - 1);
  const auto low = static_cast<size_t>(std::floor(std::max(0.0, share - margin) * last));
  const auto high = static_cast<size_t>(std::ceil(std::min(1.0, share + margin) * last));
  estimate.ci95 = Interval{sorted[low] * kMsPerSecond, sorted[high] * kMsPerSecond};
  return estimate;
}

Interval around(double value, double margin) { return {std::max(0.0, value - margin), value + margin}; }

std::vector<std::span<const float>> one_group_each(std::span<const float> values) {
  std::vector<std::span<const float>> groups;
  groups.reserve(values.size());
  for (const float& value : values) groups.emplace_back(&value, 1);
  return groups;
}

}  // namespace

double percentile(std::span<const float> sorted, double percent) {
  const double rank = std::clamp(percent, 0.0, 100.0) / 100 * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(rank);
  const double low = sorted[below];
  const double high = sorted[std::min(below + 1, sorted.size() - 1)];
  return low + (high - low) * (rank - static_cast<double>(below));
}

Distribution describe(std::span<const std::span<const float>> groups, std::span<const double> percents) {
  Distribution result;
  std::vector<std::span<const float>> filled;
  for (const std::span<const float> group : groups) {
    if (!group.empty()) filled.push_back(group);
    result.count += std::ssize(group);
  }
  if (filled.empty()) return result;

  std::vector<float> sorted;
  sorted.reserve(result.count);
  for (const std::span<const float> group : filled) sorted.insert(sorted.end(), group.begin(), group.end());
  std::sort(sorted.data(), sorted.data() + sorted.size());

  const BatchMean mean = batch_mean(filled, [](float value) { return value * kMsPerSecond; });
  result.mean.value = mean.mean;
  if (filled.size() >= kFewestRequests) {
    result.mean.ci95 = around(mean.mean, student_t(mean.batches) * std::sqrt(mean.variance));
  }
  double squares = 0;
  for (const float value : sorted) {
    const double distance = value * kMsPerSecond - mean.mean;
    squares += distance * distance;
  }
  result.deviation = std::sqrt(squares / mean.count);
  result.median = estimate_percentile(filled, sorted, 50);
  result.p90 = estimate_percentile(filled, sorted, 90);
  result.p99 = estimate_percentile(filled, sorted, 99);
  result.max = sorted.back() * kMsPerSecond;
  for (const double percent : percents) {
    result.percentiles.emplace_back(percent, percentile(sorted, percent) * kMsPerSecond);
  }
  for (int percent = 0; percent <= 100; ++percent) {
    result.quantiles.push_back(percentile(sorted, percent) * kMsPerSecond);
  }
  return result;
}

Distribution describe(std::span<const float> values, std::span<const double> percents) {
  return describe(one_group_each(values), percents);
}

std::vector<Interval> bound_tenths(std::span<const float> seconds, bool paced) {
  if (seconds.size() < kBatches) return {};
  // A queue carries early luck through all tenths, so they do not confirm each other. In a backlog that luck
  // shrinks with the root of the count. With arrivals near the server's limit, it does not.
  constexpr double kBacklogLuck = 3;
  constexpr double kArrivalLuck = 3;
  const double backlog_ratio = std::exp(kBacklogLuck / std::sqrt(static_cast<double>(seconds.size())));
  // Each of two runs bears half of the ratio between them.
  const double factor = std::sqrt(std::max(backlog_ratio, paced ? kArrivalLuck : 1));
  std::vector<Interval> tenths;
  for (size_t tenth = 0; tenth < kBatches; ++tenth) {
    std::vector<float> known;
    for (size_t i = tenth * seconds.size() / kBatches; i < (tenth + 1) * seconds.size() / kBatches; ++i) {
      if (!std::isnan(seconds[i])) known.push_back(seconds[i]);
    }
    std::sort(known.data(), known.data() + known.size());
    const double median_ms = known.empty() ? kUnknown : percentile(known, 50) * kMsPerSecond;
    tenths.push_back({median_ms / factor, median_ms * factor});
  }
  return tenths;
}

Estimate estimate_share(std::span<const float> outcomes) {
  if (outcomes.empty()) return {0, {}};
  const BatchMean share = batch_mean(one_group_each(outcomes), [](float outcome) { return outcome; });
  if (outcomes.size() < kFewestRequests) return {share.mean, {}};
  // Wilson's interval, which keeps a width when every request passed.
  const double count = effective_count(share);
  const double weight = std::pow(student_t(share.batches), 2) / count;
  const double centre = (share.mean + weight / 2) / (1 + weight);
  const double margin =
      std::sqrt(weight * share.mean * (1 - share.mean) + weight * weight / 4) / (1 + weight);
  return {share.mean, Interval{std::clamp(centre - margin, 0.0, share.mean),
                               std::clamp(centre + margin, share.mean, 1.0)}};
}

Estimate estimate_rate(std::span<const Work> work, double duration_s) {
  if (!(duration_s > 0)) return {0, {}};
  const double slice_s = duration_s / kBatches;
  std::array<double, kBatches> rates{};
  double total = 0;
  for (const Work& item : work) {
    total += item.amount;
    double counted = 0;
    for (size_t slice = 0; slice < kBatches; ++slice) {
      const double edge_s = slice_s * static_cast<double>(slice + 1);
      double done = 1;
      if (slice + 1 < kBatches && edge_s < item.end_s) {
        done = edge_s <= item.begin_s ? 0 : (edge_s - item.begin_s) / (item.end_s - item.begin_s);
      }
      rates[slice] += item.amount * (done - counted) / slice_s;
      counted = done;
    }
  }
  const double rate = total / duration_s;
  if (work.size() < kFewestRequests) return {rate, {}};

  // Every repeat of a run fills and drains alike, so that shape is not noise. Differences between
  // neighbouring slices leave most of it out, at the price of a third of the degrees of freedom.
  double squares = 0;
  for (size_t slice = 1; slice < kBatches; ++slice) squares += std::pow(rates[slice] - rates[slice - 1], 2);
  const double variance = squares / (2 * (kBatches - 1)) / kBatches;
  return {rate, around(rate, student_t(1 + (kBatches - 1) * 2 / 3) * std::sqrt(variance))};
}

void add_rough_intervals(Distribution& distribution) {
  if (std::isnan(distribution.deviation) || distribution.count < static_cast<int64_t>(kFewestRequests))
    return;
  const size_t draws = std::min<size_t>(kBatches, distribution.count);
  const double margin = student_t(draws) * distribution.deviation / std::sqrt(static_cast<double>(draws));
  for (Estimate* estimate : {&distribution.mean, &distribution.median}) {
    if (!std::isnan(estimate->value)) estimate->ci95 = around(estimate->value, margin);
  }
}

}  // namespace onset::bench
