#include "net/server.h"

#include <gmock/gmock.h>

#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "net/responders.h"
#include "unit/net/raw_client.h"

namespace onset::net {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr Duration kPatience = 20s;
constexpr size_t kFloodPieceBytes = 64 << 10;
constexpr int kFloodPieces = 1024;

class Scripted final : public Responder {
 public:
  explicit Scripted(std::function<void(Exchange&)> script) : script_(std::move(script)) {}
  void poll(Exchange& exchange) override { script_(exchange); }

 private:
  std::function<void(Exchange&)> script_;
};

// The path chooses the behaviour. Any other echoes the request.
class TestHandler final : public Handler {
 public:
  std::unique_ptr<Responder> open(HttpRequest request, Exchange& /*exchange*/) override {
    const std::string& path = request.path;
    if (path == "/throw") throw std::runtime_error("a handler's bug");
    if (path == "/events") return std::make_unique<Scripted>(send_events);
    if (path == "/throw-in-stream") {
      return std::make_unique<Scripted>([](Exchange& exchange) {
        exchange.begin_events();
        throw std::runtime_error("a responder's bug");
      });
    }
    if (path == "/throw-on-worker") {
      return prepare_on_worker([]() -> std::unique_ptr<Responder> { throw std::runtime_error("a bug"); });
    }
    if (path == "/worker") {
      return prepare_on_worker([this] {
        worker_released.wait();
        return respond_with({.body = "<from the worker>"});
      });
    }
    if (path == "/hang") {
      hung.set_value();
      return std::make_unique<Scripted>([](Exchange&) {});
    }
    if (path == "/flood") return std::make_unique<Scripted>([this](Exchange& exchange) { flood(exchange); });
    return respond_with({.body = fmt::format("<{} {} {}>", request.method, path, request.body)});
  }

  HttpResponse refusal(int status, std::string_view message) const override {
    return {status, std::string(message)};
  }

  std::promise<void> hung;
  std::promise<void> release_worker;
  std::shared_future<void> worker_released = release_worker.get_future().share();
  std::atomic<int> flood_pieces = 0;

 private:
  static void send_events(Exchange& exchange) {
    exchange.begin_events();
    exchange.write("data: one\n\n");
    exchange.write("");
    exchange.write("data: two\n\n");
    exchange.end_events();
  }

