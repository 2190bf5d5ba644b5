// Measures what this CPU can do at best: fp32 FMAs, int8 dot products, and reads from memory.
// Usage: onset_peaks THREADS. Prints JSON. A multiply and its add count as two operations.
#include <immintrin.h>
#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512BW__)
using Floats = __m512;
using Integers = __m512i;
Floats fused_multiply_add(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
#else
using Floats = __m256;
using Integers = __m256i;
Floats fused_multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
#endif

#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512BW__))
constexpr const char* kDotInstructions = "vpdpbusd";
#else
constexpr const char* kDotInstructions = "vpmaddubsw, vpmaddwd, vpaddd";
#endif

Integers add_dot(Integers a, Integers b, Integers sum) {
#if defined(__AVX512VNNI__)
  return _mm512_dpbusd_epi32(sum, a, b);
#elif defined(__AVX512BW__)
  return _mm512_add_epi32(sum, _mm512_madd_epi16(_mm512_maddubs_epi16(a, b), _mm512_set1_epi16(1)));
#elif defined(__AVXVNNI__)
  return _mm256_dpbusd_avx_epi32(sum, a, b);
#else
  return _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_maddubs_epi16(a, b), _mm256_set1_epi16(1)));
#endif
}

// Enough independent sums to cover two units with a latency of five cycles, and few enough for 16 registers.
constexpr int kSums = 12;
constexpr int64_t kSteps = 4'000'000;
constexpr int kTrials = 8;
constexpr size_t kReadBytes = size_t{1} << 30;
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kPrefetchBytes = 1024;
constexpr long kMostThreads = 4096;

// Makes the compiler forget what it knows of a value, so that it can neither drop nor hoist the work.
template <typename Vector>
void conceal(Vector& value) {
  asm volatile("" : "+v"(value));
}

template <typename Vector, Vector (*kAddProduct)(Vector, Vector, Vector)>
void multiply() {
  // Not zeros, which draw less power and may allow a higher clock.
  Vector a;
  Vector b;
  std::memset(&a, 0x3B, sizeof(a));
  std::memset(&b, 0x35, sizeof(b));
  conceal(b);
  Vector sums[kSums] = {};
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) {
      conceal(a);
      sum = kAddProduct(a, b, sum);
      conceal(sum);
    }
  }
}

// Reads `streams` parts of the range side by side, which keeps more prefetchers busy than one stream does.
void read_interleaved(const char* begin, size_t bytes, size_t streams, bool prefetch) {
  constexpr size_t kLineBytes = 64;
  // An odd count of lines keeps the streams out of each other's cache sets.
  const size_t stream_bytes = ((bytes / streams / kLineBytes - 1) | 1) * kLineBytes;
  Integers seen = {};
  for (size_t offset = 0; offset < stream_bytes; offset += kLineBytes) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const auto* line = reinterpret_cast<const Integers*>(begin + stream * stream_bytes + offset);
      if (prefetch) __builtin_prefetch(line + kPrefetchBytes / sizeof(Integers));
      for (size_t part = 0; part < kLineBytes / sizeof(Integers); ++part) seen |= line[part];
    }
  }
  conceal(seen);
}

// The shortest of several trials, in each of which all threads start together.
double best_seconds(int threads, int trials, const std::function<void(int thread)>& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::time_point> instants;
  instants.reserve(trials + 1);
  std::barrier barrier(threads, [&]() noexcept { instants.push_back(Clock::now()); });
  {
    std::vector<std::jthread> workers;
    workers.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) {
      workers.emplace_back([&, thread] {
        barrier.arrive_and_wait();
        for (int trial = 0; trial < trials; ++trial) {
          work(thread);
          barrier.arrive_and_wait();
        }
      });
    }
  }
  Clock::duration best = Clock::duration::max();
  for (int trial = 0; trial < trials; ++trial) best = std::min(best, instants[trial + 1] - instants[trial]);
  return std::chrono::duration<double>(best).count();
}

double operations_per_s(int threads, void (*work)(), size_t products_per_vector) {
  const double operations = 2.0 * threads * kSteps * kSums * products_per_vector;
  return operations / best_seconds(threads, kTrials, [&](int) { work(); });
}

double read_bytes_per_s(int threads, char* memory) {
  const size_t share = kReadBytes / threads / 4096 * 4096;
  // Each thread touches its own share first, so that it lies in that thread's NUMA node.
  best_seconds(threads, 1, [&](int thread) { std::memset(memory + thread * share, 1, share); });
  double best = 0;
  for (const size_t streams : {1, 2, 4, 8, 16}) {
    for (const bool prefetch : {false, true}) {
      const auto read = [&](int thread) {
        read_interleaved(memory + thread * share, share, streams, prefetch);
      };
      best = std::max(best, static_cast<double>(share) * threads / best_seconds(threads, kTrials / 2, read));
    }
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) {
  char* end = nullptr;
  const long count = argc == 2 ? std::strtol(argv[1], &end, 10) : 0;
  if (count < 1 || count > kMostThreads || *end != '\0') {
    std::fprintf(stderr, "usage: onset_peaks THREADS, from 1 to %ld\n", kMostThreads);
    return 2;
  }
  const int threads = static_cast<int>(count);
  // With room for the last prefetches.
  auto* memory = static_cast<char*>(std::aligned_alloc(kHugePageBytes, kReadBytes + kHugePageBytes));
  if (memory == nullptr) {
    std::fprintf(stderr, "error: the read test needs 1 GiB of free memory\n");
    return 1;
  }
  ::madvise(memory, kReadBytes, MADV_HUGEPAGE);
  const double read = read_bytes_per_s(threads, memory);
  std::free(memory);
  const double fp32 =
      operations_per_s(threads, multiply<Floats, fused_multiply_add>, sizeof(Floats) / sizeof(float));
  const double int8 = operations_per_s(threads, multiply<Integers, add_dot>, sizeof(Integers));
  std::printf(R"({"fp32": %.6g, "int8": %.6g, "read": %.6g, "int8_instructions": "%s"})"
              "\n",
              fp32, int8, read, kDotInstructions);
}
