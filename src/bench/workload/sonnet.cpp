// An instruction and a text's first lines, which all prompts share, then lines drawn at random. A short line
// of filler ends the shared part and another starts each prompt's own, so that both lengths are exact.
#include <algorithm>

#include "bench/workload/datasets.h"
#include "bench/workload/draws.h"
#include "bench/workload/input/text_file.h"
#include "bench/workload/memory_check.h"
#include "bench/workload/prompt_text.h"
#include "bench/workload/prompt_writer.h"

namespace onset::bench {
namespace {

constexpr std::string_view kInstruction = "Recite as many of these lines as you can:\n";
constexpr int kMostFillerTries = 4;

std::vector<std::string> lines_of_file(const std::string& path) {
  const TextFile file(path);
  const std::string_view text = file.text();
  file.require_utf8(0, text.size());
  std::vector<std::string> lines;
  for (size_t at = 0; at < text.size(); at = start_of_next_line(text, at)) {
    const std::string_view line = trimmed(text.substr(at, end_of_line(text, at) - at));
    if (!line.empty()) lines.emplace_back(line);
  }
  return lines;
}

std::vector<std::string> generated_lines(Draws& draws) {
  const Lexicon lexicon = common_lexicon();
  std::vector<std::string> lines(1000);
  for (std::string& line : lines) {
    line = lexicon.openers[draws.below(lexicon.openers.size())];
    for (int words = draws.between(6, 9); words > 0; --words) {
      line += lexicon.followers[draws.below(lexicon.followers.size())];
    }
    line += draws.below(4) == 0 ? '.' : ',';
  }
  return lines;
}

class SonnetWriter {
 public:
  SonnetWriter(const WorkloadOptions& options, const TextTools& tools)
      : tools_(tools),
        writer_(tools, options.seed),
        draws_(options.seed),
        lines_(options.dataset_path.empty() ? generated_lines(draws_) : lines_of_file(options.dataset_path)),
        line_tokens_(lines_.size()) {
    write_prefix(options.sonnet.prefix_len);
  }

  int least_tokens() const { return bare_tokens_; }

  Turn request(int number, int input_len, int output_len) {
    std::vector<size_t> chosen;
    // Some room is kept, so that the filler is long enough to tell any number of prompts apart.
    for (int room = input_len - bare_tokens_ - 2;;) {
      const size_t line = draws_.below(lines_.size());
      if ((room -= tokens_of(line)) < 0) break;
      chosen.push_back(line);
    }
    Turn turn{{}, 0, output_len, {}};
    fit(chosen, input_len, [&](int filler_words) {
      std::string text = prefix_;
      // With a space in front, the first word is one token after a line break too.
      writer_.append(writer_.opening(0).sequel(number), filler_words, false, text);
      for (const size_t line : chosen) text.append("\n").append(lines_[line]);
      turn.prompt = in_chat_template(tools_, text);
      return turn.prompt_tokens = count_prompt_tokens(tools_, turn.prompt);
    });
    return turn;
  }

 private:
  // With its line break. Lines are counted when first used, as the file may be a whole book.
  int tokens_of(size_t line) {
    if (line_tokens_[line] == 0) line_tokens_[line] = count_tokens(tools_, lines_[line]) + 1;
    return line_tokens_[line];
  }

  // Sets the filler's length, and drops lines if it must, until `write` counts `target` tokens.
  template <class Write>
  static void fit(std::vector<size_t>& chosen, int target, const Write& write) {
    int filler_words = 1;
    for (int tries = 0; tries < kMostFillerTries;) {
      const int missing = target - write(filler_words);
      if (missing == 0) return;
      if (filler_words + missing >= 1) {
        filler_words += missing;
        ++tries;
      } else if (chosen.empty()) {
        return;
      } else {
        chosen.resize(chosen.size() - 1 - chosen.size() / 16);
      }
    }
  }

  void write_prefix(int prefix_len) {
    // What the chat template puts before the text is shared too.
    const std::string framed = in_chat_template(tools_, std::string(kInstruction) + "a");
    const size_t text_begin = framed.find(kInstruction);
    const std::string head = framed.substr(0, text_begin == std::string::npos ? 0 : text_begin);
    prefix_ = kInstruction;
    int room = prefix_len - count_prompt_tokens(tools_, head + prefix_) - 2;
    if (room >= 0) {
      std::vector<size_t> chosen;
      for (size_t line = 0; (room -= tokens_of(line)) >= 0; line = (line + 1) % lines_.size()) {
        chosen.push_back(line);
      }
      fit(chosen, prefix_len, [&](int filler_words) {
        prefix_ = kInstruction;
        for (const size_t line : chosen) prefix_.append(lines_[line]).append("\n");
        writer_.append(writer_.opening(0), filler_words, true, prefix_);
        prefix_ += '\n';
        return count_prompt_tokens(tools_, head + prefix_);
      });
    }
    bare_tokens_ = count_prompt_tokens(tools_, in_chat_template(tools_, prefix_ + " a"));
  }

  TextTools tools_;
  PromptWriter writer_;
  Draws draws_;
  std::vector<std::string> lines_;
  std::vector<int> line_tokens_;
  std::string prefix_;
  int bare_tokens_ = 0;  // Of a prompt with one word after the prefix.
};

}  // namespace

Workload sonnet_workload(const WorkloadOptions& options, const TextTools& tools) {
  const int input_len = options.input_len.value_or(options.sonnet.input_len);
  require_memory(options.num_prompts, 1.0 * options.num_prompts * input_len);
  SonnetWriter writer(options, tools);
  if (input_len < writer.least_tokens()) {
    fail(ErrorCode::kInvalid,
         "a sonnet prompt needs {} tokens for its instruction, prefix and template, not {}; raise "
         "--sonnet-input-len or lower --sonnet-prefix-len",
         writer.least_tokens(), input_len);
  }
  Workload workload;
  for (int i = 0; i < options.num_prompts; ++i) {
    workload.sessions.emplace_back().turns.push_back(
        writer.request(i, input_len, options.output_len.value_or(options.sonnet.output_len)));
  }
  return workload;
}

}  // namespace onset::bench
