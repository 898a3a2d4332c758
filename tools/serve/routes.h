// What each route of the server answers.
#pragma once

#include "tools/serve/access.h"
#include "tools/serve/dispatcher.h"
#include "tools/serve/intake.h"
#include "tools/serve/requests.h"

namespace infer::cli {

struct Routes {
  const Model& model;
  const Access& access;
  const RequestReader& requests;
  Dispatcher& dispatcher;
  Metrics& metrics;
  ModelWatch& watch;
  Intake& intake;
  int64_t started;  ///< in seconds since 1970

  /// Answers any failure in OpenAI's form.
  void operator()(Exchange& exchange) const;
};

}  // namespace infer::cli
