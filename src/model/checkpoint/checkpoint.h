#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "backend/matrix_source.h"
#include "model/config.h"

namespace onset {

struct StoredSize {
  int64_t values = 0;
  int64_t bytes = 0;
};

// Named tensors. Failures throw Failure, with the file at fault. What it returns must not outlive it.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  virtual StoredSize stored_size() const = 0;
  // Whether a tensor is stored under this name.
  virtual bool has(const std::string& name) const = 0;
  // `shape` has one or two dimensions. A vector comes as one row.
  virtual MatrixSource tensor(const std::string& name, const std::vector<int64_t>& shape) const = 0;
};

// model.safetensors, or else the shards that model.safetensors.index.json lists.
std::unique_ptr<Checkpoint> open_safetensors(const std::filesystem::path& folder);

// Stores nothing, and makes up any tensor as in a freshly initialised model, from its name alone.
std::unique_ptr<Checkpoint> make_dummy_checkpoint(const Config& config);

}  // namespace onset
