#include "bench/load/fresh_prompts.h"

#include <fmt/core.h>

#include <algorithm>

namespace onset::bench {
namespace {

void mark_opening(Session& session, const std::string& mark) {
  (session.system.empty() ? session.turns.front().prompt : session.system).insert(0, mark);
}

}  // namespace

Workload warm_up_workload(const Workload& measured, int count) {
  constexpr int kMarkTokens = 10;
  Workload warm_up;
  for (int i = 0; i < count && !measured.sessions.empty(); ++i) {
    const Session& model = measured.sessions[i % measured.sessions.size()];
    if (model.turns.empty()) continue;
    Session& session = warm_up.sessions.emplace_back(Session{{}, model.system, {model.turns.front()}});
    mark_opening(session, fmt::format("~{} ", i));
    // The request must still fit the context.
    int& output_tokens = session.turns.front().output_tokens;
    output_tokens = std::max(output_tokens - kMarkTokens, std::min(output_tokens, 2));
  }
  return warm_up;
}

void FreshPrompts::refresh(Workload& workload) {
  ++calls_;
  std::vector<size_t> hashes;
  for (Session& session : workload.sessions) {
    if (session.turns.empty()) continue;
    hashes.push_back(std::hash<std::string>()(session.system + session.turns.front().prompt));
    if (sent_.contains(hashes.back())) mark_opening(session, fmt::format("{}: ", calls_));
  }
  sent_.insert(hashes.begin(), hashes.end());
}

}  // namespace onset::bench
