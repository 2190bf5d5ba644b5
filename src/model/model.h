#pragma once

#include <span>

#include "contract/token.h"
#include "model/decoder.h"

namespace onset {

// One step's tokens, as flat arrays with one entry per row.
struct Batch {
  std::span<const TokenId> tokens;
  std::span<const int32_t> positions;
  std::span<const BatchSequence> sequences;
  std::span<const int32_t> output_rows;  // The rows whose logits are wanted, ascending.
};

// A decoder with its KV cache and working memory, ready to run. One thread at a time may use it.
class Model {
 public:
  // Logits are made this many rows at a time, because a row is as long as the vocabulary.
  static constexpr int kMaxLogitRows = 24;

  // Throws Failure if the memory cannot be had.
  Model(Backend& backend, Decoder decoder, int kv_pages, int max_rows);

  int vocab_size() const { return decoder_.vocab_size; }
  int kv_pages() const { return kv_pages_; }
  int max_rows() const { return max_rows_; }
  KvCache& cache() { return *cache_; }

  void forward(const Batch& batch);
  // For `count` of the last batch's output rows, from the `first` of them. Valid until the next call.
  HostRows logits(int first, int count);

 private:
  Backend& backend_;
  Decoder decoder_;
  int kv_pages_;
  int max_rows_;
  std::unique_ptr<KvCache> cache_;
  std::unique_ptr<Buffer> hidden_;
  std::unique_ptr<Buffer> qkv_;
  std::unique_ptr<Buffer> attended_;
  std::unique_ptr<Buffer> mlp_;
  std::unique_ptr<Buffer> logits_;
};

}  // namespace onset
