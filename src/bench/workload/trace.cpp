// Replays a trace: its times, its lengths, and generated text that shares what its hash ids share.
#include <algorithm>
#include <cmath>
#include <map>

#include "bench/workload/datasets.h"
#include "bench/workload/memory_check.h"
#include "bench/workload/prompt_writer.h"
#include "bench/workload/trace_reader.h"

namespace onset::bench {
namespace {

constexpr double kLongestReplayDays = 366;

// The prompts so far, as a tree of blocks. A block's successors are one family, so they part at once.
class BlockTree {
 public:
  static constexpr size_t kRoot = 0;

  explicit BlockTree(Passage first_opening) : nodes_{{{}, first_opening}} {}

  size_t shared_successor(size_t node, uint64_t block) {
    const auto [edge, is_new] = edges_.try_emplace({node, block}, nodes_.size());
    if (is_new) {
      const Passage passage = unshared_successor(node);
      nodes_.push_back({passage, passage.sequel(0)});
    }
    return edge->second;
  }

  Passage unshared_successor(size_t node) {
    Passage& next = nodes_[node].next_successor;
    return {next.family, next.member++};
  }

  Passage passage(size_t node) const { return nodes_[node].passage; }

 private:
  struct Node {
    Passage passage;
    Passage next_successor;
  };

  std::vector<Node> nodes_;
  std::map<std::pair<size_t, uint64_t>, size_t> edges_;
};

int scaled_length(double tokens, double scale, int most) {
  return static_cast<int>(std::clamp<double>(std::round(tokens * scale), 1, most));
}

Duration replay_time(double time_s, double time_scale) {
  const double days = time_s * time_scale / 86400;
  if (!(days <= kLongestReplayDays)) {
    fail(
        ErrorCode::kInvalid,
        "the replay would take over {} days; check --timed-trace-sec-multiplier, or lower --trace-time-scale",
        kLongestReplayDays);
  }
  return Duration(std::llround(time_s * time_scale * 1e9));
}

}  // namespace

Workload trace_workload(const WorkloadOptions& options, const TextTools& tools) {
  const WorkloadOptions::TimedTrace& flags = options.timed_trace;
  const auto scaled_input = [&](double tokens) {
    return scaled_length(tokens, flags.input_scale, flags.max_input_len);
  };
  Trace trace = read_trace(options);
  Workload workload;
  workload.fixed_output_lengths = true;
  if (ssize(trace.rows) < options.num_prompts) {
    workload.warnings.push_back(fmt::format("the trace has only {} rows for {} prompts; only those are sent",
                                            trace.rows.size(), options.num_prompts));
  }
  const auto earlier = [](const TraceRow& a, const TraceRow& b) { return a.time_s < b.time_s; };
  if (!std::is_sorted(trace.rows.begin(), trace.rows.end(), earlier)) {
    std::stable_sort(trace.rows.begin(), trace.rows.end(), earlier);
    workload.warnings.emplace_back("the trace's rows are not in order of time; those read were sorted");
  }
  double total_tokens = 0;
  for (const TraceRow& row : trace.rows) total_tokens += scaled_input(row.input_tokens);
  require_memory(static_cast<double>(trace.rows.size()), total_tokens);

  PromptWriter writer(tools, options.seed);
  BlockTree tree(writer.opening(0));
  for (const TraceRow& row : trace.rows) {
    const int length = scaled_input(row.input_tokens);
    std::vector<PromptWriter::Part> parts;
    size_t node = BlockTree::kRoot;
    int end = 0;
    for (size_t i = 0; i < row.blocks.size() && end < length; ++i) {
      node = tree.shared_successor(node, row.blocks[i]);
      end = std::min(scaled_input(static_cast<double>(i + 1) * trace.block_tokens), length);
      parts.push_back({tree.passage(node), end});
    }
    if (end < length) parts.push_back({tree.unshared_successor(node), length});

    Session& session = workload.sessions.emplace_back();
    if (options.self_timed) session.start = replay_time(row.time_s, flags.time_scale);
    session.turns.push_back(
        writer.prompt(parts, scaled_length(row.output_tokens, flags.output_scale, flags.max_output_len)));
  }
  writer.add_warnings(workload);
  return workload;
}

}  // namespace onset::bench
