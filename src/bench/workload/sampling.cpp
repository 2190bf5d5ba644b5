#include "bench/workload/sampling.h"

#include "bench/workload/draws.h"
#include "bench/workload/memory_check.h"

namespace onset::bench {
namespace {

// Goes round the sessions again, so that none is repeated more often than it must be.
void repeat_sessions(std::vector<Session>& sessions, size_t wanted) {
  double turns = 0;
  double tokens = 0;
  for (const Session& session : sessions) {
    turns += static_cast<double>(session.turns.size());
    tokens += static_cast<double>(session.system.size()) / 4;
    for (const Turn& turn : session.turns) tokens += turn.prompt_tokens;
  }
  const double rounds = static_cast<double>(wanted) / static_cast<double>(sessions.size());
  require_memory(turns * rounds, tokens * rounds);
  sessions.reserve(wanted);
  for (size_t i = 0; sessions.size() < wanted; ++i) sessions.push_back(sessions[i]);
}

}  // namespace

Workload sample_file(const WorkloadOptions& options, const RecordSampler& sampler) {
  DatasetFile file(options.dataset_path, sampler.required);
  std::vector<Place> places = file.scan(sampler.check);
  if (!options.disable_shuffle) Draws(options.seed).shuffle(places);

  Workload workload;
  const auto wanted = static_cast<size_t>(options.num_prompts);
  for (size_t i = 0; i < places.size() && workload.sessions.size() < wanted; ++i) {
    std::optional<Session> session = sampler.convert(file.read(places[i]));
    if (session) workload.sessions.push_back(std::move(*session));
  }
  const size_t usable = workload.sessions.size();
  if (usable == 0) {
    fail(ErrorCode::kInvalid, "none of the {} records in {} has {}; use another file or other lengths",
         places.size(), options.dataset_path, sampler.rule);
  }
  if (usable < wanted) {
    workload.warnings.push_back(
        fmt::format("the dataset has only {} usable records for {} prompts; {}", usable, wanted,
                    options.no_oversample
                        ? "only those are sent"
                        : "some are sent again, which a prefix cache will serve (see --no-oversample)"));
    if (!options.no_oversample) repeat_sessions(workload.sessions, wanted);
  }
  return workload;
}

}  // namespace onset::bench
