// Which request leaves when. It has no clock and no I/O: times are passed in, counted from the run's start.
#pragma once

#include <deque>
#include <optional>
#include <queue>
#include <vector>

#include "base/clock.h"
#include "bench/load/arrivals.h"
#include "bench/results/run.h"
#include "bench/workload/workload.h"

namespace onset::bench {

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

struct Departure {
  size_t session = 0;
  size_t turn = 0;
  Duration due{};  // Latency counts from here, however late the request is really sent.
  Duration slot_wait{};
};

// A conversation holds its slot from its first turn to its last, as one user would.
class Schedule {
 public:
  // The workload must outlive the schedule. A session's own start time overrules `arrivals`.
  Schedule(const Workload& workload, const ArrivalOptions& arrivals, std::optional<int> max_concurrency);

  // Unset while everything that is left waits for a reply.
  std::optional<Duration> next_due() const;
  // The earliest request that is due by `now`.
  std::optional<Departure> take(Duration now);
  // The reply has ended. After a failure, the conversation's later turns are dropped.
  void finish(const Departure& departure, Duration now, bool ok);
  bool done() const { return open_sessions_ == 0; }

  // A record with what is known before the request is sent.
  RequestRecord record_for(const Departure& departure) const;
  // Appends a failed record for each turn of the session from `first_turn` on.
  void record_unsent(size_t session, size_t first_turn, Duration now, const std::string& error,
                     std::vector<RequestRecord>& records) const;

 private:
  struct LeavesLater {
    bool operator()(const Departure& a, const Departure& b) const {
      return a.due != b.due ? a.due > b.due : a.session > b.session;
    }
  };

  void give_slot(Duration free_since);

  const Workload& workload_;
  std::deque<Departure> without_slot_;  // By arrival.
  std::priority_queue<Departure, std::vector<Departure>, LeavesLater> with_slot_;
  size_t open_sessions_ = 0;
};

}  // namespace onset::bench
