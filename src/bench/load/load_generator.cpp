#include "bench/load/load_generator.h"

#include <algorithm>
#include <list>

#include "bench/load/reply_reader.h"
#include "bench/load/schedule.h"
#include "text/tokenizer.h"

namespace onset::bench {
namespace {

// This many failures in a row of a kind that no later request would escape end the run.
constexpr int kHopelessFailures = 3;
constexpr Duration kLateTick = std::chrono::milliseconds(5);
constexpr Duration kStall = std::chrono::milliseconds(50);

bool is_misdirected(int http_status) {
  return http_status == 401 || http_status == 403 || http_status == 404 || http_status == 405;
}

class LoadRun {
 public:
  LoadRun(HttpClient& client, const Clock& clock, const Workload& workload, const LoadOptions& options)
      : client_(client),
        clock_(clock),
        options_(options),
        schedule_(workload, options.arrivals, options.max_concurrency),
        resent_before_(client.resent_requests()) {
    callers_.reserve(workload.sessions.size());
    for (const Session& session : workload.sessions) {
      Caller& caller = callers_.emplace_back(Caller{Conversation(session), {}, 0, {}});
      if (!session.turns.empty()) caller.request = generation_request(options.request, caller.conversation);
      progress_.total += session.turns.size();
    }
    records().reserve(progress_.total);
  }
  LoadRun(const LoadRun&) = delete;
  LoadRun& operator=(const LoadRun&) = delete;
  ~LoadRun() {
    for (Flight& flight : flights_) client_.cancel(flight);
  }

  LoadOutcome run(const ProgressWatcher& watcher) {
    start_ = clock_.now();
    Duration next_tick{};
    while (!schedule_.done() && !outcome_.run.interrupted && !should_abandon()) {
      const Duration now = clock_.now() - start_;
      if (now >= next_tick) {
        tick(now, now - next_tick, watcher);
        next_tick = now + kProgressInterval;
      } else if (const std::optional<Departure> departure = schedule_.take(now)) {
        send(*departure, now);
      }
      if (landed_.empty())
        client_.work(start_ + std::min(next_tick, schedule_.next_due().value_or(next_tick)));
      if (!flights_.empty()) worst_lateness_ = std::max(worst_lateness_, clock_.now() - start_ - next_tick);
      for (const auto flight : std::exchange(landed_, {})) settle(flight);
    }
    return conclude();
  }

 private:
  struct Caller {
    Conversation conversation;
    std::string request;  // Written ahead, so that sending is not late.
    size_t accounted_turns;
    ConversationTimes times;
  };

  struct Flight final : ResponseListener {
    Flight(LoadRun& owner, const Departure& given, RequestRecord record)
        : run(owner), departure(given), reader(owner.options_.request.protocol, std::move(record)) {}

    void on_status(int status) override { reader.set_status(status); }
    bool on_body(std::string_view bytes, TimePoint at) override {
      return reader.feed(bytes, at - run.start_ - departure.due);
    }
    void on_end(const Fault& given, TimePoint at) override {
      fault = given;
      ended = at - run.start_;
      run.landed_.push_back(place);
    }

    LoadRun& run;
    Departure departure;
    ReplyReader reader;
    std::list<Flight>::iterator place;
    Fault fault;
    Duration ended{};
  };

  std::vector<RequestRecord>& records() { return outcome_.run.requests; }

  void send(const Departure& departure, Duration now) {
    Caller& caller = callers_[departure.session];
    RequestRecord record = schedule_.record_for(departure);
    if (departure.turn == 0) caller.times.start_s = record.scheduled_s;
    record.lag_s = to_seconds(now - departure.due);
    record.input_tokens += caller.conversation.history_tokens();
    const auto flight = flights_.emplace(flights_.end(), *this, departure, std::move(record));
    flight->place = flight;
    client_.send(std::move(caller.request), *flight);
  }

  void tick(Duration now, Duration lateness, const ProgressWatcher& watcher) {
    ++ticks_;
    if (lateness > kLateTick) ++late_ticks_;
    for (Flight& flight : flights_) {
      if (now - flight.departure.due < options_.request_timeout) break;
      client_.cancel(flight);
      flight.on_end({Fault::Kind::kBroken, fmt::format("timed out after {:g} s; see --request-timeout",
                                                       to_seconds(options_.request_timeout))},
                    start_ + now);
    }
    progress_.ended = records().size();
    progress_.failed = records().size() - successes_;
    progress_.running = flights_.size();
    progress_.elapsed = now;
    if (watcher && !watcher(progress_)) outcome_.run.interrupted = true;
  }

  void settle(std::list<Flight>::iterator flight) {
    const Departure departure = flight->departure;
    const Duration now = flight->ended;
    Reply reply = flight->reader.finish(now - departure.due, flight->fault.message);
    note_outcome(reply.record, flight->fault);
    flights_.erase(flight);
    last_end_ = std::max(last_end_, now);

    Caller& caller = callers_[departure.session];
    const std::string obstacle =
        reply.record.ok() ? prepare_next_turn(caller, reply) : "an earlier turn of its conversation failed";
    if (reply.record.ok() && reply.counted &&
        reply.record.output_tokens != reply.record.requested_output_tokens) {
      ++wrong_lengths_;
    }
    if (reply.record.ok() && !reply.counted) {
      uncounted_.push_back(records().size());
    } else if (!options_.keep_text) {
      std::string().swap(reply.record.text);
    }
    records().push_back(std::move(reply.record));
    ++caller.accounted_turns;
    if (!obstacle.empty()) drop_rest(departure.session, now, obstacle);
    schedule_.finish(departure, now, obstacle.empty());
  }

