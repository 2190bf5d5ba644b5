// Usage: probe_hub MODEL [--revision REV] [--download-dir DIR] [--no-weights]. Prints the model's folder.
#include <cstdio>
#include <string_view>

#include "hub/hub.h"

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  onset::hub::FetchOptions options;
  for (int i = 2; i < argc; ++i) {
    const std::string_view flag = argv[i];
    if (flag == "--no-weights") {
      options.weights = false;
    } else if (flag == "--revision" && i + 1 < argc) {
      options.revision = argv[++i];
    } else if (flag == "--download-dir" && i + 1 < argc) {
      options.download_dir = argv[++i];
    } else {
      return 2;
    }
  }
  const auto folder = onset::hub::fetch_model(argv[1], options);
  if (!folder.ok()) {
    std::fprintf(stderr, "error: %s\n", folder.error().message.c_str());
    return 1;
  }
  std::puts(folder->c_str());
}
