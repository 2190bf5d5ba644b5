#include "bench_interrupt.h"

#include <atomic>
#include <csignal>

namespace onset {
namespace {

std::atomic<int> caught_bench_signal;
std::atomic<TimePoint> bench_signal_time;

void note_bench_signal(int number) {
  const TimePoint now = SteadyClock().now();
  if (caught_bench_signal.exchange(number) == 0) bench_signal_time = now;
  // Wrappers such as `timeout` deliver one signal twice.
  if (now - bench_signal_time.load() < std::chrono::seconds(1)) return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void catch_bench_interrupts() {
  struct sigaction action {};
  action.sa_handler = note_bench_signal;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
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
