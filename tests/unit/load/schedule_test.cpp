#include "bench/load/schedule.h"

#include <gmock/gmock.h>

#include <cmath>

#include "bench/load/fresh_prompts.h"
#include "bench/load/load_search.h"
#include "bench/load/pace.h"
#include "bench/load/progress.h"
#include "bench/load/url.h"

namespace onset::bench {
namespace {

using std::chrono::milliseconds;
using testing::ElementsAre;

TEST(Arrivals, GapsHaveTheGammaDistributionsSpread) {
  constexpr size_t kCount = 40'000;
  for (const double burstiness : {0.25, 1.0, 4.0}) {
    const std::vector<Duration> times = arrival_times(kCount, {10, burstiness, 3});
    double squares = 0;
    double under_mean = 0;
    for (size_t i = 1; i < kCount; ++i) {
      const double gap = to_seconds(times[i] - times[i - 1]) * 10;
      ASSERT_GE(gap, 0);
      squares += (gap - 1) * (gap - 1);
      under_mean += gap < 1 ? 1 : 0;
    }
    EXPECT_NEAR(squares / kCount * burstiness, 1, 0.06);
    if (burstiness == 1) {
      EXPECT_NEAR(under_mean / kCount, 1 - std::exp(-1), 0.01);
    }
    EXPECT_EQ(times.back(), std::chrono::seconds(kCount / 10));
  }
}

TEST(Arrivals, DependOnTheSeedAlone) {
  EXPECT_EQ(arrival_times(9, {2, 1, 5}), arrival_times(9, {2, 1, 5}));
  EXPECT_NE(arrival_times(9, {2, 1, 5}), arrival_times(9, {2, 1, 6}));
}

TEST(Arrivals, Extremes) {
  EXPECT_THAT(arrival_times(2, {}), ElementsAre(Duration{}, Duration{}));
  EXPECT_THAT(arrival_times(2, {4, INFINITY, 0}), ElementsAre(milliseconds(250), milliseconds(500)));
  EXPECT_EQ(arrival_times(3, {1, 1e-6, 0}).back(), milliseconds(3000));
  EXPECT_GT(arrival_times(100'000, {1e-6, 1, 0}).back(), Duration{});
}

TEST(Schedule, AConversationKeepsItsSlotAndThinks) {
  Workload workload;
  workload.sessions = {{milliseconds(20), "", {Turn{}}},
                       {milliseconds(10), "", {{}, {"", 0, 0, milliseconds(7)}}}};
  Schedule schedule(workload, {}, 1);
  EXPECT_FALSE(schedule.take(milliseconds(9)));
  const Departure first = schedule.take(milliseconds(12)).value();
  EXPECT_EQ(first.session, 1);
  EXPECT_EQ(first.due, milliseconds(10));
  EXPECT_FALSE(schedule.next_due());

  schedule.finish(first, milliseconds(50), true);
  EXPECT_EQ(schedule.next_due(), milliseconds(57));
  schedule.finish(schedule.take(milliseconds(57)).value(), milliseconds(80), true);
  const Departure last = schedule.take(milliseconds(99)).value();
  EXPECT_EQ(last.due, milliseconds(80));
  EXPECT_EQ(last.slot_wait, milliseconds(60));
  EXPECT_FALSE(schedule.done());
  schedule.finish(last, milliseconds(100), true);
  EXPECT_TRUE(schedule.done());
}

std::vector<double> loads_tried(const SearchOptions& options, double capacity, std::optional<double> answer) {
  LoadSearch search(options);
  std::vector<double> loads;
  while (search.next()) {
    loads.push_back(*search.next());
    search.record(loads.back(), loads.back() <= capacity);
  }
  EXPECT_EQ(search.highest_passing(), answer);
  return loads;
}

TEST(LoadSearch, DoublesThenBisects) {
  EXPECT_THAT(loads_tried({}, 5.2, 5), ElementsAre(1, 2, 4, 8, 6, 5, 5.5));
  EXPECT_THAT(loads_tried({}, 0, {}), ElementsAre(1, 0.5, 0.25, 0.125));
  EXPECT_THAT(loads_tried({{}, true, 1, 5}, 100, 5), ElementsAre(1, 2, 4, 5));
  EXPECT_THAT(loads_tried({{}, true, 4}, 0, {}), ElementsAre(4, 2, 1));
  for (int capacity = 1; capacity < 200; ++capacity)
    loads_tried({{}, true, 1, 1000, 0, 30}, capacity, capacity);
}

TEST(LoadSearch, TriesEveryGivenLoadAndDistrustsAPassAboveAMiss) {
  EXPECT_THAT(loads_tried({{8, 2, 4, 2}}, 3, 2), ElementsAre(2, 4, 8));
  LoadSearch search({{1, 2, 3}});
  for (const double load : {1, 2, 3}) search.record(load, load != 2);
  EXPECT_EQ(search.highest_passing(), 1);
}

TEST(LoadSearch, AStepThatWasTooShortEndsItAndIsNoPass) {
  LoadSearch search({});
  search.record(1, true);
  search.record_too_short(2);
  EXPECT_EQ(search.next(), std::nullopt);
  EXPECT_EQ(search.highest_passing(), 1);
  EXPECT_EQ(search.lowest_failing(), std::nullopt);
}

TEST(Pace, AServerThatQueuesSustainsOnlyItsCapacity) {
  const auto sustains = [](double rate) {
    constexpr double kCapacity = 45;
    std::vector<ConversationTimes> conversations;
    double free_s = 0;
    for (int i = 1; i <= 20; ++i) {
      const double start_s = i / rate;
      free_s = std::max(free_s, start_s) + 1 / kCapacity;
      conversations.push_back({start_s, free_s - start_s, free_s - start_s - 0.01});
    }
    return rate_was_sustained(conversations);
  };
  for (const double rate : {1, 32, 45}) EXPECT_TRUE(sustains(rate)) << rate;
  for (const double rate : {64, 128, 65536}) EXPECT_FALSE(sustains(rate)) << rate;
}

TEST(Pace, ALongLastReplyIsAllowedForButABurstProvesNothing) {
  const auto sustains = [](double rate) {
    std::vector<ConversationTimes> conversations;
    for (int i = 1; i <= 20; ++i) conversations.push_back({i / rate, i == 20 ? 60.0 : 1.0, 0.9});
    return rate_was_sustained(conversations);
  };
  EXPECT_TRUE(sustains(8));
  EXPECT_FALSE(sustains(16));
  EXPECT_FALSE(rate_was_sustained({}));
}

Workload prompts(const std::vector<std::string>& texts) {
  Workload workload;
  for (const std::string& prompt : texts) workload.sessions.push_back({{}, "", {Turn{prompt}}});
  return workload;
}

TEST(FreshPrompts, MarksOnlyWhatAnEarlierStepSent) {
  FreshPrompts fresh;
  Workload first = prompts({"a", "a"});
  fresh.refresh(first);
  EXPECT_EQ(first.sessions[1].turns[0].prompt, "a");
  Workload second = prompts({"a", "b"});
  fresh.refresh(second);
  EXPECT_EQ(second.sessions[0].turns[0].prompt, "2: a");
  EXPECT_EQ(second.sessions[1].turns[0].prompt, "b");
}

TEST(Url, ReadsWhatPeopleType) {
  EXPECT_EQ(parse_url("localhost:8000/")->text(), "http://localhost:8000");
  EXPECT_EQ(parse_url("HTTPS://[::1]/a")->text(), "https://[::1]/a");
  EXPECT_EQ(parse_url("http://[::1]:81")->host, "::1");
  EXPECT_EQ(parse_url("http://h/api/v1/")->target("/v1/models"), "/api/v1/models");
  EXPECT_EQ(parse_url("http://h")->target("generate_stream"), "/generate_stream");
  for (const char* bad :
       {"", "ftp://h", "http://", "h:", "h:0", "h:65536", "h:8x", "h\r\nx", "::1", "h?a", "["}) {
    EXPECT_FALSE(parse_url(bad).ok()) << bad;
  }
  EXPECT_THAT(parse_url("http://me:secret@h").error().message, testing::Not(testing::HasSubstr("secret")));
}

TEST(ProgressLine, FitsTheTerminal) {
  const Progress progress = {8, 2, 1, 3, std::chrono::seconds(65)};
  EXPECT_EQ(progress_line(progress, 80), "[######------------------] 2/8 done, 3 running, 1 failed, 1:05");
  EXPECT_EQ(progress_line(progress, 8), "2/8 done");
}

}  // namespace
}  // namespace onset::bench
