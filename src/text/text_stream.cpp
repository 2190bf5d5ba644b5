#include "text/text_stream.h"

#include "text/stop_matcher.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/unicode.h"

namespace onset {

struct TextStream::Rules {
  Rules(const tokenizer::Decoder& given_decoder, TextStreamOptions given_options)
      : decoder(given_decoder), options(std::move(given_options)), matcher(options.stop) {}

  const tokenizer::Decoder& decoder;
  TextStreamOptions options;
  StopMatcher matcher;
};

struct TextStream::State {
  State(std::shared_ptr<const Rules> shared_rules, std::span<const TokenId> prompt)
      : rules(std::move(shared_rules)), detokenizer(rules->decoder, rules->options.skip_special_tokens) {
    detokenizer.continue_after(prompt);
  }

  // Looks for stop strings in the text from `start` on. Of those that end there, the first to begin wins.
  void scan(size_t start, std::string& out) {
    const TextStreamOptions& options = rules->options;
    const StopMatcher& matcher = rules->matcher;
    size_t match_begin = text.size();
    for (size_t position = start; position < text.size(); ++position) {
      matcher_state = matcher.follow(matcher_state, text[position]);
      const int stop = matcher.match(matcher_state);
      if (stop == StopMatcher::kNoMatch || token_count <= options.min_tokens) continue;
      const size_t begin = position + 1 - options.stop[stop].size();
      if (begin < match_begin) {
        match_begin = begin;
        matched = options.stop[stop];
      }
    }
    if (matched) {
      send_until(match_begin + (options.include_stop ? matched->size() : 0), out);
    } else {
      send_until(text.size() - matcher.open_bytes(matcher_state), out);
    }
  }

  void send_until(size_t end, std::string& out) {
    out.append(text, sent, end - sent);
    sent = end;
    if (2 * sent >= text.size()) text.erase(0, std::exchange(sent, 0));
  }

  std::shared_ptr<const Rules> rules;
  tokenizer::Detokenizer detokenizer;
  StopMatcher::State matcher_state = 0;
  std::string text;  // The latest text. Its first `sent` bytes have gone out.
  size_t sent = 0;
  int64_t token_count = 0;
  std::optional<std::string_view> matched;
};

TextStream::TextStream(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
                       TextStreamOptions options) {
  // Broken UTF-8 is in no text, but its bytes could match half a character.
  std::erase_if(options.stop, [](const std::string& stop) { return !tokenizer::is_valid_utf8(stop); });
  state_ = std::make_unique<State>(std::make_shared<Rules>(tokenizer.decoder(), std::move(options)), prompt);
}

TextStream::TextStream(const TextStream& sibling, std::span<const TokenId> prompt)
    : state_(std::make_unique<State>(sibling.state_->rules, prompt)) {}

TextStream::TextStream(TextStream&&) noexcept = default;
TextStream::~TextStream() = default;

void TextStream::push(TokenId token, std::string& out) {
  ONSET_CHECK(!state_->matched);
  const size_t start = state_->text.size();
  ++state_->token_count;
  state_->detokenizer.push(token, state_->text);
  state_->scan(start, out);
}

void TextStream::finish(std::string& out) {
  if (state_->matched) return;
  const size_t start = state_->text.size();
  state_->detokenizer.finish(state_->text);
  if (start < state_->text.size()) state_->scan(start, out);
  if (!state_->matched) state_->send_until(state_->text.size(), out);
}

std::optional<std::string_view> TextStream::matched_stop() const { return state_->matched; }

}  // namespace onset
