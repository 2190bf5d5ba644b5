#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/file.h"
#include "base/json.h"
#include "bench/report/comparison.h"
#include "bench/report/html_report.h"
#include "bench/results/environment.h"
#include "bench/results/result_format.h"
#include "bench/results/result_writer.h"
#include "temp_folder.h"

namespace onset::bench {
namespace {

using testing::HasSubstr;

bench::Run random_run(int requests, std::mt19937_64& random) {
  std::exponential_distribution<double> draw;
  bench::Run run;
  run.settings.targets.ttft_ms = 150;
  double load = 0;
  for (int i = 0; i < requests; ++i) {
    load = 0.8 * load + 0.2 * draw(random);
    RequestRecord& request = run.requests.emplace_back();
    request.scheduled_s = 0.1 * i;
    request.input_tokens = 100;
    request.output_tokens = 3;
    request.ttft_s = 0.05 + 0.1 * load;
    request.itls_s.assign(2, static_cast<float>(0.02 + 0.02 * load));
    request.e2e_s = request.ttft_s + 2 * request.itls_s[0];
    request.phases_ms = {{"prefill", 40}};
  }
  run.duration_s = 0.1 * requests + 0.5;
  return run;
}

TEST(Summary, TargetsIncludeTheirLimitsAndFailuresMiss) {
  RequestRecord request;
  request.output_tokens = 3;
  request.ttft_s = 0.1;
  request.itls_s = {0.01F, 0.05F};
  request.e2e_s = 0.16;
  EXPECT_TRUE(meets(request, {100, 30, 50, 160}));
  EXPECT_FALSE(meets(request, {99, 30, 50, 160}));
  EXPECT_FALSE(meets(request, {100, 29, 50, 160}));
  EXPECT_FALSE(meets(request, {100, 30, 49, 160}));
  EXPECT_FALSE(meets(request, {100, 30, 50, 159}));
  request.error = "HTTP 429";
  EXPECT_FALSE(meets(request, {}));
}

TEST(ResultFile, ReadingGivesBackWhatWasWritten) {
  std::mt19937_64 random(1);
  for (const int requests : {0, 1, 2, 30}) {
    bench::Run run = random_run(requests, random);
    if (requests == 2) run.requests[0].error = "broken \xff text";
    const std::string text = result_json(run);
    const SavedResults results = parse_results(text, "a.json").or_throw();
    Json again;
    write_settings(results.runs.at(0).settings, again);
    write_summary(results.runs.at(0).summary, again);
    const Json written = parse_json(text).or_throw();
    for (const auto& item : again.items())
      EXPECT_EQ(to_text(item.value()), to_text(written[item.key()])) << item.key();
    EXPECT_THAT(html_report(run), HasSubstr("</html>"));
  }
}

TEST(ResultFile, AnyValueOfAnyKeyIsReadOrRefused) {
  std::mt19937_64 random(2);
  Json ours = parse_json(result_json(random_run(6, random), {.detailed = true})).or_throw();
  ours["quantiles_ms"] = ours["environment"] = ours["ci95"] = Json::object();
  const std::string intact = to_text(ours);
  const Json oddities =
      parse_json(R"([null, -1, 0, 1e14, 1e308, "x", [], [[], null], {"ttft": 1}, true])").or_throw();
  int refused = 0;
  for (const auto& item : ours.items()) {
    for (const bool as_vllm : {false, true}) {
      Json damaged = ours;
      damaged[item.key()] = oddities[random() % oddities.size()];
      if (as_vllm) damaged.erase("format");
      const Result<SavedResults> results = parse_results(intact + to_text(damaged), "a.json");
      if (results.ok()) {
        EXPECT_THAT(comparison_text(compare(*results)), HasSubstr("Chat: ")) << item.key();
      } else {
        ++refused;
        EXPECT_NE(results.error().code, ErrorCode::kInternal) << results.error().message;
        EXPECT_THAT(results.error().message, HasSubstr("a.json, line 1: "));
      }
    }
  }
  EXPECT_GT(refused, 20);
}

TEST(Comparison, RepeatsOfOneServerSeldomHaveAWinner) {
  std::mt19937_64 random(3);
  constexpr int kPairs = 150;
  int winners = 0;
  for (int pair = 0; pair < kPairs; ++pair) {
    SavedResults results;
    for (int i = 0; i < 2; ++i) results.runs.emplace_back().summary = summarize(random_run(100, random));
    winners += compare(results).verdicts.uses.at(0).outcome == Outcome::kClear ? 1 : 0;
  }
  EXPECT_LE(winners, kPairs / 20);
}

TEST(SaveFile, ReplacesWholeFilesAndLeavesNoDrafts) {
  const TempFolder folder;
  const std::filesystem::path path = folder.path() / "new/a.json";
  ASSERT_TRUE(check_writable(path).ok());
  EXPECT_TRUE(std::filesystem::is_empty(path.parent_path()));
  ASSERT_TRUE(save_file(path, "old").ok());
  std::ifstream reader(path);
  std::filesystem::create_symlink(path, folder.path() / "link");
  ASSERT_TRUE(save_file(folder.path() / "link", "fresh").ok());

  std::string seen;
  reader >> seen;
  EXPECT_EQ(seen, "old");
  EXPECT_EQ(*read_file(path), "fresh");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}), 1);
  for (const std::filesystem::path& bad :
       {folder.path(), path / "b.json", folder.path() / std::string(300, 'x')}) {
    EXPECT_THAT(check_writable(bad).error().message, HasSubstr("cannot write"));
    EXPECT_FALSE(save_file(bad, "").ok());
  }
}

TEST(Environment, ReadsTheSystemsFiles) {
  const TempFolder root;
  root.write("proc/cpuinfo", "processor\t: 0\nmodel\t\t: 5\nmodel name\t: Some CPU @ 2GHz\n");
  root.write("proc/meminfo", "MemTotal:        2048 kB\nMemAvailable:    1024 kB\n");
  root.write("proc/driver/nvidia/gpus/0000:01:00.0/information",
             "Model: \t\t NVIDIA H100\nGPU UUID: \t GPU-1\n");
  root.write("sys/module/nvidia/version", "550.54\n");
  const auto add_device = [&](const std::string& address, const char* kind, const char* vendor) {
    root.write("sys/bus/pci/devices/" + address + "/class", kind);
    root.write("sys/bus/pci/devices/" + address + "/vendor", vendor);
    root.write("sys/bus/pci/devices/" + address + "/device", "0x74a1\n");
  };
  add_device("0000:01:00.0", "0x030200\n", "0x10de\n");
  add_device("0000:02:00.0", "0x120000\n", "0x1002\n");
  add_device("0000:03:00.0", "0x020000\n", "0x8086\n");

  const Json environment = environment_json(root.path());
  EXPECT_EQ(environment["cpu"]["name"], "Some CPU @ 2GHz");
  EXPECT_EQ(environment["memory"]["total_bytes"], 2 << 20);
  EXPECT_EQ(to_text(environment["gpus"]),
            R"([{"name":"NVIDIA H100","driver":"550.54"},{"name":"AMD device 0x74a1","driver":""}])");
  EXPECT_THAT(environment_text(environment), HasSubstr("NVIDIA H100, driver 550.54"));
}

}  // namespace
}  // namespace onset::bench
