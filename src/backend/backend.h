// Coarse operations behind one interface. One thread at a time uses a back end. Operations run in the order
// of their calls, but may still be running when a call returns: only read() waits. What an operation's
// arguments point to must live until then.
//
// Invariance: a row's result depends only on that row and, in attention, on its sequence's earlier tokens. It
// has the same bits whatever else is in the call, and at any thread count.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/matrix_source.h"
#include "contract/page.h"

namespace onset {

// Memory that only the back end that made it can use. It must not outlive that back end.
class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;
};

class Linear : public Resource {};
class Norm : public Resource {};
class Buffer : public Resource {};  // One row of floats per token.

class KvCache : public Resource {
 public:
  // Says that these pages are free, so that their memory may go back to the system.
  virtual void release(PageId first, int count) = 0;
};

enum class Quantization : uint8_t { kNone, kInt8 };

enum class Activation : uint8_t {
  kNone,
  kGelu,       // The tanh form.
  kGatedSilu,  // silu(gate) * up. The weights' first half of rows is the gate, so the output is half as wide.
};

struct LinearSpec {
  MatrixSource weights;
  std::vector<float> bias;  // Empty, or one per row.
  Activation activation = Activation::kNone;
  Quantization quantization = Quantization::kNone;
  // If given, quantisation rounds (weight - centre) / spread instead of the weight. What the matrix stands
  // for stays the same; only the rounding errors move. Only for a matrix whose output feeds no other.
  ColumnStatistics columns = {};
};

struct NormSpec {
  std::vector<float> weight;
  std::vector<float> bias;  // Empty for RMS norm. With a bias it is layer norm, and the mean is removed.
  float epsilon = 0;
};

enum class KvFormat : uint8_t {
  kF32,
  // With one scale for each token's key or value in a head. It is as small as f16 to within a few percent,
  // has no range to overflow, and is 16 times as precise on the large channels that dominate a score.
  kInt16,
};

struct AttentionShape {
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  std::vector<KvFormat> kv_formats;  // By layer.
  // Radians per position for each pair of channels (i, i + head_dim / 2). Empty means no rotation.
  std::vector<float> rope_frequencies;
};

// A run of one sequence's tokens in a batch.
struct BatchSequence {
  int first_row = 0;
  int rows = 0;
  int first_position = 0;
  std::span<const PageId> pages;  // They cover position 0 to the last of these rows.
};

enum class Write : uint8_t { kReplace, kAdd };

// output (=, +=) activation(weights * norm(input) + bias)
struct LinearCall {
  const Linear& linear;
  const Norm* norm = nullptr;
  const Buffer& input;
  Buffer& output;
  int rows = 0;
  int first_input_row = 0;
  Write write = Write::kReplace;
};

// Normalises and rotates queries and keys, stores keys and values, and attends causally.
struct AttentionCall {
  KvCache& cache;
  int layer = 0;
  const Norm* query_norm = nullptr;  // RMS norms over each head.
  const Norm* key_norm = nullptr;
  float scale = 1;
  Buffer& qkv;  // Each row is all query heads, then key heads, then value heads. It may be overwritten.
  Buffer& output;
};

struct HostRows {
  const float* data = nullptr;
  size_t stride = 0;

  const float* row(int index) const { return data + index * stride; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;

  // These throw Failure if a read fails or memory runs out.
  virtual std::unique_ptr<Linear> load_linear(const LinearSpec& spec) = 0;
  virtual std::unique_ptr<Norm> load_norm(const NormSpec& spec) = 0;
  virtual std::unique_ptr<Buffer> make_buffer(int rows, int cols) = 0;
  virtual std::unique_ptr<KvCache> make_kv_cache(const AttentionShape& shape, int pages, int max_rows) = 0;

  virtual size_t kv_page_bytes(const AttentionShape& shape) const = 0;
  virtual size_t weight_bytes() const = 0;

  // Row i of `output` becomes, or gains, row ids[i] of the table's weights.
  virtual void embed(const Linear& table, std::span<const int32_t> ids, Buffer& output, Write write) = 0;
  virtual void linear(const LinearCall& call) = 0;
  // Sets the sequences for the attention calls that follow. Their rows are packed from row 0, in order.
  virtual void begin_batch(KvCache& cache, std::span<const BatchSequence> sequences) = 0;
  virtual void attention(const AttentionCall& call) = 0;
  // Moves the given rows, which ascend, to the top.
  virtual void keep_rows(Buffer& buffer, std::span<const int32_t> rows) = 0;
  // The view is valid until the next operation.
  virtual HostRows read(const Buffer& buffer) = 0;
};

}  // namespace onset