  void flood(Exchange& exchange) {
    if (flood_pieces == 0) exchange.begin_events();
    exchange.write(std::string(kFloodPieceBytes, '#'));
    if (++flood_pieces == kFloodPieces) return exchange.end_events();
    exchange.waker()();
  }
};

std::string get(std::string_view path) { return fmt::format("GET {} HTTP/1.1\r\n\r\n", path); }

std::string post(std::string_view body) {
  return fmt::format("POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
}

class ServerTest : public testing::Test {
 protected:
  RawClient connect() {
    if (!server_) server_ = Server::start(options_, clock_, handler_).or_throw();
    return RawClient(server_->port());
  }

  RawClient send(std::string_view request) {
    RawClient client = connect();
    client.send(request);
    return client;
  }

  void expect_serving() { EXPECT_THAT(send(get("/ok")).read_until(">"), EndsWith("<GET /ok >")); }

  void expect_refusal(std::string_view request, int status, const std::string& reason) {
    EXPECT_THAT(send(request).read_to_close(), AllOf(StartsWith(fmt::format("HTTP/1.1 {} ", status)),
                                                     HasSubstr(reason), Not(EndsWith("(still open)"))));
  }

  ServerOptions options_;
  SteadyClock clock_;
  TestHandler handler_;
  std::unique_ptr<Server> server_;
};

TEST_F(ServerTest, AnswersPipelinedRequestsInOrderHoweverTheyAreSplit) {
  const std::string requests = post("one") + "\r\n" + get("/a%2Fb%zz%4?q=1") +
                               "POST /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                               "2\r\nth\r\n3;x=y\r\nree\r\n0\r\nTrailer: 1\r\n\r\n" +
                               get("http://host/d");
  std::mt19937 random(1);
  RawClient client = connect();
  for (const size_t longest : {1, 2, 5, 17, 60, 1000}) {
    for (size_t at = 0; at < requests.size();) {
      const size_t size = 1 + random() % longest;
      client.send(requests.substr(at, size));
      at += size;
      std::this_thread::yield();
    }
    for (const char* expected : {"<POST / one>", "<GET /a/b%zz%4 >", "<POST /c three>", "<GET /d >"}) {
      ASSERT_THAT(client.read_until(">"), AllOf(StartsWith("HTTP/1.1 200 OK\r\n"), EndsWith(expected)));
    }
  }
}

TEST_F(ServerTest, AsksForTheBodyWhenTheClientWaits) {
  RawClient client = send("POST / HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: 2\r\n\r\n");
  EXPECT_EQ(client.read_until("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  client.send("hi");
  EXPECT_THAT(client.read_until(">"), EndsWith("<POST / hi>"));
}

TEST_F(ServerTest, SendsNoBodyForHead) {
  EXPECT_THAT(send("HEAD /x HTTP/1.1\r\nConnection: close\r\n\r\n").read_to_close(),
              EndsWith("Content-Length: 9\r\n\r\n"));
}

TEST_F(ServerTest, StreamsInChunksAndKeepsTheConnection) {
  EXPECT_THAT(send(get("/events") + get("/next")).read_until(">"),
              AllOf(HasSubstr("\r\n\r\nb\r\ndata: one\n\n\r\nb\r\ndata: two\n\n\r\n0\r\n\r\nHTTP/1.1 200"),
                    EndsWith("<GET /next >")));
}

TEST_F(ServerTest, StreamsToHttp10WithoutChunksAndCloses) {
  EXPECT_THAT(send("GET /events HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").read_to_close(),
              AllOf(Not(HasSubstr("chunked")), EndsWith("\r\n\r\ndata: one\n\ndata: two\n\n")));
}

TEST_F(ServerTest, RefusesWhatIsMalformedOrOverALimit) {
  options_.limits.header_bytes = 1000;
  options_.limits.body_bytes = 100;
  const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  expect_refusal("nonsense\r\n\r\n", 400, "malformed");
  expect_refusal("\x16\x03\x01", 400, "TLS");
  expect_refusal("POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400, "malformed");
  expect_refusal("POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400, "malformed");
  expect_refusal(chunked + "zz\r\n", 400, "malformed");
  expect_refusal("GET / HTTP/1.1\r\nA: " + std::string(2000, 'a') + "\r\n\r\n", 431, "1000 bytes");
  expect_refusal(chunked + "1;" + std::string(9000, 'a'), 431, "1000 bytes");
  expect_refusal(chunked + "65\r\n", 413, "100 bytes");
  // The reply must survive the megabytes that the client is still sending.
  expect_refusal(post(std::string(8 << 20, 'a')), 413, "100 bytes");
  EXPECT_THAT(send(post(std::string(100, 'a'))).read_until(">"), StartsWith("HTTP/1.1 200"));
}

TEST_F(ServerTest, BoundsAllBodiesTogether) {
  options_.limits.all_bodies_bytes = 5;
  RawClient holder = send("POST /hang HTTP/1.1\r\nContent-Length: 4\r\n\r\nfour");
  handler_.hung.get_future().wait();
  expect_refusal(post("two"), 429, "5 bytes");
  holder.close();
  ASSERT_TRUE(server_->wait_until_idle(kPatience));
  EXPECT_THAT(send(post("five!")).read_until(">"), EndsWith("five!>"));
}

TEST_F(ServerTest, EndsRequestsThatNeverArrive) {
  options_.limits.header_time = options_.limits.body_time = 20ms;
  expect_refusal("GET / HT", 408, "header");
  expect_refusal("POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nx", 408, "body");
}

TEST_F(ServerTest, ClosesAnIdleConnection) {
  options_.limits.idle_time = 20ms;
  EXPECT_EQ(connect().read_to_close(), "");
}

TEST_F(ServerTest, RefusesConnectionsOverTheLimit) {
  options_.limits.connections = 1;
  RawClient first = connect();
  expect_refusal(get("/"), 503, "1 connections");
  first.send(get("/first"));
  EXPECT_THAT(first.read_until(">"), EndsWith("<GET /first >"));
}

TEST_F(ServerTest, SurvivesExceptions) {
  expect_refusal(get("/throw"), 500, "log");
  expect_refusal(get("/throw-on-worker"), 500, "log");
  EXPECT_THAT(send(get("/throw-in-stream")).read_to_close(),
              AllOf(Not(EndsWith("0\r\n\r\n")), Not(EndsWith("(still open)"))));
  expect_serving();
}

TEST_F(ServerTest, SurvivesMangledRequests) {
  const std::string good =
      "POST /c HTTP/1.1\r\nA: b\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    std::string request = good;
    for (int i = 0; i <= round % 4; ++i) request[random() % request.size()] = static_cast<char>(random());
    send(request + request);
  }
  expect_serving();
}

TEST_F(ServerTest, SeesADisconnectWithNothingToWriteEvenBehindUnreadRequests) {
  RawClient client = send(get("/hang"));
  handler_.hung.get_future().wait();
  EXPECT_FALSE(server_->wait_until_idle(1ms));
  client.send(std::string(1 << 20, 'x'));
  client.close();
  EXPECT_TRUE(server_->wait_until_idle(kPatience));
}

TEST_F(ServerTest, ServesOthersWhileAWorkerIsBusy) {
  RawClient slow = send(get("/worker"));
  send(get("/worker")).close();
  expect_serving();
  handler_.release_worker.set_value();
  EXPECT_THAT(slow.read_until(">"), EndsWith("<from the worker>"));
}

TEST_F(ServerTest, StopsPollingForASlowReaderAndLosesNothing) {
  RawClient slow = send("GET /flood HTTP/1.0\r\n\r\n");
  slow.read_until("\r\n\r\n");
  // Each of these gives the flood at least one turn.
  RawClient other = connect();
  for (int i = 0; i < kFloodPieces; ++i) {
    other.send(get("/ok"));
    ASSERT_THAT(other.read_until(">"), EndsWith("<GET /ok >"));
  }
  EXPECT_LT(handler_.flood_pieces, kFloodPieces);
  EXPECT_EQ(slow.read_to_close().size(), kFloodPieces * kFloodPieceBytes);
}

TEST_F(ServerTest, DropsAStalledReader) {
  options_.limits.stall_time = 20ms;
  RawClient stalled = send(get("/flood"));
  while (handler_.flood_pieces == 0) std::this_thread::yield();
  EXPECT_TRUE(server_->wait_until_idle(kPatience));
  EXPECT_LT(handler_.flood_pieces, kFloodPieces);
}

TEST_F(ServerTest, NamesTheCauseAndTheFixForABusyPort) {
  connect();
  const auto second = Server::start({.port = server_->port()}, clock_, handler_);
  ASSERT_FALSE(second.ok());
  EXPECT_THAT(second.error().message,
              AllOf(HasSubstr(std::to_string(server_->port())), HasSubstr("in use"), HasSubstr("--port")));
}

}  // namespace
}  // namespace onset::net
