#include "api/openai/models.h"

#include <ctime>

#include "api/openai/routes.h"
#include "base/json.h"

namespace onset::api::openai {
namespace {

void check_model_name(const ServedModel& model, std::string_view name) {
  if (name == model.name) return;
  throw Failure(make_error(ErrorCode::kNotFound, "the model {} is not served here; use '{}' or omit model",
                           quote(name), model.name)
                    .in_field("model"));
}

Json model_card(const ServedModel& model) {
  Json card;
  card["id"] = model.name;
  card["object"] = "model";
  card["created"] = std::time(nullptr);
  card["owned_by"] = "onset";
  card["root"] = model.root;
  card["parent"] = nullptr;
  card["max_model_len"] = model.generator.limits().max_model_len;
  return card;
}

}  // namespace

void check_model(const Post& post) {
  const std::string_view name = post.body.text("model").value_or("");
  if (!name.empty()) check_model_name(post.model, name);
}

net::HttpResponse list_models(const ServedModel& model, std::string_view /*rest_of_path*/) {
  Json list;
  list["object"] = "list";
  list["data"].push_back(model_card(model));
  return {.body = to_text(list)};
}

net::HttpResponse show_model(const ServedModel& model, std::string_view name) {
  check_model_name(model, name);
  return {.body = to_text(model_card(model))};
}

}  // namespace onset::api::openai
