// A safetensors file is the header's length (8 bytes, little-endian), a JSON header, and the tensors' bytes.
#include <fmt/ranges.h>

#include <map>

#include "base/file.h"
#include "base/json.h"
#include "model/checkpoint/checkpoint.h"

namespace onset {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

struct StoredTensor {
  std::string dtype;
  std::vector<int64_t> shape;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

class Shard {
 public:
  explicit Shard(const fs::path& path) : file_(InputFile::open(path).or_throw()) {
    uint64_t length = 0;
    file_.read(0, std::as_writable_bytes(std::span(&length, 1))).or_throw();
    if (std::memcmp(&length, "version ", sizeof length) == 0) {
      fail(ErrorCode::kInvalid, "{} is a Git LFS pointer, not the weights; run `git lfs pull`",
           path.string());
    }
    if (length > kMaxHeaderBytes) damaged("is not a safetensors file");
    require_size(sizeof length + length);
    std::string text(length, '\0');
    file_.read(sizeof length, std::as_writable_bytes(std::span(text))).or_throw();
    const Result<Json> header = parse_json(text);
    if (!header.ok() || !header->is_object()) damaged("has a damaged header");
    uint64_t end = 0;
    for (const auto& [name, entry] : header->get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") continue;
      const StoredTensor& tensor = tensors_[name] = parse_entry(name, entry, sizeof length + length);
      end = std::max(end, tensor.offset + tensor.bytes);
    }
    require_size(end);
  }

  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  MatrixSource source(const std::string& name, const std::vector<int64_t>& shape) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) damaged(fmt::format("lacks {}, which the index places in it", name));
    const StoredTensor& tensor = found->second;
    const DType dtype = dtype_of(name, tensor);
    if (tensor.shape != shape) {
      fail(ErrorCode::kInvalid,
           "{}: {} has shape {}, but config.json implies {}; use the config of these weights",
           file_.path().string(), name, tensor.shape, shape);
    }
    const int rows = shape.size() == 2 ? static_cast<int>(shape[0]) : 1;
    const size_t row_bytes = shape.back() * size_of(dtype);
    if (tensor.bytes != rows * row_bytes)
      damaged(fmt::format("gives {} a size that does not fit its shape", name));
    return {dtype, rows, static_cast<int>(shape.back()),
            [this, row_bytes, offset = tensor.offset](int first, int count, std::byte* out) {
              file_.read(offset + first * row_bytes, {out, count * row_bytes}).or_throw();
            }};
  }

 private:
  [[noreturn]] void damaged(std::string_view problem) const {
    fail(ErrorCode::kInvalid, "{} {}; delete it and download it again", file_.path().string(), problem);
  }

  void require_size(uint64_t bytes) const {
    if (bytes > file_.size())
      damaged(fmt::format("is truncated: it has {} of {} bytes", file_.size(), bytes));
  }

  std::vector<int64_t> sizes_in(const std::string& name, const Json* list) const {
    if (list == nullptr || !list->is_array()) damaged(fmt::format("has a damaged entry for {}", name));
    std::vector<int64_t> sizes;
    for (const Json& item : *list) {
      if (!item.is_number_unsigned() || item.get<uint64_t>() > uint64_t{1} << 60) {
        damaged(fmt::format("has an impossible size for {}", name));
      }
      sizes.push_back(item.get<int64_t>());
    }
    return sizes;
  }

  StoredTensor parse_entry(const std::string& name, const Json& entry, uint64_t data_offset) const {
    const Json* dtype = find_member(entry, "dtype");
    const std::vector<int64_t> range = sizes_in(name, find_member(entry, "data_offsets"));
    if (dtype == nullptr || !dtype->is_string() || range.size() != 2 || range[0] > range[1]) {
      damaged(fmt::format("has a damaged entry for {}", name));
    }
    return {dtype->get<std::string>(), sizes_in(name, find_member(entry, "shape")), data_offset + range[0],
            static_cast<uint64_t>(range[1] - range[0])};
  }

  DType dtype_of(const std::string& name, const StoredTensor& tensor) const {
    if (tensor.dtype == "BF16") return DType::kBF16;
    if (tensor.dtype == "F16") return DType::kF16;
    if (tensor.dtype == "F32") return DType::kF32;
    fail(ErrorCode::kUnsupported,
         "{}: {} is stored as {}, which is not supported; use weights in BF16, F16 or F32",
         file_.path().string(), name, tensor.dtype);
  }

  InputFile file_;
  std::map<std::string, StoredTensor> tensors_;
};

class SafetensorsCheckpoint final : public Checkpoint {
 public:
  explicit SafetensorsCheckpoint(const fs::path& folder) : listing_(folder / "model.safetensors") {
    // As in transformers, the single file wins, and shards that the index does not list are ignored.
    if (fs::exists(listing_)) {
      const Shard& shard = open_shard(listing_);
      for (const auto& entry : shard.tensors()) homes_[entry.first] = &shard;
      return;
    }
    listing_ = folder / "model.safetensors.index.json";
    if (!fs::exists(listing_)) {
      fail(ErrorCode::kNotFound,
           "{} has no model.safetensors or model.safetensors.index.json; convert the weights to safetensors, "
           "or "
           "use --load-format dummy",
           folder.string());
    }
    read_index(folder);
  }

  StoredSize stored_size() const override {
    StoredSize size;
    for (const auto& shard : shards_) {
      for (const auto& [name, tensor] : shard.second.tensors()) {
        size.bytes += static_cast<int64_t>(tensor.bytes);
        size.values += static_cast<int64_t>(tensor.bytes) / (tensor.dtype == "F32" ? 4 : 2);
      }
    }
    return size;
  }

  bool has(const std::string& name) const override { return homes_.contains(name); }

  MatrixSource tensor(const std::string& name, const std::vector<int64_t>& shape) const override {
    if (!has(name)) {
      fail(ErrorCode::kInvalid, "{} lacks {}, which config.json implies; use the config of these weights",
           listing_.string(), name);
    }
    return homes_.at(name)->source(name, shape);
  }

 private:
  const Shard& open_shard(const fs::path& path) { return shards_.try_emplace(path, path).first->second; }

  void read_index(const fs::path& folder) {
    const Json index = read_json_object(listing_).or_throw();
    const Json* weight_map = find_member(index, "weight_map");
    if (weight_map == nullptr || !weight_map->is_object()) {
      fail(ErrorCode::kInvalid, "{} has no weight_map; download it again", listing_.string());
    }
    for (const auto& [name, file] : weight_map->get_ref<const Json::object_t&>()) {
      const fs::path relative = fs::path(file.is_string() ? file.get<std::string>() : "").lexically_normal();
      if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
        fail(ErrorCode::kInvalid, "{}: {} must name a file in the model's folder; download the index again",
             listing_.string(), name);
      }
      if (!fs::exists(folder / relative)) {
        fail(ErrorCode::kNotFound, "{} is missing, though {} lists it; download it again",
             (folder / relative).string(), listing_.filename().string());
      }
      homes_[name] = &open_shard(folder / relative);
    }
  }

  fs::path listing_;
  std::map<fs::path, Shard> shards_;
  std::map<std::string, const Shard*> homes_;
};

}  // namespace

std::unique_ptr<Checkpoint> open_safetensors(const std::filesystem::path& folder) {
  return std::make_unique<SafetensorsCheckpoint>(folder);
}

}  // namespace onset
