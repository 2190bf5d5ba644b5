#include "net/responders.h"

#include <atomic>

#include "base/error.h"

namespace onset::net {
namespace {

class FixedResponder final : public Responder {
 public:
  explicit FixedResponder(HttpResponse response) : response_(std::move(response)) {}
  void poll(Exchange& exchange) override { exchange.respond(std::move(response_)); }

 private:
  HttpResponse response_;
};

class WorkerResponder final : public Responder {
 public:
  explicit WorkerResponder(std::function<std::unique_ptr<Responder>()> prepare) {
    job_->prepare = std::move(prepare);
  }

  void poll(Exchange& exchange) override {
    if (!std::exchange(started_, true)) start(exchange);
    if (!job_->done) return;
    job_->status.or_throw();
    job_->prepared->poll(exchange);
  }

 private:
  struct Job {
    std::function<std::unique_ptr<Responder>()> prepare;
    std::unique_ptr<Responder> prepared;
    Status status;
    std::atomic<bool> done = false;

    void run() {
      status = capture([&] { prepared = prepare(); });
      prepare = nullptr;  // It holds the request's body.
      done = true;
    }
  };

  void start(Exchange& exchange) {
    exchange.run_on_worker([weak = std::weak_ptr(job_), wake = exchange.waker()] {
      if (const auto job = weak.lock()) job->run();
      wake();
    });
  }

  std::shared_ptr<Job> job_ = std::make_shared<Job>();
  bool started_ = false;
};

}  // namespace

std::unique_ptr<Responder> respond_with(HttpResponse response) {
  return std::make_unique<FixedResponder>(std::move(response));
}

std::unique_ptr<Responder> prepare_on_worker(std::function<std::unique_ptr<Responder>()> prepare) {
  return std::make_unique<WorkerResponder>(std::move(prepare));
}

}  // namespace onset::net