  // Returns what keeps the conversation from going on, or nothing.
  std::string prepare_next_turn(Caller& caller, Reply& reply) {
    caller.times.wait_s += reply.record.ttft_s;
    caller.times.length_s = reply.record.scheduled_s + reply.record.e2e_s - caller.times.start_s;
    if (!caller.conversation.advance(std::move(reply.answer), reply.record.output_tokens)) {
      outcome_.conversations.push_back(caller.times);
      return {};
    }
    const Status written =
        capture([&] { caller.request = generation_request(options_.request, caller.conversation); });
    return written.ok() ? "" : written.error().message;
  }

  void drop_rest(size_t session, Duration now, const std::string& cause) {
    const size_t first_turn = std::exchange(callers_[session].accounted_turns, SIZE_MAX);
    schedule_.record_unsent(session, first_turn, now, "not sent: " + cause, records());
  }

  void note_outcome(const RequestRecord& record, const Fault& fault) {
    if (record.ok()) ++successes_;
    if (fault.kind == Fault::Kind::kOurLimit) own_limit_ = fault.message;
    const bool hopeless =
        fault.kind == Fault::Kind::kUnreachable || (successes_ == 0 && is_misdirected(record.http_status));
    hopeless_failures_ = hopeless ? hopeless_failures_ + 1 : 0;
    if (hopeless) hopeless_cause_ = record.error;
  }

  // A server that still streams to some requests is overloaded, not dead.
  bool should_abandon() const { return hopeless_failures_ >= kHopelessFailures && flights_.empty(); }

  LoadOutcome conclude() {
    Run& run = outcome_.run;
    const Duration end = run.interrupted ? clock_.now() - start_ : last_end_;
    run.duration_s = to_seconds(end);
    if (!schedule_.done() && !run.interrupted) {
      outcome_.abandoned = hopeless_cause_;
      for (size_t session = 0; session < callers_.size(); ++session) drop_rest(session, end, hopeless_cause_);
    }
    count_by_text();
    add_warnings();
    std::stable_sort(records().begin(), records().end(), [](const RequestRecord& a, const RequestRecord& b) {
      return a.scheduled_s < b.scheduled_s;
    });
    return std::move(outcome_);
  }

  // After the clock has stopped, as it is slow.
  void count_by_text() {
    for (const size_t index : uncounted_) {
      RequestRecord& record = records()[index];
      if (options_.request.tools.tokenizer != nullptr) {
        const Result<std::vector<TokenId>> tokens =
            options_.request.tools.tokenizer->encode(record.text, false);
        if (tokens.ok() && !tokens->empty()) record.output_tokens = static_cast<int>(tokens->size());
      }
      if (!options_.keep_text) std::string().swap(record.text);
    }
  }

  void add_warnings() {
    std::vector<std::string>& warnings = outcome_.run.warnings;
    if (!uncounted_.empty()) {
      warnings.push_back(
          fmt::format("{} of the replies had no usage, so {}", uncounted_.size(),
                      options_.request.tools.tokenizer != nullptr
                          ? "their text was tokenised again to count it"
                          : "each chunk counts as one token; pass --tokenizer for better counts"));
    }
    if (options_.request.ignore_eos && wrong_lengths_ > 0) {
      warnings.push_back(fmt::format(
          "{} of the {} replies were not of the requested length, though ignore_eos was on; compare this run "
          "only with runs whose replies are as long",
          wrong_lengths_, successes_));
    }
    if (outcome_.run.interrupted) warnings.emplace_back(kInterruptedWarning);
    if (!own_limit_.empty()) warnings.push_back("some failures are not the server's: " + own_limit_);
    if (const int resent = client_.resent_requests() - resent_before_; resent > 0) {
      warnings.push_back(fmt::format(
          "{} of the requests met a kept connection that the server had closed, and were sent again",
          resent));
    }
    // Send lag misses a generator that falls behind only in reading.
    if (late_ticks_ >= 3 && late_ticks_ * 20 > ticks_) {
      warnings.push_back(
          fmt::format("the load generator was the bottleneck: it was over {:g} ms behind in {}% of its "
                      "checks, so replies "
                      "were read late; give it a core of its own, or lower the load",
                      to_ms(kLateTick), 100 * late_ticks_ / ticks_));
    } else if (worst_lateness_ > kStall) {
      warnings.push_back(fmt::format(
          "the load generator stalled for at least {:.0f} ms while requests were running, so the worst "
          "latencies may be its own; run again, and give it a core of its own",
          to_ms(worst_lateness_)));
    }
  }

  HttpClient& client_;
  const Clock& clock_;
  const LoadOptions& options_;
  Schedule schedule_;
  std::vector<Caller> callers_;  // By session.
  std::list<Flight> flights_;    // Oldest first.
  std::vector<std::list<Flight>::iterator> landed_;
  TimePoint start_;
  Duration last_end_{};
  LoadOutcome outcome_;
  Progress progress_;
  std::vector<size_t> uncounted_;  // Indexes of records.
  size_t successes_ = 0;
  size_t wrong_lengths_ = 0;
  int hopeless_failures_ = 0;
  std::string hopeless_cause_;
  std::string own_limit_;
  int resent_before_;
  int64_t ticks_ = 0;
  int64_t late_ticks_ = 0;
  Duration worst_lateness_{};  // While requests were in flight.
};

}  // namespace

LoadOutcome generate_load(HttpClient& client, const Clock& clock, const Workload& workload,
                          const LoadOptions& options, const ProgressWatcher& watcher) {
  return LoadRun(client, clock, workload, options).run(watcher);
}

}  // namespace onset::bench
