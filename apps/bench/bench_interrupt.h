// Ctrl-C ends a benchmark early, and what was measured is still saved.
#pragma once

#include "bench/load/progress.h"

namespace onset {

// From now on the first SIGINT or SIGTERM only asks the benchmark to stop. Another, a second later, kills.
void catch_bench_interrupts();

// The signal that asked, or 0.
int bench_interrupt_signal();

// Draws on `bar`, and stops the run once a signal has asked.
bench::ProgressWatcher watch_with(bench::ProgressBar& bar);

}  // namespace onset
