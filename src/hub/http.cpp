#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <exception>

#include "base/error.h"

namespace onset::hub {
namespace {

constexpr uint64_t kMaxIgnoredBodyBytes = 1 << 20;

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// Empty unless `url` is an HTTP or HTTPS address. It uses the parser that will choose where to connect.
std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return {};
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return lower_case(text != nullptr ? text : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  const std::string port = part(CURLUPART_PORT);
  if (scheme != "http" && scheme != "https") return {};
  return fmt::format("{}://{}{}{}", scheme, part(CURLUPART_HOST), port.empty() ? "" : ":", port);
}

HttpReply::Fault fault_of(CURLcode code) {
  switch (code) {
    case CURLE_OK: return HttpReply::Fault::kNone;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT: return HttpReply::Fault::kUnreachable;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE: return HttpReply::Fault::kCertificate;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT: return HttpReply::Fault::kBadUrl;
    default: return HttpReply::Fault::kInterrupted;
  }
}

// Hands a body from libcurl to the sink. An exception must not pass through libcurl, so it waits here.
struct BodyReceiver {
  CURL* curl;
  const HttpRequest& request;
  uint64_t received_bytes = 0;
  std::exception_ptr exception = nullptr;

  static size_t receive(char* data, size_t /*one*/, size_t size, void* context) {
    auto& self = *static_cast<BodyReceiver*>(context);
    long status = 0;
    curl_easy_getinfo(self.curl, CURLINFO_RESPONSE_CODE, &status);
    const uint64_t position = std::exchange(self.received_bytes, self.received_bytes + size);
    if (status != 200 && status != 206) return position < kMaxIgnoredBodyBytes ? size : 0;
    try {
      // A server that ignores Range answers 200, with the file from its start.
      self.request.sink((status == 206 ? self.request.first_byte : 0) + position, {data, size});
      return size;
    } catch (...) {
      self.exception = std::current_exception();
      return 0;
    }
  }
};

void set_connection_options(CURL* curl, const Settings& settings, const std::string& origin) {
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "onset");
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(settings.metadata_timeout.count()));
  if (!settings.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.ca_file.c_str());
  if (!settings.ca_dir.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, settings.ca_dir.c_str());
  if (!settings.http_proxy.empty() && origin.starts_with("http:")) {
    curl_easy_setopt(curl, CURLOPT_PROXY, settings.http_proxy.c_str());
  }
}

void read_reply_head(CURL* curl, HttpReply& reply) {
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  for (curl_header* header = nullptr; (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header));) {
    reply.headers[lower_case(header->name)] = header->value;
  }
  const char* location = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
  if (location != nullptr && reply.status / 100 == 3) reply.redirect = location;
}

}  // namespace

std::string HttpReply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

std::optional<uint64_t> HttpReply::number(const std::string& name) const {
  const std::string text = header(name);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

HttpClient::HttpClient(const Settings& settings)
    : settings_(settings), origin_(origin_of(settings.endpoint)), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) fail(ErrorCode::kInternal, "libcurl failed to start");
  if (origin_.empty()) {
    fail(ErrorCode::kInvalid, "HF_ENDPOINT is not an http:// or https:// address; correct it or unset it");
  }
  const auto is_visible = [](unsigned char c) { return c > ' ' && c < 0x7f; };
  if (!std::all_of(settings.token.begin(), settings.token.end(), is_visible)) {
    fail(ErrorCode::kInvalid,
         "the Hugging Face token holds a space or another character that no token has; correct HF_TOKEN or "
         "the token file");
  }
}

HttpReply HttpClient::send(const HttpRequest& request) {
  HttpReply reply;
  const std::string origin = origin_of(request.url);
  if (origin.empty()) {
    reply.fault = HttpReply::Fault::kBadUrl;
    reply.fault_text = "it points to an address that is not HTTP";
    return reply;
  }

  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  set_connection_options(curl, settings_, origin);
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  if (!settings_.token.empty() && origin == origin_) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  BodyReceiver receiver{curl, request};
  if (request.sink) {
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &BodyReceiver::receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(settings_.stall_timeout.count()));
  } else {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(settings_.metadata_timeout.count()));
  }
  if (request.first_byte > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  }
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (receiver.exception) std::rethrow_exception(receiver.exception);

  read_reply_head(curl, reply);
  reply.fault = fault_of(code);
  if (code != CURLE_OK) reply.fault_text = detail[0] != '\0' ? detail.data() : curl_easy_strerror(code);
  return reply;
}

std::string url_escaped(std::string_view text, std::string_view keep) {
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool unreserved =
        byte < 0x80 && (std::isalnum(byte) || c == '-' || c == '.' || c == '_' || c == '~');
    out += unreserved || keep.find(c) != keep.npos ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return out;
}

}  // namespace onset::hub
