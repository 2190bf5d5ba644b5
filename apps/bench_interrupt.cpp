#include "bench_interrupt.h"

#include <atomic>
#include <csignal>

namespace onset {
namespace {

std::atomic<int> caught_bench_signal;

}  // namespace

void catch_bench_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int number) { caught_bench_signal = number; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

int bench_interrupt_signal() { return caught_bench_signal; }

bench::ProgressWatcher watch_with(bench::ProgressBar& bar) {
  return [&bar](const bench::Progress& progress) {
    bar.update(progress);
    return bench_interrupt_signal() == 0;
  };
}

}  // namespace onset
