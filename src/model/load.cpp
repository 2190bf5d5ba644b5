#include "model/load.h"

#include <array>

#include "contract/generator.h"
#include "model/arch/architectures.h"

namespace onset {
namespace {

struct Architecture {
  std::string_view model_type;
  Decoder (*load)(const Config&, const LayerLoader&);
};

constexpr std::array<Architecture, 4> kArchitectures = {{
    {"gpt2", load_gpt2},
    {"llama", load_llama},
    {"qwen2", load_qwen2},
    {"qwen3", load_qwen3},
}};

const Architecture& architecture_of(const Config& config) {
  if (const std::optional<Config> quantization = config.section("quantization_config")) {
    fail(ErrorCode::kUnsupported,
         "{}: weights stored as {} are not supported; use the unquantised model, with --quantization int8 to "
         "save "
         "memory",
         config.file(), quantization->text("quant_method", "quantised values"));
  }
  const std::string type = config.text("model_type");
  std::string known;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.model_type == type) return architecture;
    known += fmt::format("{}{}", known.empty() ? "one of: " : ", ", architecture.model_type);
  }
  config.unsupported("model_type", known);
}

GenerationDefaults read_defaults(const Config& config, int vocab_size) {
  Request probe;
  SamplingParams& sampling = probe.sampling;
  sampling.temperature = static_cast<float>(config.number("temperature", 1));
  sampling.top_p = static_cast<float>(config.number("top_p", 1));
  sampling.top_k = std::max(config.count("top_k", 0, -1), 0);
  sampling.min_p = static_cast<float>(config.number("min_p", 0));
  sampling.repetition_penalty = static_cast<float>(config.number("repetition_penalty", 1));
  probe.prompt = {0};
  if (const Status status = validate(probe, {vocab_size, 2}); !status.ok()) {
    fail(ErrorCode::kInvalid, "{}: {}; correct the file", config.file(), status.error().message);
  }

  GenerationDefaults defaults = {sampling, std::nullopt, config.integers("eos_token_id")};
  if (config.has("max_new_tokens")) defaults.max_tokens = config.count("max_new_tokens");
  // An id outside the vocabulary can never be drawn.
  std::erase_if(defaults.eos_tokens, [&](TokenId token) { return token < 0 || token >= vocab_size; });
  return defaults;
}

}  // namespace

Status check_supported(const std::filesystem::path& folder) {
  return capture([&] { architecture_of(Config::read(folder / "config.json")); });
}

Result<Decoder> load_decoder(const std::filesystem::path& folder, const LoadOptions& options,
                             Backend& backend) {
  return capture([&] {
    const Config config = Config::read(folder / "config.json");
    const Architecture& architecture = architecture_of(config);
    const auto checkpoint = options.dummy_weights ? make_dummy_checkpoint(config) : open_safetensors(folder);
    Decoder decoder = architecture.load(config, LayerLoader(*checkpoint, backend, options.quantization));
    decoder.attention.kv_format = decoder.dtype == DType::kF32 ? KvFormat::kF32 : KvFormat::kInt16;
    return decoder;
  });
}

Result<GenerationDefaults> load_generation_defaults(const std::filesystem::path& folder, int vocab_size) {
  return capture([&] {
    GenerationDefaults from_model = read_defaults(Config::read(folder / "config.json"), vocab_size);
    const std::filesystem::path own_file = folder / "generation_config.json";
    if (!std::filesystem::exists(own_file)) return from_model;
    GenerationDefaults defaults = read_defaults(Config::read(own_file), vocab_size);
    if (defaults.eos_tokens.empty()) defaults.eos_tokens = from_model.eos_tokens;
    return defaults;
  });
}

}  // namespace onset
