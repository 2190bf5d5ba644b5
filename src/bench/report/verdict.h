// Which run is better for whom, in words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/report/ranking.h"

namespace onset::bench {

// The replies that each kind of user waits for.
struct ReplyLengths {
  int chat_tokens = 200;
  int completion_tokens = 10;  // About the rest of a line.
};

struct Verdict {
  std::string key;
  std::string title;
  Outcome outcome = Outcome::kNoAnswer;
  std::optional<size_t> leader;  // The winner if the outcome is clear.
  std::string headline;
  std::string reason;
};

// Where a run that starts later but streams faster catches up.
struct Crossover {
  size_t short_replies = 0;  // The run that finishes them first.
  size_t long_replies = 0;
  double tokens = 0;  // The reply length at which they tie.
  std::string text;
};

struct Verdicts {
  std::vector<Verdict> uses;  // Chat, code completion, batch work.
  std::optional<Crossover> crossover;
};

// There are at least two runs.
Verdicts judge(const RunList& runs, const ReplyLengths& lengths);

}  // namespace onset::bench
