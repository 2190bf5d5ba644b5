#include <algorithm>

#include "base/arithmetic.h"
#include "model/checkpoint/checkpoint.h"

namespace onset {
namespace {

DType configured_dtype(const Config& config) {
  const char* key = config.has("dtype") ? "dtype" : "torch_dtype";
  const std::string name = config.text(key, "float32");
  if (name == "bfloat16") return DType::kBF16;
  if (name == "float16") return DType::kF16;
  if (name != "float32") config.unsupported(key, "bfloat16, float16 or float32");
  return DType::kF32;
}

// The sum of four uniform numbers, scaled to variance 1. It needs no library function, so it is the same
// everywhere.
float near_normal(uint64_t key) {
  const uint64_t bits = mix_bits(key);
  const auto sum =
      static_cast<int>((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48));
  return static_cast<float>(sum - 2 * 0xffff) * (1.7320508F / 65536);
}

class DummyCheckpoint final : public Checkpoint {
 public:
  explicit DummyCheckpoint(const Config& config)
      : dtype_(configured_dtype(config)),
        deviation_(static_cast<float>(config.positive("initializer_range", 0.02))) {}

  StoredSize stored_size() const override { return {}; }
  bool has(const std::string& /*name*/) const override { return false; }

  MatrixSource tensor(const std::string& name, const std::vector<int64_t>& shape) const override {
    const bool is_matrix = shape.size() == 2;
    const auto cols = static_cast<int>(shape.back());
    const float constant = name.ends_with("bias") ? 0 : 1;
    uint64_t seed = 0;
    for (const char c : name) seed = mix_bits(seed ^ static_cast<unsigned char>(c));
    const auto read = [=, this](int first, int count, std::byte* out) {
      std::vector<float> values(cols, constant);
      for (int row = first; row < first + count; ++row, out += cols * size_of(dtype_)) {
        const uint64_t start = seed + uint64_t{1} * row * cols;
        for (int col = 0; col < cols && is_matrix; ++col) values[col] = deviation_ * near_normal(start + col);
        from_floats(dtype_, values.data(), cols, out);
      }
    };
    return {dtype_, is_matrix ? static_cast<int>(shape[0]) : 1, cols, read};
  }

 private:
  DType dtype_;
  float deviation_;
};

}  // namespace

std::unique_ptr<Checkpoint> make_dummy_checkpoint(const Config& config) {
  return std::make_unique<DummyCheckpoint>(config);
}

}  // namespace onset
