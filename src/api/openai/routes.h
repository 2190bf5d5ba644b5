// OpenAI's routes, and those that vLLM adds to them. Each throws a Failure to refuse a request.
#pragma once

#include <memory>
#include <string_view>

#include "api/route.h"

namespace onset::api::openai {

std::unique_ptr<net::Responder> chat_completions(const Post& post);
std::unique_ptr<net::Responder> completions(const Post& post);
std::unique_ptr<net::Responder> tokenize(const Post& post);
std::unique_ptr<net::Responder> detokenize(const Post& post);

net::HttpResponse list_models(const ServedModel& model, std::string_view rest_of_path);
net::HttpResponse show_model(const ServedModel& model, std::string_view name);

}  // namespace onset::api::openai
