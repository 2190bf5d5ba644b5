#include "bench/load/arrivals.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

namespace onset::bench {
namespace {

constexpr double kLatestArrivalS = 1e9;  // Keeps nanoseconds within 64 bits.

// The standard fixes the engine's output, but not that of its distributions.
class GammaSource {
 public:
  explicit GammaSource(uint64_t seed) : engine_(seed) {}

  // Marsaglia and Tsang's method, at scale 1.
  double draw(double shape) {
    if (shape < 1) {
      const double larger = draw(shape + 1);
      return larger * std::pow(uniform(), 1 / shape);
    }
    const double d = shape - 1.0 / 3;
    for (;;) {
      const double x = normal();
      const double root = 1 + x / std::sqrt(9 * d);
      const double v = root * root * root;
      if (v > 0 && std::log(uniform()) < x * x / 2 + d - d * v + d * std::log(v)) return d * v;
    }
  }

 private:
  // Never 0.
  double uniform() { return static_cast<double>((engine_() >> 11) + 1) * 0x1p-53; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  std::mt19937_64 engine_;
};

}  // namespace

std::vector<Duration> arrival_times(size_t count, const ArrivalOptions& options) {
  std::vector<Duration> times(count);
  if (!options.request_rate) return times;

  constexpr double kEvenShape = 1e12;
  GammaSource gaps(options.seed);
  std::vector<double> sums(count);
  double total = 0;
  for (double& sum : sums) {
    total += options.burstiness >= kEvenShape ? 1 : gaps.draw(options.burstiness);
    sum = total;
  }
  const double span_s = std::min(static_cast<double>(count) / *options.request_rate, kLatestArrivalS);
  for (size_t i = 0; i < count; ++i) {
    // With a tiny shape, every gap can underflow.
    const double share = total > 0 ? sums[i] / total : 1;
    // Whole microseconds hide the last bits, in which maths libraries differ.
    times[i] = std::chrono::microseconds(std::llround(share * span_s * 1e6));
  }
  return times;
}

}  // namespace onset::bench
