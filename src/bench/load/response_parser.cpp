#include "bench/load/response_parser.h"

#include <boost/beast/http/basic_parser.hpp>

namespace onset::bench {
namespace {

constexpr uint32_t kMaxHeaderBytes = 256 << 10;

}  // namespace

class ResponseParser::Reader final : public boost::beast::http::basic_parser<false> {
 public:
  Reader() {
    header_limit(kMaxHeaderBytes);
    body_limit(UINT64_MAX);
    eager(true);
  }

  int status = 0;
  std::string* body = nullptr;

 private:
  using Text = boost::beast::string_view;
  using Code = boost::beast::error_code;

  size_t on_body_impl(Text piece, Code&) override {
    body->append(piece.data(), piece.size());
    return piece.size();
  }

  size_t on_chunk_body_impl(uint64_t, Text piece, Code& error) override { return on_body_impl(piece, error); }
  void on_response_impl(int code, Text, int, Code&) override { status = code; }
  void on_request_impl(boost::beast::http::verb, Text, Text, int, Code&) override {}
  void on_field_impl(boost::beast::http::field, Text, Text, Code&) override {}
  void on_header_impl(Code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Code&) override {}
  void on_chunk_header_impl(uint64_t, Text, Code&) override {}
  void on_finish_impl(Code&) override {}
};

ResponseParser::ResponseParser() : reader_(std::make_unique<Reader>()) {}
ResponseParser::~ResponseParser() = default;

void ResponseParser::reset() {
  reader_ = std::make_unique<Reader>();
  unread_.clear();
}

std::string ResponseParser::feed(std::string_view bytes, std::string& body) {
  unread_ += bytes;
  boost::beast::error_code error;
  size_t used = 0;
  while (used < unread_.size() && !error && !done()) {
    reader_->body = &body;
    used += reader_->put(boost::asio::const_buffer(&unread_[used], unread_.size() - used), error);
    if (done() && reader_->status / 100 == 1) reader_ = std::make_unique<Reader>();
  }
  unread_.erase(0, used);
  if (error != boost::beast::http::error::need_more) return error ? error.message() : "";
  // Beast does not bound a chunk's extensions or the trailer.
  return unread_.size() > kMaxHeaderBytes ? "header limit exceeded" : "";
}

void ResponseParser::feed_end() {
  boost::beast::error_code cut_short;
  if (reader_->is_header_done() && !done()) reader_->put_eof(cut_short);
}

int ResponseParser::status() const { return reader_->is_header_done() ? reader_->status : 0; }
bool ResponseParser::done() const { return reader_->is_done(); }
bool ResponseParser::keep_alive() const { return status() != 0 && reader_->keep_alive() && unread_.empty(); }

}  // namespace onset::bench
